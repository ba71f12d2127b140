"""The market simulator: a few products, put before every kind of chooser."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.predictor import Market, fitted_markets, read_market
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.labels import label_index
from mvglm.data.source import as_frame
from mvglm.data.table import as_series, patterns
from mvglm.data.text import means_nothing
from mvglm.errors import DataError, ModelError, listing, needs_rows
from mvglm.limits import MAX_MARKET_ROWS

SCENARIO = "scenario"
_PLACE = "<product>"


def read_scenarios(spec: ChoiceSpec, products: Any, opt_out: bool) -> dict[Any, pd.DataFrame]:
    """Each scenario's products, indexed by their names. A lone frame is the scenario None."""
    if isinstance(products, list) and all(isinstance(one, Mapping) for one in products):
        products = pd.DataFrame(products)
    frames = list(products.values()) if isinstance(products, Mapping) else []
    if not (frames and all(hasattr(one, "columns") for one in frames)):
        products = {None: products}
    elif None in products:
        raise DataError("A scenario is named None. Give each a name, such as 'today'.")
    named = {name: _named(spec, as_frame(one, "products")) for name, one in products.items()}
    return {name: _with_opt_out(spec, frame, opt_out) for name, frame in named.items()}


def _named(spec: ChoiceSpec, frame: pd.DataFrame) -> pd.DataFrame:
    """By the index; if that only counts, by any column "product" or of the alternatives."""
    sample, index = spec.sample, frame.index
    if not len(frame):
        raise DataError("There are no products. Give a row for each.")
    if sample.labelled and sample.alt not in frame and index.name == sample.alt:
        frame = frame.assign(**{sample.alt: index})
    if sample.labelled and sample.alt not in frame and spec.tells_alternatives_apart:
        raise DataError(
            f"The products lack the column {sample.alt_name!r}, which says whose constant and "
            f"other parameters each has: {listing(spec.equations)}."
        )
    column = next((name for name in ("product", sample.alt) if name in frame), None)
    if index.name is None and index.dtype.kind == "i" and column:
        index = frame[column]
    names = label_index(list(index))
    if names.has_duplicates:
        raise DataError(
            f"Several products are named {listing(names[names.duplicated()].unique())}. Give each "
            "one row, and its own name in a column 'product'. For long data, use shares()."
        )
    return frame.set_axis(names)


def _marks_opt_out(spec: ChoiceSpec, frame: pd.DataFrame) -> Array:
    sample, marked = spec.sample, np.zeros(len(frame), dtype=bool)
    if sample.opt_out is None:
        return marked
    for at, name in enumerate(frame.index):
        if isinstance(name, str):
            marked[at] = name in (sample.opt_out, sample.opt_out_column) or means_nothing(name)
    if sample.opt_out_column in frame:
        marked = marked | frame[sample.opt_out_column].isin([1]).to_numpy()
    if sample.labelled and sample.alt in frame:
        marked = marked | (frame[sample.alt] == sample.opt_out).to_numpy(bool)
    return marked


def _with_opt_out(spec: ChoiceSpec, frame: pd.DataFrame, wanted: bool) -> pd.DataFrame:
    """With the model's opt-out if it is ``wanted``, and with no gaps in the other rows."""
    sample, marked = spec.sample, _marks_opt_out(spec, frame)
    used = [name for name in sample.variables if name in frame and name != sample.opt_out_column]
    absent = [name for name in sample.variables if name not in [*frame, sample.opt_out_column]]
    if lacking := [name for name in absent if not spec.describes_chooser(name)]:
        raise DataError(f"The products lack the column {listing(lacking)}, which the model uses.")
    if (gaps := frame.loc[~marked, used].isna()).any(axis=None):
        raise DataError(
            f"The product {listing(gaps.index[gaps.any(axis=1)])} has no "
            f"{listing(gaps.columns[gaps.any()])}. Give every product all its attributes."
        )
    if sample.opt_out is None:
        return frame
    if not wanted:
        frame, marked = frame[~marked], marked[~marked]
    elif not marked.any():
        valued = (n for n in used if n not in [*sample.cells.absent, sample.alt])
        if own := [name for name in valued if not spec.describes_chooser(name)]:
            raise DataError(
                f"The opt-out has its own {listing(own)}. Give it a row named {sample.opt_out!r} "
                "among the products, or pass opt_out=False. If that depends on the chooser, make "
                "it a term of the formula, such as I(none * age)."
            )
        frame, marked = frame.reindex([*frame.index, sample.opt_out]), np.append(marked, True)
        frame = frame.assign(**{n: frame[n].iloc[0] for n in used if spec.describes_chooser(n)})
    if sample.labelled and sample.alt in frame:
        frame = frame.assign(
            **{sample.alt: frame[sample.alt].astype(object).mask(marked, sample.opt_out)}
        )
    if sample.opt_out_column is not None:
        frame = frame.assign(**{sample.opt_out_column: sample.naming.flags(marked)})
    return frame


