import inspect
import json
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from types import SimpleNamespace

import pytest
import torch

import interp
from interp.cli.flags import with_flags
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


def test_the_demo(cli, tmp_path, monkeypatch, no_figures):
    monkeypatch.setattr("interp.api.demo.REVIEWS", 3)
    outcome = cli("demo", "--out", "out")
    assert outcome.code == 0 and "too few texts" in outcome.out
    for name in ("toy-bilstm", "imdb-bilstm", "imdb-bigru", "events-bilstm", "comparison"):
        assert (
            f"out/{name}/report.html" in outcome.out
            and (tmp_path / "out" / name / "report.html").exists()
        )


@pytest.mark.parametrize(
    "arguments,message",
    [
        ("explain missing.safetensors w1", "no checkpoint file missing.safetensors"),
        ("explain cut w1", "damaged or cut short"),
        ("explain w.pt w1", "`interp inspect w.pt`"),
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


@pytest.mark.parametrize(
    "python,typed",
    [
        ("pass `overwrite=True`.", "pass --overwrite."),
        ('`device="cpu"` or `max_tokens=`', "--device cpu or --max-tokens"),
        ("`labels=[-1, 0, 1]`", "--labels=-1,0,1"),
        ('`settings={"dense_activation": "relu"}`', "--set dense_activation=relu"),
        ("`pad=`, `pad_to=`", "--pad-token, --set pad_to=..."),
        ("`interp.describe('w.pt')`", "`interp inspect w.pt`"),
        ("the file 'a=b.csv'", "the file 'a=b.csv'"),
    ],
)
def test_advice_is_spelled_as_flags(python, typed):
    assert with_flags(python) == typed


def test_only_the_command_line_knows_a_flag():
    sources = [path for kind in ("py", "html") for path in (ROOT / "interp").rglob(f"*.{kind}")]
    for path in sources:
        if path.parent.name != "cli":
            lines = [line for line in path.read_text().splitlines() if "pytest" not in line]
            assert not re.search(r"[ `'\"]--[a-z{]", "\n".join(lines)), path


@pytest.mark.parametrize("name", ["explain", "analyze", "wrap", "import_weights", "train", "plant"])
def test_every_option_is_a_typed_keyword(name):
    for parameter in inspect.signature(getattr(interp, name)).parameters.values():
        assert parameter.kind != parameter.VAR_KEYWORD and parameter.annotation != parameter.empty


def test_help_shows_each_commands_own_defaults(cli):
    for command, epochs in (("train", 6), ("plant", 1)):
        assert re.search(
            rf"--epochs [^-]*Default: {epochs}\.", " ".join(cli(command, "--help").out.split())
        )


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], *extras["keras"], *extras["transformers"]]
    declared = {re.split("[<>=]", each)[0] for each in requirements}
    sources = "\n".join(path.read_text() for path in (ROOT / "interp").rglob("*.py"))
    pattern = r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)"
    imported = {"".join(names) for names in re.findall(pattern, sources, re.MULTILINE)}
    owners = packages_distributions()
    for name in imported - sys.stdlib_module_names - {"interp"}:
        assert declared & {owner.lower() for owner in owners[name]}, name


def test_a_slow_task_says_how_long_it_will_take(monkeypatch, capsys):
    from interp.cli import output

    clock = iter([0, 4, 20, 40, 90, 100])
    monkeypatch.setattr(output, "time", SimpleNamespace(monotonic=clock.__next__))
    with output.progress_bar() as progress:
        for done in (0, 1, 2, 4, 45, 50):
            progress("Measuring", done, 50)
    said = capsys.readouterr().err.splitlines()
    assert said == ["Measuring", "  2 of 50; about 8 min left", "  45 of 50; about 10 s left"]
