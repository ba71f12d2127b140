"""Choices by latent classes, and their likelihood as a textbook writes it."""

import numpy as np
import pandas as pd
from scipy import special

import mvglm

LAYOUT = {"case": ["person", "task"], "alt": "alt", "panel": "person"}
TASTES = np.array([[1.5, -0.5], [-0.8, -1.5]])


def survey(seed, people=150, tasks=6, tastes=TASTES, log_odds=(0.5, 0.0), constants=None):
    """Three alternatives with x and price. Class 1's log odds are linear in z; w has no effect."""
    rng, shape = np.random.default_rng(seed), (people, tasks, 3)
    x, price, w = rng.normal(size=shape), rng.uniform(0, 2, shape), rng.normal(size=shape)
    z, eta = rng.normal(size=people), np.zeros((people, len(tastes)))
    eta[:, 0] = log_odds[0] + log_odds[1] * z
    member = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    own = np.asarray(tastes)[member][:, None, None]
    utility = own[..., 0] * x + own[..., 1] * price + rng.gumbel(size=shape)
    if constants is not None:
        utility += np.asarray(constants)[member][:, None]
    person, task, alt = np.indices(shape).reshape(3, -1)
    chosen = utility.argmax(axis=2)[person, task] == alt
    columns = {"x": x.ravel(), "price": price.ravel(), "w": w.ravel(), "z": z[person]}
    return pd.DataFrame(
        {"person": person, "task": task, "alt": np.array(list("abc"))[alt], "chosen": 1 * chosen}
        | columns
        | {"member": member[person]}
    )


def model(data, formula="chosen ~ 0 + x + price", **options):
    return mvglm.LatentClassLogit.from_formula(formula, data, **LAYOUT | options)


def by_class(params, data, count=2):
    """Each row's probability in each class, and its person's probability of that class."""
    columns = data.assign(Intercept=1.0, **{f"{a} ~ Intercept": data["alt"] == a for a in "abc"})

    def predictor(prefix, with_shared):
        own = {k.removeprefix(prefix): b for k, b in params.items() if k.startswith(prefix)}
        own |= {k: b for k, b in params.items() if with_shared and k in columns}
        return sum((b * columns[k] for k, b in own.items()), 0.0 * data["x"])

    odds = pd.DataFrame({c: np.exp(predictor(f"class {c + 1} ~ ", True)) for c in range(count)})
    p = odds / odds.groupby([data["person"], data["task"]]).transform("sum")
    eta = pd.DataFrame({c: predictor(f"share(class {c + 1}) ~ ", False) for c in range(count)})
    return p, pd.DataFrame(special.softmax(eta.to_numpy(), axis=1), data.index)


def joint(params, data, count=2):
    """By person and class: the probability of being in it and of making those choices."""
    p, prior = by_class(params, data, count)
    chosen = data["chosen"] == 1
    return p[chosen].groupby(data["person"]).prod() * prior.groupby(data["person"]).first()


def loglike(params, data, count=2):
    return np.log(joint(params, data, count).sum(axis=1)).sum()
