"""No stale result, no lost file, no damage that goes unseen, and no trace in the caller's state."""

import datetime
import random
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import interp
from interp import limits
from interp.adopt.weight_files import read_state
from interp.outputs import drafting
from interp.report.pages import write_page
from tests.helpers import TEXTS, encode, model_of, plain_model
from tests.test_runs import assert_same

pytestmark = pytest.mark.usefixtures("no_report")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


class Tempered(torch.nn.Module):
    def __init__(self, words, temperature):
        super().__init__()
        torch.manual_seed(0)
        self.embedding, self.temperature = torch.nn.Embedding(words, 6), temperature
        self.rnn = torch.nn.GRU(6, 5, batch_first=True, bidirectional=True)
        self.score, self.norm = torch.nn.Linear(10, 1), torch.nn.LayerNorm(10)
        self.out = torch.nn.Linear(10, 2)

    def forward(self, ids):
        states = self.rnn(self.embedding(ids))[0]
        weights = (self.score(states) / self.temperature).softmax(1)
        return self.out(self.norm((weights * states).sum(1)))


@pytest.mark.parametrize("temperature", [50, 1.05])
def test_a_module_that_behaves_differently_is_another_run(model, tmp_path, temperature):
    def analyze(temperature):
        module = Tempered(len(model.vocabulary), temperature)
        wrapped = interp.wrap(module, vocab=model.vocabulary, tokenizer="whitespace")
        return interp.analyze(wrapped, TEXTS, tmp_path, sample=0)

    assert analyze(1).summary == analyze(1).summary
    with pytest.raises(interp.InterpError, match=r"differs in .*attention"):
        analyze(temperature)


class Position:
    name, signed, costly = "place", False, False

    def __init__(self, power):
        self.power = power

    def __call__(self, cases):
        return [np.arange(len(ids)) ** self.power for ids in cases.ids]


class Length(interp.Measure):
    name, title, about, costly = "size", "Size", "How long?", False

    def __init__(self, power):
        self.power = power

    def rows(self, block):
        sizes = [len(ids) ** self.power for ids in block.cases.ids]
        return {"size": pd.DataFrame({"example": block.examples, "tokens": sizes})}


@pytest.mark.parametrize(
    "own", [lambda n: {"methods": ["ig", Position(n)]}, lambda n: {"measures": [Length(n)]}]
)
def test_own_code_that_changed_under_its_name_is_another_run(model, tmp_path, own):
    for _ in range(2):
        interp.analyze(model, TEXTS, tmp_path, sample=0, **own(1))
    with pytest.raises(interp.InterpError, match=r"differs in '(place|tokens) in"):
        interp.analyze(model, TEXTS, tmp_path, sample=0, **own(2))


def test_other_columns_stay_beside_the_results(model, tmp_path):
    others = {"source": ["a", 2, None, "d"], "length": [9.5, 8, 7, 6], "predictions": list("wxyz")}
    frame = pd.DataFrame({"text": TEXTS, **others})
    run = interp.analyze(model, frame, tmp_path, sample=0)
    stored = pd.read_parquet(tmp_path / "examples.parquet").sort_values("example")
    for examples in (run.examples, stored):
        assert examples["source"].fillna("-").tolist() == ["a", "2", "-", "d"]
        assert examples["data_length"].tolist() == others["length"]
        assert examples["length"].tolist() == [
            len(encode(model, text).example.values) for text in TEXTS
        ]
    assert interp.write_report(run).page.exists()
    with pytest.raises(interp.InterpError, match="differs in 'data'"):
        interp.analyze(model, frame.assign(source="e"), tmp_path, sample=0)


@pytest.mark.parametrize(
    "command",
    [
        "train --arch bigru-additive --data x.csv --out link.csv",
        "import w.pt --preset bilstm-dot --vocab x.csv --out w.pt",
        "import w.pt --preset bilstm-dot --vocab x.csv --out x.csv",
        "explain m.safetensors w1 --html m.safetensors",
        "analyze m.safetensors --data run/examples.parquet --out run",
    ],
)
def test_an_output_never_replaces_an_input(cli, command, run, plain, checkpoint, tmp_path):
    shutil.copytree(run.folder, "run")
    shutil.copy(checkpoint, "m.safetensors")
    torch.save(plain.state_dict(), "w.pt")
    run.examples[["text", "label"]].to_csv("x.csv", index=False)
    Path("link.csv").hardlink_to("x.csv")
    before = contents(tmp_path), contents(tmp_path / "run")
    outcome = cli(*command.split(), "--overwrite")
    assert outcome.code == 1 and "is an input too" in outcome.err
    assert (contents(tmp_path), contents(tmp_path / "run")) == before


def test_an_overwrite_that_fails_leaves_the_old_run_whole(model, labelled, tmp_path):
    def interrupt(task, done, total):
        if task == "Attributions":
            raise KeyboardInterrupt

    interp.analyze(model, TEXTS, tmp_path, sample=2)
    before = contents(tmp_path)
    with pytest.raises(interp.InterpError, match="No text could be analysed"):
        interp.analyze(model, ["", " "], tmp_path, overwrite=True)
    with pytest.raises(KeyboardInterrupt):
        interp.analyze(model, labelled, tmp_path, sample=2, overwrite=True, progress=interrupt)
    assert contents(tmp_path) == before
    run = interp.analyze(model, labelled, tmp_path, sample=0, overwrite=True)
    assert len(run.examples) == 80 and not (tmp_path / "faithfulness.parquet").exists()
    assert {path.name for path in tmp_path.glob(".*")} == {".lock"}


