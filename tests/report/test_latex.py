"""That LaTeX fits an A4 page, judged without LaTeX."""

import re
from functools import cache

import pandas as pd
import pytest
from simulated import survey
from stored_kinds import CLUSTERS, KINDS, fit_of

import mvglm
from mvglm import BaselineCategory, Cumulative
from mvglm.report.latex import escape
from mvglm.report.tables import ResultTable

LONG = "household_income_before_taxes_in_thousands_of_dollars"
PEOPLE = survey(1500).assign(**{LONG: lambda d: d.index % 97, "area": lambda d: d.index % 30})
LINE_EMS, PAGE_LINES = 38.9, 49  # in \footnotesize, at the tightest of 10, 11 and 12pt


def ems(cell):
    """Roughly, in Computer Modern, and independently of the package's estimate."""
    text = re.sub(r"\\multicolumn\{\d+\}\{@\{\}l@\{\}\}|\\textbf", "", cell.strip())
    text = re.sub(r"[{}$\\]", "", re.sub(r"\\[a-z]+", "+", text.replace(r"\quad ", "W")))
    widths = {"il.,:'[]|": 0.28, "fjrst()-_ ": 0.35, "+<=>": 0.78, "mMW": 1.0}
    return sum(next((w for some, w in widths.items() if c in some), 0.5) for c in text)


def tables(latex):
    """The lines of each table, as lists of cells."""
    found = re.findall(r"(?s)\\begin\{tabular\*\}.*?\n(.*?)\\end\{tabular\*\}", latex)
    lines = (re.findall(r"(.*) \\\\\n", table) for table in found)
    return [[line.split(" & ") for line in table] for table in lines]


def assert_fits(result):
    latex = result.as_latex()
    assert tables(latex)
    for lines in tables(latex):
        columns = list(zip(*(line for line in lines if len(line) > 1), strict=True))
        width = sum(max(map(ems, column)) for column in columns) + 0.8 * (len(columns) - 1)
        assert width <= LINE_EMS
        assert all(1.15 * ems(line[0]) <= LINE_EMS for line in lines if len(line) == 1)
        assert len(lines) < PAGE_LINES - 5
    assert (
        max(map(ems, re.split(r"\s|\\allowbreak", re.sub(r"\\begin.*|\{\\par.*", "", latex)))) < 32
    )


@cache
def large_fit():
    formula = f"y ~ C(area) + bs({LONG}, df=3):C(h, Treatment('v'))"
    return BaselineCategory.from_formula(formula, PEOPLE).fit()


@pytest.mark.parametrize("kind", KINDS)
def test_a_summary_fits(kind):
    assert_fits(fit_of(kind)[0].summary())


def test_other_results_fit():
    fit = fit_of("contrasts")[0]
    for ask in (fit.odds_ratios, fit.get_margeff, fit.anova, fit.gof, fit.test_hosmer_lemeshow):
        assert_fits(ask())


def test_a_long_table_is_cut_into_pieces_that_each_say_what_they_hold():
    fit = large_fit()
    assert len(fit.params) > 100
    assert_fits(fit)
    pieces = [lines for lines in tables(fit.as_latex()) if "coef" in lines[0]]
    assert len(pieces) > 4
    assert all(" vs severe" in lines[1][0] for lines in pieces)
    shown = [float(line[1]) for lines in pieces for line in lines[1:] if line[1:] and line[1]]
    assert shown == pytest.approx(list(fit.params), abs=1e-4)


@pytest.mark.parametrize("options", [{}, CLUSTERS])
def test_a_comparison_of_ten_models_fits_and_loses_nothing(options):
    terms = ["x", "z", "g", "h", "x:z", "C(g, Sum):x", f"bs({LONG}, df=3):z", "h:x", "g:h", "h:z"]
    formulas = ["y ~ " + " + ".join(terms[:n]) for n in range(1, 11)]
    table = mvglm.compare(*(Cumulative.from_formula(f, PEOPLE).fit(**options) for f in formulas))
    assert_fits(table)
    cells = {cell for lines in tables(table.as_latex()) for line in lines for cell in line}
    assert {*map(escape, table.columns), *(f"{x:.4f}" for x in table["bic"])} <= cells


@pytest.mark.parametrize("text", ["W" * 90, "a_b" * 40, "many words " * 12, "$&%#{}\\" * 12])
def test_any_label_wraps_and_keeps_its_characters(text):
    frame = pd.DataFrame({text: [1.5], "section": text, "words": text}, [text * 20])
    table = ResultTable.of(frame, text, text, group=["section"])
    assert_fits(table)
    labels = ResultTable(frame[[text]].set_axis(["a"], axis=1)).as_latex()
    shown = "".join(line[0] for lines in tables(labels) for line in lines)
    assert re.sub(r"\\quad| ", "", shown) == escape(text * 20).replace(" ", "")


def test_pairs_of_characters_do_not_become_ligatures():
    assert escape("1--5 !`") == "1-{}-5 !{}`"
