"""Simulated data for the benchmarks. Covariates have correlation 0.5."""

import numpy as np
import pandas as pd

MODES = ["air", "bus", "car", "train"]


def correlated(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """(columns, rows) of standard normals."""
    x = rng.standard_normal((columns, rows))
    x += rng.standard_normal(rows)
    x *= np.sqrt(0.5)
    return x


def _frame(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"y": y} | {f"x{i}": column for i, column in enumerate(x)})


def nominal(rows: int, columns: int, categories: int) -> pd.DataFrame:
    """From a baseline-category model."""
    rng = np.random.default_rng(1)
    slopes = rng.normal(size=(categories, columns)) / np.sqrt(columns)
    x = correlated(rng, rows, columns)
    return _frame(x, (slopes @ x + rng.gumbel(size=(categories, rows))).argmax(axis=0))


def ordinal(rows: int, columns: int, categories: int, seed: int = 0) -> pd.DataFrame:
    """From a proportional-odds model; ``seed`` changes the rows and not the parameters."""
    slopes = np.random.default_rng(2).normal(size=columns) / np.sqrt(columns)
    rng = np.random.default_rng([3, seed])
    x = correlated(rng, rows, columns)
    shares = np.arange(1, categories) / categories
    cuts = 1.2 * np.log(shares / (1 - shares))
    return _frame(x, np.searchsorted(cuts, slopes @ x + rng.logistic(size=rows)))


def measurements(rows: int, columns: int) -> pd.DataFrame:
    """A skewed response without ties, from a proportional-odds model."""
    rng = np.random.default_rng(11)
    x = correlated(rng, rows, columns)
    return _frame(x, np.exp((np.linspace(-0.5, 0.5, columns) @ x + rng.logistic(size=rows)) / 3))


def grouped(groups: int, size: int, slope_sd: float = 0.0, item_sd: float = 0.0) -> pd.DataFrame:
    """Five grades on five covariates, with an intercept of sd 1 for each ``id``.

    ``x0`` may have a random slope, and the rows' places in their groups, ``item``, an intercept.
    """
    rng, (group, item) = np.random.default_rng(7), np.indices((groups, size)).reshape(2, -1)
    x = correlated(rng, len(group), 5)
    effects = rng.normal(size=groups)[group] + slope_sd * rng.normal(size=groups)[group] * x[0]
    latent = np.linspace(-0.5, 0.7, 5) @ x + effects + item_sd * rng.normal(size=size)[item]
    y = np.searchsorted([-2.0, -0.6, 0.6, 2.0], latent + rng.logistic(size=len(group)))
    return _frame(x, y).assign(id=group, item=item)


def surveyed(rows: int, replicates: int = 0) -> pd.DataFrame:
    """Ten covariates and five grades, with weights, 80 strata of two PSUs and Fay's replicates."""
    rng = np.random.default_rng(8)
    stratum, psu, w = (
        rng.integers(80, size=rows),
        rng.integers(2, size=rows),
        rng.gamma(4, size=rows),
    )
    signs = rng.choice([-1, 1], (replicates, 80))
    columns = {f"rep{r}": w * (1 + (psu - 0.5) * own[stratum]) for r, own in enumerate(signs)}
    return ordinal(rows, 10, 5).assign(stratum=stratum, psu=psu, w=w, **columns)


def text_factors(rows: int, levels: tuple[int, ...], categories: int) -> pd.DataFrame:
    """Associated factors and a response, all as plain text."""
    rng = np.random.default_rng(4)
    utilities, columns = rng.gumbel(size=(categories, rows)), {}
    for i, (count, x) in enumerate(zip(levels, correlated(rng, rows, len(levels)), strict=True)):
        codes = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
        utilities += 0.3 * rng.normal(size=(categories, count))[:, codes]
        columns[f"x{i}"] = np.array([f"level {chr(97 + j)}" for j in range(count)])[codes]
    labels = np.array([f"answer {chr(97 + j)}" for j in range(categories)])
    return pd.DataFrame({"y": labels[utilities.argmax(axis=0)]} | columns)


def trips(cases: int) -> pd.DataFrame:
    """Sets of two to four modes from a nested logit, in which bus and train share a nest.

    Four attributes, two chooser variables and the constants make 13 parameters.
    """
    rng = np.random.default_rng(5)
    x = correlated(rng, 4 * cases, 4).reshape(4, cases, 4)
    person = correlated(rng, cases, 2)
    available = rng.uniform(size=(cases, 4)) < [0.85, 0.75, 1.0, 1.0]
    v = np.tensordot([-0.8, -0.5, 0.4, -0.3], x, 1) + np.array([0.3, -0.6, 0.2, 0.0])
    v += person.T @ [[0.4, -0.3, 0.1, 0.0], [-0.2, 0.2, 0.3, 0.0]]
    nested, share = np.array([False, True, False, True]), 0.7
    weight = available * np.exp(np.where(nested, v / share, v))
    weight[:, nested] *= weight[:, nested].sum(axis=1, keepdims=True) ** (share - 1)
    chosen = rng.multinomial(1, weight / weight.sum(axis=1, keepdims=True))
    frame = pd.DataFrame(
        {"case": np.repeat(np.arange(cases), 4), "alt": np.tile(MODES, cases)}
        | {"chosen": chosen.ravel()}
        | {f"x{i}": column.ravel() for i, column in enumerate(x)}
        | {f"z{i}": np.repeat(column, 4) for i, column in enumerate(person)}
    )
    return frame[available.ravel()].reset_index(drop=True)


def symptoms(rows: int = 358, count: int = 32, categories: int = 6) -> pd.DataFrame:
    """Grades 0 to 3 as three indicators each. Together they tell the diagnosis: it is separated."""
    rng = np.random.default_rng(9)
    y = rng.choice(categories, rows, p=(shares := np.arange(2, categories + 2)) / shares.sum())
    latent = rng.normal(size=(categories, count))[y] + rng.normal(size=(rows, count))
    grades = np.digitize(latent, [0.0, 0.8, 1.6])
    return _frame((grades[..., None] == [1, 2, 3]).reshape(rows, -1).T.astype(float), y)


def many_levels(rows: int, levels: int) -> pd.DataFrame:
    """Five grades on five covariates and a factor."""
    frame = ordinal(rows, 5, 5)
    return frame.assign(x5=pd.Categorical(np.random.default_rng(10).integers(levels, size=rows)))