def test_a_page_renews_and_deletes_only_the_figures_that_it_wrote(run, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.report.pages.render", lambda *arguments, **context: "")
    first, second, *_ = run.figures().values()
    with drafting(tmp_path, False) as draft:
        write_page(draft, "", {"a": first, "b": first, "c": first}, ["svg"])
    folder = tmp_path / "figures"
    earlier = contents(folder)
    for name in ("a.pdf", "b.pdf", "c.svg"):
        (folder / name).write_text("mine")
    with drafting(tmp_path, False) as draft:
        write_page(draft, "", {"a": second, "b": None}, [])
    now = contents(folder)
    assert now.keys() == {"a.png", "a.svg", "a.pdf", "b.pdf", "c.svg"}
    assert now["a.svg"] != earlier["a.svg"] and now["a.pdf"] == now["c.svg"] == b"mine"


DAMAGE = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": Path.unlink,
    "zeroed": lambda path: path.write_bytes(
        path.read_bytes()[:200] + bytes(64) + path.read_bytes()[264:]
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_part_is_computed_again(damage, run, model, labelled, tmp_path):
    def interrupt(task, done, total):
        if task == "Attributions":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interp.analyze(model, labelled, tmp_path, sample=22, progress=interrupt)
    DAMAGE[damage](next(tmp_path.glob(".parts/*.agreement.parquet")))
    assert_same(interp.analyze(model, labelled, tmp_path, sample=22), run)


@pytest.mark.parametrize("name", ["summary.json", "tokens.parquet"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_is_refused_or_computed_again(damage, name, run, model, labelled, tmp_path):
    shutil.copytree(run.folder, tmp_path, dirs_exist_ok=True)
    DAMAGE[damage](tmp_path / name)
    with pytest.raises(interp.InterpError):
        interp.write_report(tmp_path)
    assert_same(interp.analyze(model, labelled, tmp_path, sample=22), run)


def test_a_checkpoint_with_its_end_zeroed_is_refused(checkpoint, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(checkpoint.read_bytes()[:-64] + bytes(64))
    with pytest.raises(interp.InterpError, match="damaged"):
        interp.load(tmp_path / "bad.safetensors")


def test_what_training_scripts_keep_beside_weights_is_skipped(plain, tmp_path):
    extras = {
        "best": np.float64(0.9),
        "epoch": np.int64(3),
        "losses": np.arange(3.0),
        "folder": Path("runs"),
        "when": datetime.datetime(2020, 1, 1),
        "version": torch.__version__,
    }
    torch.save({"model": plain.state_dict(), **extras}, tmp_path / "w.pt")
    torch.testing.assert_close(read_state(tmp_path / "w.pt"), dict(plain.state_dict()))


@pytest.mark.filterwarnings("ignore")
def test_weights_that_the_safe_loader_cannot_read_get_their_true_cause(plain, tmp_path):
    torch.save(plain.state_dict(), tmp_path / "4.pt", pickle_protocol=4)
    torch.save(plain.state_dict(), tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    torch.save(plain.state_dict(), tmp_path / "script.pt")
    with zipfile.ZipFile(tmp_path / "script.pt", "a") as archive:
        archive.writestr("script/constants.pkl", b"")  # By this, torch knows TorchScript.
    causes = {
        "4.pt": "pickle protocol 4",
        "old.pt": "before PyTorch 1.6",
        "script.pt": "TorchScript",
    }
    for name, cause in causes.items():
        with pytest.raises(interp.InterpError, match=f"{cause}.*state_dict"):
            read_state(tmp_path / name)


def test_a_vocabulary_too_large_for_a_safetensors_header(model, tmp_path):
    words = ["<pad>", "<unk>", *(f"{'ж' * 200}{number}" for number in range(100_000))]
    module = Tempered(len(words), 1)
    module.norm = torch.nn.Identity()
    interp.save(interp.wrap(module, vocab=words, tokenizer="whitespace"), tmp_path / "m")
    assert (tmp_path / "m").stat().st_size > 100e6
    assert list(interp.load(tmp_path / "m").vocabulary.tokens) == words


def test_a_figure_holds_exactly_its_stated_limit(model, monkeypatch):
    monkeypatch.setattr(limits, "FIGURE_TOKENS", 100)
    fits, too_long = interp.explain(model, ["w1 " * 50, "w1 " * 51])
    assert fits.figure().axes
    with pytest.raises(interp.InterpError, match="100 tokens"):
        too_long.figure()


def test_the_callers_torch_modes_change_nothing(checkpoint):
    expected = interp.explain(interp.load(checkpoint), TEXTS).to_frame()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            found = interp.explain(interp.load(checkpoint), TEXTS).to_frame()
            assert torch.get_default_dtype() == torch.float64 and torch.is_autocast_enabled("cpu")
    finally:
        torch.set_default_dtype(torch.float32)
    pd.testing.assert_frame_equal(found, expected)


def test_the_callers_random_state_and_warning_filters_are_left_alone(labelled, tmp_path):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist()
        return generators, torch.get_rng_state().tolist(), list(warnings.filters)

    model = model_of(plain_model())
    module = Tempered(len(model.vocabulary), 1)
    before = state()
    wrapped = interp.wrap(module, vocab=model.vocabulary, tokenizer="whitespace")
    interp.explain(wrapped, TEXTS, ["ig", "lime", "kernel-shap", "random"], engine="captum")
    interp.write_report(interp.analyze(wrapped, TEXTS, tmp_path / "run"))
    interp.train("bigru-additive", labelled, epochs=1, out=tmp_path / "m")
    interp.load(tmp_path / "m")
    assert state() == before
