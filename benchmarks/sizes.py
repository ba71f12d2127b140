"""How often the default tests and intervals err at the 5% level: ``python -m benchmarks.sizes``.

It prints the tables in docs/tests.md. The designs are those of the tests, with more samples.
"""

import sys
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_head, print_row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import gee_designs
import margin_designs as margins
import posterior_designs
import random_designs
import survey_designs
from null_designs import DESIGNS, TESTS, pvalues

RUNS = 1000


def _print(rates: Mapping[str, pd.Series], columns: Iterable[str]) -> None:
    print_head("Design", *columns)
    for design, row in rates.items():
        print_row(design, *(f"{100 * row[name]:.1f}" if name in row else "" for name in columns))


def _print_sizes(found: Mapping[str, pd.DataFrame]) -> None:
    rates = {design: (p < 0.05).sum() / p.count() for design, p in found.items()}
    _print(rates, dict.fromkeys(name for p in found.values() for name in p))


def main() -> None:
    warnings.simplefilter("ignore")
    found = {design: pvalues(design, RUNS, np.random.default_rng(1)) for design in DESIGNS}
    _print(
        {
            design: ((p < 0.05).sum() / p.count()).rename("`{}`".format)
            for design, p in found.items()
        },
        [f"`{name}`" for name in TESTS],
    )
    for of, designs in (
        (margins.of_margins, margins.DESIGNS),
        (margins.of_named_tests, margins.DESIGNS),
        (margins.of_quasi, margins.LITTERS),
    ):
        rates = {d: margins.errors(of, d, RUNS, np.random.default_rng(1)).mean() for d in designs}
        _print(rates, next(iter(rates.values())).index)
    for designs, runs in (
        (random_designs.DESIGNS, RUNS // 2),
        (random_designs.VARIANCES, RUNS // 2),
        (survey_designs.DESIGNS, RUNS),
    ):
        _print_sizes(
            {
                name: random_designs.pvalues(draw, runs, np.random.default_rng(1))
                for name, draw in designs.items()
            }
        )
    _print_sizes(
        {d: gee_designs.pvalues(d, RUNS, np.random.default_rng(1)) for d in gee_designs.DESIGNS}
    )
    rates = {
        design: posterior_designs.errors(design, RUNS // 2, np.random.default_rng(1))
        for design in posterior_designs.DESIGNS
    }
    _print(rates, ["Coefficients", "λ or Cholesky factor", "Margins", "Diverged"])


if __name__ == "__main__":
    main()
