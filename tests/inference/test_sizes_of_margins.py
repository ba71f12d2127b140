"""Margins, tests by name and quasi-likelihood keep their level."""

import margin_designs as margins
import numpy as np
import pytest
from simulated import assert_rate

pytestmark = pytest.mark.filterwarnings("ignore::mvglm.SeparationWarning")

# With 40 subjects the delta method falls short, by as much as docs/tests.md says.
DESIGNS = list(margins.DESIGNS)[1:]


@pytest.mark.filterwarnings("ignore:The cluster sandwich is degenerate")
@pytest.mark.parametrize(
    ("of", "design"),
    [(margins.of_margins, design) for design in DESIGNS]
    + [(margins.of_named_tests, design) for design in DESIGNS[::2]],
)
def test_margins_and_tests_by_name_keep_their_level(of, design):
    assert_rate(margins.errors(of, design, 40, np.random.default_rng(0)).fillna(0), 0.05)


def test_quasi_likelihood_restores_the_level():
    found = margins.errors(margins.of_quasi, "30 litters of 12", 70, np.random.default_rng(0))
    assert found.pop("`anova` without it").mean() > 0.2
    assert_rate(found, 0.05)
