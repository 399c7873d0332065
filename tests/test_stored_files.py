"""Files of every released format still open, and damaged files fail cleanly."""

import io
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import interp
from interp.data.sources import Data, read_corpus
from interp.models.checkpoint import METADATA_KEY, stored_metadata
from interp.runs.migrations import VERSION_1_TABLES as TABLES
from tests.helpers import ROOT, WORDS

STORED = sorted((ROOT / "tests" / "stored").glob("version-*"))


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_stored_samples_open_whole(folder, tmp_path):
    run = interp.Run(shutil.copytree(folder / "run", tmp_path / "run"))
    assert all(len(run.table(name)) for name in run.summary["tables"] if name != "cues")
    if channels := run.summary["model"]["channels"]:
        inputs = [each.reshape(-1, len(channels)) for each in run.table("windows")["values"]]
    else:
        inputs = run.tables.analysed["text"]
        assert all(len(getattr(run, table)) for table in TABLES)
    results = interp.explain(
        interp.load(folder / "model.safetensors"),
        inputs,
        baseline=run.summary["settings"]["baseline"],
    )
    np.testing.assert_allclose(results.to_frame()["attention"], run.tokens["attention"], atol=1e-5)
    np.testing.assert_allclose(results.to_frame()["ig"], run.tokens["ig"], atol=0.02)
    assert run.verdict["headline"] in interp.write_report(run).page.read_text()


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_verdict_is_not_passed_off_as_a_new_one(version, tmp_path):
    folder = shutil.copytree(STORED[version - 1] / "run", tmp_path / "run")
    stored, run = json.loads((folder / "summary.json").read_text()), interp.Run(folder)
    assert run.cautions[1:] == stored.pop("cautions", run.cautions[1:])
    stored.pop("measures", None)  # Those gain the description of their method.
    for key, value in stored.items():
        kept = run.summary[key]
        assert kept | value == kept if isinstance(value, dict) else kept == value
    assert "earlier rule" in run.cautions[0] and not run.verdict["borderline"]
    if version == 1:
        data, trust = run.summary["data"], run.summary["trust"]
        assert data["copies"] == trust["known_in_lower_case"] == trust["training_texts"] == 0
        right = run.examples["label"] == run.examples["prediction"]
        assert run.tables.analysed["correct"].tolist() == right.tolist()
    page = interp.write_report(run).page.read_text()
    assert "By the earlier rule" in page and "put back" not in page
    both = interp.write_report(run, run, out=tmp_path / "both")
    assert "By the earlier rule" in both.page.read_text() and not both.pooled


def test_an_earlier_run_is_never_carried_on(model, tmp_path, no_report):
    interp.analyze(model, ["w1 w2"], tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(interp.InterpError, match="differs in 'format_version'"):
        interp.analyze(model, ["w1 w2"], tmp_path)


def rewritten(path, change):
    """In the first format, which has no checksum to stop the change sooner."""
    checkpoint = STORED[0] / "model.safetensors"
    metadata = json.loads(stored_metadata(checkpoint))
    weights = safetensors.torch.load_file(checkpoint)
    change(metadata, weights)
    safetensors.torch.save_file(weights, path, {METADATA_KEY: json.dumps(metadata)})
    return path


@pytest.mark.parametrize(
    "change,message",
    [
        (lambda metadata, _: metadata.update(format_version=99), "format version 99.*Upgrade"),
        (lambda metadata, _: metadata["spec"].update(hidden_size=10**9), "hidden_size must be"),
        (
            lambda metadata, _: metadata["spec"].update(
                vocabulary_size=5_000_000, embedding_size=4_096
            ),
            "number of parameters",
        ),
        (lambda metadata, _: metadata["spec"].update(hidden_size=7), "should have shape"),
        (lambda metadata, _: metadata["vocabulary"].update(pad=99), "pad id"),
        (lambda metadata, _: metadata.pop("tokenizer"), "damaged metadata"),
        (lambda _, weights: weights["head.out.bias"].fill_(torch.nan), "NaN or infinity"),
    ],
)
def test_checkpoints_that_lie(change, message, tmp_path):
    with pytest.raises(interp.InterpError, match=message):
        interp.load(rewritten(tmp_path / "m", change))


def test_headers_that_claim_absurd_sizes(plain, tmp_path):
    (tmp_path / "m").write_bytes((2**60).to_bytes(8, "little") + b"{}")
    with pytest.raises(interp.InterpError, match="damaged"):
        interp.load(tmp_path / "m")
    torch.save(
        plain.state_dict() | {"words.weight": torch.zeros(1).expand(10**11, 5)}, tmp_path / "w.pt"
    )
    with pytest.raises(interp.InterpError, match="number of parameters"):
        interp.describe(tmp_path / "w.pt")


def test_a_failed_save_keeps_the_earlier_checkpoint(model, tmp_path, monkeypatch):
    (tmp_path / "m").write_text("earlier")
    monkeypatch.setattr("os.fsync", lambda descriptor: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        interp.save(model, tmp_path / "m", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def damaged(content, random):
    content, at = bytearray(content), random.integers(len(content))
    match random.integers(3):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + random.bytes(random.integers(1, 9)) + content[at:]
    for at in random.integers(len(content), size=3):
        content[at] ^= 1 << random.integers(8)
    return content


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "m.safetensors",
        "w.pt",
        "v.txt",
        "v.json",
        "v.pkl",
        "t.csv",
        "t.tsv",
        "t.jsonl",
        "t.parquet",
        "t.xlsx",
    ],
)
def test_a_damaged_file_is_read_or_refused_in_one_line(name, checkpoint, plain, tmp_path):
    frame, ids = (
        pd.DataFrame({"text": ['a "b", c', "d\ne", "f"], "label": [0, 1, 0]}),
        {word: at for at, word in enumerate(WORDS)},
    )
    content = {
        "m.safetensors": checkpoint.read_bytes,
        "w.pt": lambda: saved(lambda file: torch.save(plain.state_dict(), file)),
        "v.txt": "\n".join(WORDS).encode,
        "v.json": json.dumps(ids).encode,
        "v.pkl": lambda: pickle.dumps(ids),
        "t.csv": frame.to_csv().encode,
        "t.tsv": frame.to_csv(sep="\t").encode,
        "t.jsonl": frame.to_json(orient="records", lines=True).encode,
        "t.parquet": frame.to_parquet,
        "t.xlsx": lambda: saved(frame.to_excel),
    }[name]()
    reader = {
        "m": interp.load,
        "w": lambda path: interp.import_weights(
            path, preset="bilstm-dot", vocab=WORDS, tokenizer="words"
        ),
        "v": interp.vocabulary,
        "t": lambda path: read_corpus(Data(path), "test"),
    }[name[0]]
    random, refusals = np.random.default_rng(0), []
    for _ in range(120):
        (tmp_path / name).write_bytes(damaged(content, random))
        try:
            reader(tmp_path / name)
        except interp.InterpError as error:
            refusals.append(str(error))
    assert refusals and not any("\n" in message for message in refusals)
