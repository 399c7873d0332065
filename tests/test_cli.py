import json
import subprocess
import sys
import zipfile

import pytest
import torch

import interp
from tests.helpers import ROOT, WORDS


def test_help_imports_nothing_heavy():
    script = """
import sys
from interp.cli.main import main
try:
    main()
finally:
    assert not {"torch", "numpy", "pandas"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "analyze" in done.stdout


def test_version_and_completion(cli, monkeypatch):
    assert cli("--version").out == f"attn-interp {interp.__version__}\n"
    for name, value in {
        "_INTERP_COMPLETE": "complete_bash",
        "COMP_WORDS": "interp ana",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert cli().out.split() == ["analyze"]


def test_every_exported_name_exists():
    assert all(getattr(interp, name).__module__.startswith("interp.") for name in dir(interp))


def test_explain_as_json(cli, checkpoint, model):
    outcome = cli(
        "explain",
        checkpoint,
        "w1 w2",
        "w3",
        "--json",
        "--steps",
        4,
        "--class",
        "negative",
        "--baseline",
        "zero",
    )
    expected = interp.explain(model, ["w1 w2", "w3"], steps=4, target_class=0, baseline="zero")
    assert json.loads(outcome.out) == json.loads(json.dumps([each.to_dict() for each in expected]))


def test_the_demo(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.api.demo.REVIEWS", 3)
    outcome = cli("demo", "--out", "out")
    assert outcome.code == 0 and "too few texts" in outcome.out
    for name in ("toy-bilstm", "imdb-bilstm", "imdb-bigru", "comparison"):
        assert (
            f"out/{name}/report.html" in outcome.out
            and (tmp_path / "out" / name / "report.html").exists()
        )


@pytest.mark.parametrize(
    "arguments,message",
    [
        ("explain missing.safetensors w1", "no checkpoint file missing.safetensors"),
        ("explain cut w1", "damaged or cut short"),
        ("explain w.pt w1", "interp inspect w.pt"),
        ("inspect vocab.txt", "no PyTorch file"),
        ("explain m w1 --device cuda:99", "--device cpu"),
        ("explain m w1 --html vocab.txt", "exists"),
        ("explain m w1 --classes a,b", "--classes goes with --module"),
        (
            "import w.pt --preset bilstm-dot --vocab vocab.txt --tokenizer words --out new",
            "29 tokens but the embedding has 30",
        ),
        ("import w.pt --vocab vocab.txt --out new", "--preset or --module"),
        ("train --arch bilstm-dot --data toy --out m", "m exists"),
        ("train --arch cnn --data toy --out new", "Unknown preset 'cnn'"),
        ("analyze m --data nothing.csv", "does not exist"),
        ("analyze m --data toy --limit 0", "limit must be"),
        ("analyze m --data toy --sample some", "--sample must be"),
        ("analyze m --data toy --out vocab.txt", "is a file"),
        ("analyze m --data toy --out vocab.txt/inside", "Check the path"),
        ("analyze m --data toy --methods attention", "Add ig"),
        ("report .", "not a run folder"),
    ],
)
def test_bad_input_gets_one_line(cli, checkpoint, plain, arguments, message, tmp_path):
    (tmp_path / "m").write_bytes(checkpoint.read_bytes())
    (tmp_path / "cut").write_bytes(checkpoint.read_bytes()[:-50])
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS[:-1]))
    torch.save(plain.state_dict(), "w.pt")
    before = sorted(tmp_path.iterdir())
    outcome = cli(*arguments.split())
    assert outcome.code == 1 and outcome.err.count("\n") == 1 and message in outcome.err
    assert sorted(tmp_path.iterdir()) == before


def test_the_wheel_holds_everything_that_runs(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    files = [
        path
        for path in (ROOT / "interp").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    ]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= names
    assert "interp/py.typed" in names and any(name.endswith("LICENSE") for name in names)