def read_choosers(
    spec: ChoiceSpec, scenarios: Mapping[Any, pd.DataFrame], choosers: Any, over: list[str]
) -> tuple[pd.DataFrame, Array]:
    """The kinds of choosers, in the variables that the products leave open, and their weights."""
    sample = spec.sample
    unset = [v for v in sample.variables if any(v not in one for one in scenarios.values())]
    names = list(dict.fromkeys([*unset, *over]))
    if choosers is not None:
        frame = as_frame(choosers, "choosers")
        if absent := [name for name in names if name not in frame]:
            raise DataError(f"choosers= lacks {listing(absent)}.")
        roles = [sample.roles.get(role) for role in ("freq_weights", "weights")]
        return frame[names], frame[[r for r in roles if r in frame]].prod(axis=1).to_numpy(float)
    if not names:
        return pd.DataFrame(index=[0]), np.ones(1)
    if not sample.has_rows:
        instead = "Or pass choosers=, a frame with a row for each person."
        raise needs_rows(f"Averaging over the choosers' {listing(names)}", instead)
    kinds, weights = zip(*fitted_markets(spec, over).collect(partial(_kinds, names)), strict=True)
    return pd.concat(kinds), np.concatenate(weights)


def _kinds(names: list[str], market: Market) -> tuple[pd.DataFrame, Array]:
    columns = {name: market.by_unit(name) for name in names}
    kind, examples = patterns(columns.values(), len(market.sets))
    frame = pd.DataFrame({name: as_series(column[examples]) for name, column in columns.items()})
    return frame, np.bincount(kind, market.weights)


def markets(
    spec: ChoiceSpec,
    scenarios: Mapping[Any, pd.DataFrame],
    choosers: pd.DataFrame,
    weights: Array,
    like: Mapping[Any, Any] | None,
) -> list[Market]:
    """One for each scenario, with a set for each kind of chooser. All have all the names."""
    names = dict.fromkeys(name for frame in scenarios.values() for name in frame.index)
    labels = label_index(sorted(names, key=lambda name: name == spec.sample.opt_out))
    if (size := len(choosers) * sum(map(len, scenarios.values()))) > MAX_MARKET_ROWS:
        raise ModelError(
            f"The products and the {len(choosers):,} kinds of choosers make {size:,} rows, and the "
            f"limit is {MAX_MARKET_ROWS:,}. Pass a sample of them as choosers=."
        )
    found = []
    for name, products in scenarios.items():
        products, lent = _with_alternatives(spec, products, dict(like or {}))
        products[_PLACE] = labels.get_indexer(products.index)
        if name is not None:
            products[SCENARIO] = pd.Categorical([name] * len(products), list(scenarios))
        who, what = np.divmod(np.arange(len(choosers) * len(products)), len(products))
        long = products.iloc[what].reset_index(drop=True)
        own = choosers.iloc[who].reset_index(drop=True)
        long = long.join(own.drop(columns=long.columns, errors="ignore"))
        long = long.assign(**{case: who for case in spec.sample.case if case not in own})
        further = [_PLACE, *choosers.columns, *([] if name is None else [SCENARIO])]
        market = read_market(spec, long, lent, over=further)
        sets = replace(market.sets, frequencies=weights[market.sets.number])
        shown = np.asarray(market.table[_PLACE], np.intp)
        found.append(replace(market, sets=sets, shown=shown, labels=labels))
    return found


def _with_alternatives(
    spec: ChoiceSpec, products: pd.DataFrame, like: dict[Any, Any]
) -> tuple[pd.DataFrame, dict[Any, Any]]:
    """With a label of its own for each, and whose parameters the new labels take."""
    sample = spec.sample
    if not sample.labelled:
        return products.copy(), like
    given = products.get(sample.alt, products.index.to_series()).astype(object)
    repeated = given.duplicated().to_numpy()
    labels = [
        f"{one} ({name})" if again else one
        for (name, one), again in zip(given.items(), repeated, strict=True)
    ]
    if spec.tells_alternatives_apart:
        like |= {
            labels[at]: like.get(given.iloc[at], given.iloc[at]) for at in np.flatnonzero(repeated)
        }
    return products.assign(**{sample.alt: pd.Categorical(labels, labels)}), like
