"""The code in the manual runs, and the worked example says what it claims to."""

import re
import runpy
from pathlib import Path

import diabetes
import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_code_runs_and_gives_the_verdicts_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A comment of the form `x.verdict  # "holds"` is a promise.
    code = re.sub(
        r'^(\S.*\.verdict) +# ("\w+")', r"assert \1 == \2", "\n".join(PAGES[page]), flags=re.M
    )
    (tmp_path / "page.py").write_text(code, "utf-8")
    assert "cl" in runpy.run_path("page.py")


def test_the_diabetes_example():
    frame = diabetes.main(4000).query("n == 50").set_index("bound")
    assert frame.verdict.tolist() == ["holds", "holds", "holds", "refuted"]
    assert frame.slack["Theorem 8"] < frame.slack["Corollary 15"] < frame.slack["Corollary 12"]
