import argparse
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import interp
from tests.helpers import TEXTS, WORDS, distance, encode, model_of, plain_model
from tests.plain import captum_scores
from tests.wild import PRESET_MODULES, reference


@pytest.mark.parametrize("preset", PRESET_MODULES)
def test_each_preset_matches_a_model_written_apart(preset, tmp_path):
    torch.manual_seed(0)
    module = PRESET_MODULES[preset]().eval()
    torch.save(module.state_dict(), tmp_path / "w.pt")
    imported = interp.import_weights(
        tmp_path / "w.pt", preset=preset, vocab=WORDS, tokenizer="whitespace"
    )
    lifted = interp.wrap(module, vocab=WORDS, tokenizer=str.split, pad_to=imported.network.pad_to)
    assert lifted.classifier.spec == imported.classifier.spec
    assert f"Fits {preset}" in interp.describe(tmp_path / "w.pt")
    for text, ours in zip(
        TEXTS, interp.explain(imported, TEXTS, steps=9, baseline="pad"), strict=True
    ):
        logits, attention, scores = reference(
            module, encode(imported, text).example.values, imported.network.pad_to
        )
        np.testing.assert_allclose(ours.logits[-len(logits) :], logits, atol=1e-5)
        np.testing.assert_allclose(ours.scores["attention"], attention, atol=1e-5)
        assert distance(ours.scores["ig"], scores) < 1e-4


def imported(path, **options):
    return interp.import_weights(
        path, **{"preset": "bilstm-dot", "vocab": WORDS, "tokenizer": "whitespace"} | options
    )


def with_optimiser(plain, key):
    optimiser = torch.optim.Adam(plain.parameters(), lr=0)
    plain(torch.tensor([[2, 3]]))[0].sum().backward()
    optimiser.step()
    return {
        "epoch": 3,
        key: plain.state_dict(),
        "optimizer": optimiser.state_dict(),
        "args": argparse.Namespace(lr=0.1),
    }


FORMS = {
    "nested under model": lambda plain: with_optimiser(plain, "model"),
    "nested under state_dict": lambda plain: with_optimiser(plain, "state_dict"),
    "nested under model_state_dict": lambda plain: with_optimiser(plain, "model_state_dict"),
    "from DataParallel": lambda plain: {
        f"module.{key}": value for key, value in plain.state_dict().items()
    },
    "other names and order": lambda plain: {
        f"x{key[::-1].split('.')[1]}.{key.split('.')[1]}": value
        for key, value in reversed(plain.state_dict().items())
    },
    "float64 and a counter": lambda plain: plain.double().state_dict() | {"steps": torch.tensor(3)},
}


@pytest.mark.parametrize("form", [*FORMS, "safetensors"])
def test_checkpoint_forms(form, tmp_path, model):
    path = tmp_path / "weights.bin"
    safetensors.torch.save_file(
        plain_model().state_dict(), path
    ) if form == "safetensors" else torch.save(FORMS[form](plain_model()), path)
    assert imported(path, classes=model.classes).fingerprint() == model.fingerprint()


def test_settings_reach_every_choice(tmp_path):
    choices = {
        "score": "additive-relu",
        "hop_merge": "mean",
        "head_query": "before",
        "context_activation": "tanh",
        "dense_activation": "relu",
        "directions": "summed",
        "pad_to": 9,
        "pad_side": "left",
        "packed": False,
    }
    plain = plain_model(**choices, cell="gru", layers=2, attention_size=4, hops=3, dense_size=7)
    torch.save(plain.state_dict(), tmp_path / "w.pt")
    model = imported(
        tmp_path / "w.pt",
        preset="bigru-additive",
        settings={key: str(value) for key, value in choices.items()},
    )
    assert model.classifier.spec == plain.spec
    expected = captum_scores(plain, encode(model, TEXTS[0]).example.values, 5)[2]
    assert distance(interp.explain(model, TEXTS[0], steps=5)[0].scores["ig"], expected) < 1e-4


