"""Print the benchmarks as Markdown tables. It fails, with their names, if some miss their goals."""

import argparse
import sys

from threadpoolctl import threadpool_limits

from benchmarks import choices, cluster, growth, prediction, samplers, side_by_side
from benchmarks.works import WORKS

OWN = {
    table.__name__: table
    for table in (
        growth.floor,
        growth.rows,
        growth.groups,
        growth.linearisation,
        growth.margins,
        growth.categories,
        growth.columns,
        growth.imports,
        choices.choice,
        prediction.classifier,
        samplers.bayes,
        cluster.dask,
    )
}

if __name__ == "__main__":
    known = [*WORKS, *OWN]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=known, help=f"any of: {', '.join(known)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(known):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    works = [name for name in names if name in WORKS]
    met = side_by_side.compare(works) if works else {}
    with threadpool_limits(1):
        met |= {name: OWN[name]() for name in names if name in OWN}
    if missed := [name for name in met if not met[name]]:
        sys.exit(f"Short of their goals: {', '.join(missed)}")
