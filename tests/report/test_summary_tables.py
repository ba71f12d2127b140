"""statsmodels' habits with ``summary().tables``."""

import io

import pandas as pd
import pytest
from stored_kinds import KINDS, fit_of


@pytest.mark.parametrize("kind", KINDS)
def test_the_second_table_has_a_row_for_each_coefficient(kind):
    fit = fit_of(kind)[0]
    table = fit.summary().tables[1]
    assert [row[0] for row in table.data[1:]] == list(fit.params.index)
    read = pd.read_csv(io.StringIO(table.as_csv()), index_col=0)
    assert list(read["mean" if fit.method == "bayes" else "coef"]) == pytest.approx(
        list(fit.params), abs=1e-4, nan_ok=True
    )


def test_pandas_reads_the_html_as_numbers():
    pytest.importorskip("lxml")
    fit = fit_of("baseline")[0]
    [read] = pd.read_html(io.StringIO(fit.summary().tables[1].as_html()), header=0, index_col=0)
    assert list(read.columns) == ["coef", "std err", "z", "P>|z|", "[0.025", "0.975]"]
    assert read["std err"].to_dict() == pytest.approx(fit.bse.to_dict(), abs=1e-4)


@pytest.mark.parametrize("kind", ["baseline", "mixed", "probit"])
def test_a_table_prints_alone_as_it_does_in_the_summary(kind):
    summary = fit_of(kind)[0].summary()
    for table in summary.tables:
        assert repr(table) == str(table) == table.as_text()
        assert str(table) in str(summary)
        assert table._repr_html_().split(">", 1)[1].removesuffix("</div>") in summary.as_html()
        assert table.as_csv() in summary.as_csv()
        assert len(set(map(len, table.data))) == 1
        latex = table.as_latex_tabular()
        assert latex.startswith(r"\begin{tabular}")
        assert latex.count(r"\begin") == 1
        assert table.data[1][1] in latex


def test_rows_under_a_heading_take_it_into_their_label():
    [table] = fit_of("baseline")[0].get_margeff().summary().tables
    assert "x: dy/dx: none" in [row[0] for row in table.data]
