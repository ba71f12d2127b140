"""How often the default tests reject a true hypothesis at 5%: ``python -m benchmarks.sizes``.

It prints the table in docs/tests.md. The designs are those of the tests, with more samples.
"""

import sys
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from null_designs import DESIGNS, TESTS, pvalues

RUNS = 1000


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Design | " + " | ".join(f"`{name}`" for name in TESTS) + " |")
    print("|---" * (1 + len(TESTS)) + "|")
    for design in DESIGNS:
        found = pvalues(design, RUNS, np.random.default_rng(1))
        rates = (found < 0.05).sum() / found.count()
        cells = (f"{100 * rates[name]:.1f}" if name in rates else "" for name in TESTS)
        print(f"| {design} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