@pytest.mark.parametrize(
    "choices,options,message",
    [
        ({}, {"preset": "bigru-additive"}, "do not fit bigru-additive.*fit 'bilstm-dot'"),
        ({"score": "linear"}, {}, "fit"),
        ({"score": "linear", "outputs": 1}, {"preset": "bilstm-linear"}, "output_layer="),
        ({"dense_size": 5}, {}, "settings=.*dense_activation"),
        ({}, {"vocab": WORDS[:-1]}, "29 tokens but the embedding has 30 rows"),
        ({}, {"tokenizer": None}, "tokenizer="),
        ({}, {"classes": ["one"]}, "2 classes"),
        ({}, {"settings": {"masked": False}}, "pad_to"),
        ({}, {"settings": {"colour": "red"}}, "Unknown setting"),
    ],
)
def test_nothing_is_guessed(choices, options, message, tmp_path):
    torch.save(plain_model(**choices).state_dict(), tmp_path / "w.pt")
    with pytest.raises(interp.InterpError, match=message):
        imported(tmp_path / "w.pt", **options)


def test_layers_of_one_shape_are_told_apart_by_name(tmp_path):
    plain = plain_model(score="linear", outputs=1)
    torch.save(plain.state_dict(), tmp_path / "w.pt")
    model = imported(tmp_path / "w.pt", preset="bilstm-linear", output_layer="fc")
    assert torch.equal(model.classifier.head.out.weight, plain.fc.weight)


def test_unused_keys_must_be_named(plain, tmp_path):
    torch.save(
        plain.state_dict() | {"spare.weight": torch.ones(3, 17), "spare.bias": torch.ones(3)},
        tmp_path / "w.pt",
    )
    with pytest.raises(interp.InterpError, match=r"no place for 'spare\.weight'.*ignore="):
        imported(tmp_path / "w.pt")
    assert imported(tmp_path / "w.pt", ignore=["spare"]).classifier.spec == plain.spec


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_opening_a_file_runs_no_code(plain, tmp_path):
    trap = Trap(tmp_path / "ran")
    torch.save({"model": plain.state_dict(), "extra": trap}, tmp_path / "trap.pt")
    torch.save(plain, tmp_path / "whole.pt")
    (tmp_path / "vocab.pkl").write_bytes(pickle.dumps({"a": trap}))
    for name in ("trap.pt", "whole.pt"):
        for action in (imported, interp.describe):
            with pytest.raises(interp.InterpError, match=r"could run code.*model\.state_dict\(\)"):
                action(tmp_path / name)
    with pytest.raises(interp.InterpError, match="could run code"):
        interp.vocabulary(tmp_path / "vocab.pkl")
    assert not trap.path.exists()


IDS = {word: index for index, word in reversed(list(enumerate(WORDS)))}
VOCABULARIES = {
    "lines.txt": "\n".join(WORDS).encode(),
    "windows.txt": ("\ufeff" + "\r\n".join(WORDS) + "\r\n\r\n").encode(),
    "numbered.txt": "".join(f"{at}\t{word}\n" for word, at in IDS.items()).encode(),
    "ids-last.txt": "".join(f"{word} {at}\n" for word, at in IDS.items()).encode(),
    "list.json": json.dumps(WORDS).encode(),
    "ids.JSON": json.dumps(IDS).encode(),
    "inverse.json": json.dumps(dict(enumerate(WORDS))).encode(),
    "ids.pkl": pickle.dumps(IDS),
}


@pytest.mark.parametrize("name", VOCABULARIES)
def test_vocabulary_forms(name, tmp_path, model):
    (tmp_path / name).write_bytes(VOCABULARIES[name])
    assert interp.vocabulary(tmp_path / name) == model.vocabulary


@pytest.mark.parametrize(
    "tokens,pad,unknown",
    [
        (["<unk>", "<pad>", "a"], 1, 0),
        (["a", "<UNK>", "<PAD>"], 2, 1),
        (["[PAD]", "[UNK]", "PAD"], 0, 1),
        (["pad", "''", "unknown"], None, None),
        (["a", "''"], 1, None),
    ],
)
def test_special_tokens_are_found_by_their_spelling(tokens, pad, unknown):
    vocabulary = interp.vocabulary(tokens)
    assert (vocabulary.pad, vocabulary.unknown) == (pad, unknown)


@pytest.mark.parametrize(
    "entries,message",
    [({"a": 1, "b": 2}, "0 is missing"), (["a", "a"], "repeats 'a'"), ({"a", "b"}, "no order")],
)
def test_vocabularies_that_would_remap_words(entries, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.vocabulary(entries)


def test_a_checkpoint_keeps_everything(tmp_path):
    model = model_of(plain_model(score="tanh-linear", pad_to=8, masked=False, outputs=3))
    interp.save(model, tmp_path / "m")
    assert interp.load(tmp_path / "m").fingerprint() == model.fingerprint()
    with pytest.raises(interp.InterpError, match="exists"):
        interp.save(model, tmp_path / "m")
