"""Runs what the manual shows. LEAKLAB_REFRESH=1 writes today's figures into the guides."""

import ast
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from sphinx.cmd.build import build_main

from support.guides import excerpt, follow

DOCS = Path(__file__).parents[1] / "docs"
GUIDES = [DOCS.parent / "README.md", *sorted((DOCS / "guides").glob("*.md"))]


def test_shown_output_may_differ_only_in_figures_spacing_and_gaps():
    printed = "x\n fast  17,928  pass  leak \n/src/a.c:7 in f\ntrace 0: 5ec2"
    assert excerpt(["fast 9 pass leak", "...a.c:7 in f"], printed) == (
        " fast  17,928  pass  leak\n...a.c:7 in f\n"
    )
    for wrong in (["fast ... pass"], ["...a.c:8 in f"], ["trace 0: 5ec3"], ["...in f", "x"]):
        assert excerpt(wrong, printed) is None


@pytest.mark.parametrize(
    ("steps", "problems"),
    [
        ("$ leaklab --version\nleaklab ...\n$ echo $?\n0", 0),
        ("$ leaklab --version\nother", 1),
        ("$ leaklab --version\n$ echo $?\n1", 1),
        ("$ leaklab no-such-command", 1),
    ],
)
def test_a_guide_that_is_wrong_is_noticed(steps, problems, capsys):
    assert len(follow(f"```console\n{steps}\n```", capsys)[1]) == problems


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide_shows_what_its_commands_print(guide, tmp_path, monkeypatch, capsys):
    if guide.stem == "hardware":
        pytest.importorskip("chipwhisperer")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # The virtual bench needs none.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    page, problems = follow(guide.read_text(), capsys)
    if os.environ.get("LEAKLAB_REFRESH"):
        guide.write_text(page)
    assert not problems, "\n\n".join(problems)
    assert list(tmp_path.glob("out/*/report.html"))


@pytest.mark.filterwarnings("ignore:.*myst_parser.*is deprecated")
@pytest.mark.parametrize(
    ("link", "status"), [("page.md#there", 0), ("page.md#gone", 1), ("gone.md", 1)]
)
def test_a_broken_link_fails_the_site(link, status, tmp_path):
    shutil.copy(DOCS / "conf.py", tmp_path)
    (tmp_path / "index.md").write_text(f"# Top\n\n[It]({link})\n\n## All\n\n| [A](page.md) |\n")
    (tmp_path / "page.md").write_text("# Page\n\n## There\n")
    assert build_main(["-qW", str(tmp_path), str(tmp_path / "site")]) == status


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)
    assert len(blocks) > 1
    exec("\n".join(blocks), {})


def test_the_notebook_reaches_the_key_and_shows_its_results(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    notebook = json.loads((DOCS.parent / "examples" / "from-leak-to-key.ipynb").read_text())
    names, shown = {}, []
    monkeypatch.setattr("sys.displayhook", lambda value: value is None or shown.append(value))
    for cell in notebook["cells"]:
        assert not cell.get("outputs")  # They would go stale, and could hold a path.
        if cell["cell_type"] == "code":
            statements = ast.parse("".join(cell["source"])).body
            exec(compile(ast.Interactive(statements), cell["id"], "single"), names)
    assert f"The private key is {names['key']:x}." in capsys.readouterr().out
    pages = [value._repr_html_() for value in shown]
    assert ["<img" in page for page in pages] == [False, True, True, True, False]
    assert shown[0].status == 1 and shown[-1].status == 0
    (tmp_path / "shown.html").write_text("".join(pages))
