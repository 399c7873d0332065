"""Runs the `sh` and `python` blocks of each page, in order, in an empty folder, and the notebooks.

In the tutorial, a `text` block is what the `python` block before it prints.

The examples that earlier releases showed are kept in `stored/`, and must run unchanged.
"""

import json
import re
import shlex
import sys

import pytest
import torch
from typer.main import get_command

from interp.cli.main import app
from interp.data.builtin import toy
from tests.helpers import ROOT, plain_model

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|csv|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)


EXAMPLES = [*PAGES, *sorted(ROOT.glob("tests/stored/*/examples/*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in EXAMPLES if BLOCK.search(page.read_text())],
    ids=lambda page: f"{page.parent.name}/{page.name}",
)
def test_examples(page, cli, tmp_path, monkeypatch, request, capsys):
    # Stand-ins, of the same shapes, for the tutorial's files.
    words = [*dict.fromkeys(" ".join(toy().texts).split()), "''"]
    torch.save(
        plain_model(vocabulary_size=16, embedding_size=3, hidden_size=8).state_dict(),
        "model_param.pt",
    )
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    monkeypatch.setattr("interp.repairing.search.STEPS", 60)
    monkeypatch.setattr("interp.repairing.texts.MOST_TEXTS", 2_000)
    monkeypatch.setattr("interp.repairing.texts.MOST_TEST", 100)
    if not re.search(
        "figure|formats", "".join(code for _, code in BLOCK.findall(page.read_text()))
    ):
        request.getfixturevalue("no_figures")
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if file := re.match(r"# (\S+\.\w+)\n", code):
            (tmp_path / file[1]).write_text(code[file.end() :])
        elif language == "python":
            capsys.readouterr()
            exec(code.replace("limit=100)", "limit=4)"), names)  # A whole verdict takes a minute.
        elif language == "text":
            assert page.name != "tutorial.md" or capsys.readouterr().out == code
        else:
            for line in code.splitlines():
                outcome = cli(*shlex.split(line, comments=True)[1:])
                assert outcome.code == 0, (line, outcome.err)


@pytest.mark.parametrize(
    "name,printed", [("texts", "Yes: attention points"), ("signals", "temperature")]
)
def test_notebooks(name, printed, tmp_path, monkeypatch, no_figures):
    """A cell's last value is shown, as in Jupyter."""
    monkeypatch.chdir(tmp_path)
    names, shown = {}, []
    for cell in json.loads((ROOT / "docs" / "notebooks" / f"{name}.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            *lines, last = cell["source"]
            is_value = last.startswith(("interp.", "run")) and " = " not in last
            exec("".join(lines if is_value else cell["source"]), names)
            shown += [eval(last, names)._repr_html_()] if is_value else []
    assert len(shown) > 1 and printed in shown[-1] and not names["run"].cautions


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_names_every_command():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert all(f"| `{name} " in reference for name in get_command(app).commands)
