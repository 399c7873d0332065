import io
import json
import re
import subprocess
import sys

import pytest
from rich.console import Console

import interp
from interp.cli import terminal
from interp.report import explorer
from interp.report.figures import theme
from interp.report.text import pieces
from tests.helpers import TEXTS

HOSTILE = (
    "w1 </script> <b>x</b> {{7*7}} [red]y[/red] :smile: $x$ $\\bad{$ 😀 שלום \x1b[31m \u202eabc"
)


def test_every_figure_is_written_and_embedded(run):
    page = run.page.read_text()
    assert {path.stem for path in (run.folder / "figures").glob("*.png")} == set(run.figures())
    assert page.count("data:image/png") == page.count("<figcaption>") == 12
    assert page.count("Top words:") == 2 * (2 + 3)  # The first screen, and the examples to print.
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.parametrize("methods", [None, "ig,grad-fixed-attention,grad-norm,attention-x-value"])
def test_nothing_in_a_figure_is_clipped(run, model, methods, tmp_path, no_report):
    if methods:
        run = interp.analyze(model, TEXTS, tmp_path, methods=methods)
    with theme.themed():
        for name, sheet in run.figures().items():
            sheet.draw_without_rendering()
            drawn, page = sheet.get_tightbbox(), sheet.bbox_inches.padded(0.01)
            assert page.contains(*drawn.min) and page.contains(*drawn.max), name


def test_a_report_needs_only_the_run_folder_and_no_torch(run, tmp_path):
    script = """
import sys, interp
interp.write_report(sys.argv[1], out=sys.argv[2], formats=["svg", "pdf"])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, run.folder, tmp_path], check=True)
    assert (tmp_path / "report.html").read_text() == run.page.read_text()
    assert (tmp_path / "figures" / "words.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (tmp_path / "figures" / "words.svg").read_text()


@pytest.mark.parametrize(
    "data,options",
    [
        (["w1"], {}),
        (["<pad> <pad>"] * 2, {}),
        (TEXTS, {"methods": "loo", "sample": 2}),
        (TEXTS, {"methods": "grad-norm", "sample": 0}),
    ],
)
def test_degenerate_runs_still_have_a_page(model, data, options, tmp_path):
    run = interp.analyze(model, data, tmp_path, **options)
    assert "No verdict" in run.page.read_text() and not re.search(
        r">(nan|None)\b", run.page.read_text()
    )


def test_a_page_that_holds_only_some_texts_says_so(run, tmp_path, monkeypatch):
    monkeypatch.setattr(explorer, "BUDGET", 5_000)
    assert re.search(
        r"holds \d+ of the 80 texts", interp.write_report(run, out=tmp_path).page.read_text()
    )


@pytest.mark.parametrize(
    "text,tokens,expected",
    [
        (
            "Hi, Bob<br />b",
            ["hi", ",", "bob", "b"],
            ["", "Hi", "", ",", " ", "Bob", "<br />", "b", ""],
        ),
        ("cats run on", ["cat", "run"], ["", "cat", "s ", "run", " on"]),
        ("went home", ["go", "home"], ["", "go", " ", "home", ""]),
        ("a\x1b b", ["a\x1b", "b"], ["", "a\\x1b", " ", "b", ""]),
    ],
)
def test_tokens_are_found_in_the_text_as_typed(text, tokens, expected):
    assert pieces(text, tokens) == expected


@pytest.mark.parametrize(
    "options,coloured",
    [
        ({"force_terminal": True, "color_system": "truecolor"}, True),
        ({"force_terminal": True, "no_color": True}, False),
        ({}, False),
    ],
)
def test_nothing_in_a_text_acts_on_the_terminal(model, options, coloured):
    console = Console(file=io.StringIO(), width=50, **{"no_color": False} | options)
    terminal.show_explanation(console, interp.explain(model, HOSTILE)[0])
    output = console.file.getvalue()
    shown = re.sub(r"\x1b\[[\d;]*m", "", output)
    assert ("48;2;" in output) == coloured and "\x1b[31m" not in output and "\u202e" not in output
    assert all(token in shown for token in ("[red]y[/red]", ":smile:", "\\x1b[31m", "😀", "שלום"))
    assert max(map(len, shown.splitlines())) <= 50


def test_notebook_displays_and_figures_keep_text_literal(run, model):
    results = interp.explain(model, HOSTILE)
    for html in (results._repr_html_(), results[0]._repr_html_(), results.to_html()):
        assert "&lt;/script&gt;" in html and "{{7*7}}" in html and "<b>x" not in html
    figure = results[0].figure()
    assert "$\\bad{$" in figure.characters() and figure._repr_png_().startswith(b"\x89PNG")
    assert run.verdict["headline"] in run._repr_html_()


@pytest.mark.skipif(
    not any("CJK" in path for path in theme.font_manager.findSystemFonts()),
    reason="No CJK font is installed",
)
def test_chinese_uses_an_installed_font(model):
    drawn = interp.explain(model, "好看")[0].figure().axes[0].texts
    word = next(text for text in drawn if text.get_text() == "好看")
    assert len(word.get_fontfamily()) == 2 and not theme.font_advice("好看")


def test_without_a_font_the_user_is_told_which_to_install(monkeypatch):
    monkeypatch.setattr(theme, "_add_new_fonts", lambda: None)
    fonts = theme.font_manager.fontManager
    monkeypatch.setattr(fonts, "ttflist", [font for font in fonts.ttflist if "DejaVu" in font.name])
    assert "Noto Sans CJK" in theme.font_advice("好看")[0]


def benchmark_file(path, speed):
    """Made-up timings in which CUDA has a fixed cost and overtakes the CPU at 800 positions."""
    rows = []
    for device, phase, contender in [
        (d, p, c)
        for d in ("cpu", "cuda")
        for p in ("forward", "backward", "both")
        for c in ("interp", "packed")
    ]:
        for batch, length in [(1, 3), (1, 100), (8, 3), (8, 100)]:
            seconds = (
                (batch * length if device == "cpu" else 500)
                * 1e-5
                / (speed if contender == "interp" else 1)
            )
            info = {
                "suite": "rnn",
                "case": "BiGRU",
                "hidden": 8,
                "device": device,
                "phase": phase,
                "contender": contender,
                "batch": batch,
                "length": length,
                "tokens_per_second": batch * length / seconds,
            }
            rows.append({"extra_info": info, "stats": {"median": seconds}})
    path.write_text(json.dumps({"benchmarks": rows}))
    return path


def test_the_benchmark_report(cli, tmp_path):
    assert (
        cli(
            "bench-report",
            benchmark_file(tmp_path / "a.json", 2),
            benchmark_file(tmp_path / "b.json", 3),
            "--out",
            "out",
        ).code
        == 0
    )
    figures = {path.stem for path in (tmp_path / "out" / "figures").iterdir()}
    assert figures == {
        "module-speedups",
        "heat-maps",
        "scaling",
        "forward-backward",
        "changes",
        "cuda-crossover",
    }
    assert (
        "RNN: BiGRU, 8 units, forward and backward</th><td>800</td>"
        in (tmp_path / "out" / "report.html").read_text()
    )
    (tmp_path / "c.json").write_text("{}")
    assert "not a pytest-benchmark result" in cli("bench-report", "c.json").err
