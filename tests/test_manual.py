"""The code of the README, the manual's pages and its notebooks runs, without warnings."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/*/*.ipynb"))]


def code_of(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".md":
        return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    cells = json.loads(text)["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for number, code in enumerate(code_of(page), start=1):
        exec(compile(code, f"{page.name}, block {number}", "exec"), names)
        plt.close("all")


def test_the_readme_shows_what_its_code_prints(capsys):
    exec(code_of(ROOT / "README.md")[0], {})
    plt.close("all")
    assert capsys.readouterr().out in (ROOT / "README.md").read_text(encoding="utf-8")
