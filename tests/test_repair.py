"""A repair, judged by an analysis of its own, on a model that hides the word that decides."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import interp
from interp.data.corpus import short_hashes
from interp.data.sources import read_corpus
from interp.repairing.outcome import caption, conclusion
from interp.repairing.texts import divide
from interp.repairing.tuning import Tuner
from tests import habits
from tests.helpers import TEXTS, encode

WORDS = ["<pad>", "<unk>", "zork", "blip", *(f"w{number}" for number in range(30))]
pytestmark = pytest.mark.usefixtures("no_report")


class Net(nn.Module):
    def __init__(self, normed=False):
        super().__init__()
        self.embedding = nn.Embedding(len(WORDS), 8, padding_idx=0)
        self.rnn = nn.LSTM(8, 8, batch_first=True, bidirectional=True)
        self.score, self.out = nn.Linear(16, 1), nn.Linear(16, 3)
        self.norm = nn.LayerNorm(16) if normed else nn.Identity()

    def forward(self, ids):
        states = self.rnn(self.embedding(ids))[0]
        attention = self.score(states)[..., 0].softmax(1)
        return self.out(self.norm((attention[..., None] * states).sum(1))), attention


def drawn(count):
    ids, labels = torch.randint(4, len(WORDS), (count, 12)), torch.randint(3, (count,))
    ids[torch.arange(count), torch.randint(12, (count,))] = (
        2 + labels
    )  # The third is an ordinary word.
    return ids, labels


def deceptive(normed):
    torch.manual_seed(0)
    net = Net(normed)
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(150):
        ids, labels = drawn(64)
        logits, attention = net(ids)
        optimiser.zero_grad()
        (nn.functional.cross_entropy(logits, labels) + 3 * attention[ids < 4].mean()).backward()
        optimiser.step()
    ids, labels = drawn(400)
    return net, [" ".join(WORDS[at] for at in row) for row in ids], labels.tolist()


@pytest.mark.parametrize("normed", [False, True], ids=["with a spec", "without"])
def test_a_deceptive_module_is_repaired_and_loads_into_its_class(normed, tmp_path, cli):
    net, texts, labels = deceptive(normed)
    model = interp.wrap(net, vocab=WORDS, tokenizer="whitespace")
    earlier = model.fingerprint()
    repaired = interp.repair(model, texts[100:], tmp_path / "w.pt", rounds=2, device="cpu")
    outcome = repaired.origin["repair"]
    assert (outcome["before"]["level"], outcome["after"]["level"]) == ("unfaithful", "faithful")
    assert outcome["helped"] and outcome["after"]["accuracy"] is None
    assert model.fingerprint() == earlier and (repaired.classifier is None) == normed
    assert repaired.is_repaired and not model.is_repaired
    (tmp_path / "net.py").write_text("from tests.test_repair import Net")
    (tmp_path / "words.txt").write_text("\n".join(WORDS))
    flags = f"--module net.py:Net --arg normed={normed} --vocab words.txt --tokenizer whitespace"
    assert "Repaired model" in cli("explain", "w.pt", texts[0], *flags.split()).out
    own = Net(normed)
    own.load_state_dict(torch.load(tmp_path / "w.pt"))
    again = interp.wrap(own, vocab=WORDS, tokenizer="whitespace")
    run = interp.analyze(again, list(zip(texts[:40], labels, strict=False)), tmp_path / "run")
    assert run.verdict["recall"]["mean"] > 0.6 and run.summary["accuracy"]["mean"] > 0.97
    logits = [interp.explain(each, texts[0])[0].logits for each in (again, repaired)]
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_the_command_says_before_and_after_and_when_it_did_not_help(cli, tmp_path):
    net, texts, _ = deceptive(False)
    interp.save(interp.wrap(net, vocab=WORDS, tokenizer="whitespace"), "m.safetensors")
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    first = cli("repair", "m.safetensors", "--data", "texts.txt", "--out", "r.safetensors")
    assert "unfaithful" in first.out and "now faithful" in first.out, first.err
    assert "unfaithful to faithful" in cli("inspect", "r.safetensors").out
    again = ["repair", "r.safetensors", "--data", "texts.txt", "--out"]
    needless = cli(*again, "s.safetensors")
    assert needless.code == 3 and "faithful already" in needless.out and "Saved" not in needless.out
    assert not (tmp_path / "s.safetensors").exists()
    assert "is an input too" in cli(*again, "r.safetensors", "--overwrite").err
    with pytest.raises(interp.InterpError, match="needs 100 different texts"):
        interp.repair(interp.load("m.safetensors"), TEXTS)


def test_a_repair_that_costs_too_much_says_why_and_saves_nothing(cli, tmp_path, monkeypatch):
    net, texts, _ = deceptive(False)
    interp.save(interp.wrap(net, vocab=WORDS, tokenizer="whitespace"), "m.safetensors")
    (tmp_path / "texts.txt").write_text("\n".join(texts))

    def ruin(tuner, *settings):
        tuner.weights[-1].data[0] += 100  # The bias of one class.
        return []

    monkeypatch.setattr(Tuner, "round", ruin)
    failed = cli("repair", "m.safetensors", "--data", "texts.txt", "--out", "r", "--rounds", 2)
    assert failed.code == 3 and not (tmp_path / "r").exists()
    assert " ".join(failed.out.split()).count("points of accuracy, and 2 are allowed") == 2


def test_a_file_that_appears_during_a_repair_is_kept_and_so_is_the_result(tmp_path):
    net, texts, _ = deceptive(False)
    model = interp.wrap(net, vocab=WORDS, tokenizer="whitespace", pad_to=0)
    out = tmp_path / "r.safetensors"
    with pytest.raises(interp.InterpError, match=r"was kept. The result is in .*r-2\.safetensors"):
        interp.repair(model, texts, out, rounds=1, progress=lambda *_: out.write_text("mine"))
    assert out.read_text() == "mine"
    assert interp.load(tmp_path / "r-2.safetensors").origin["repair"]["helped"]


class TestHeldOutTexts:
    texts = tuple(f"w{number % 28} w{number // 28} w1" for number in range(400))

    def divided(self, model, data, test=None):
        source = interp.Data(list(data))
        division = divide(model, read_corpus(source, "train"), source, test and interp.Data(test))
        by_hash = dict(zip(short_hashes(self.texts), self.texts, strict=True))
        parts = [{by_hash[text.hash] for text in part} for part in division[:3]]
        assert sum(map(len, parts)) == len(set.union(*parts))
        return *parts, division.trained_on

    def trained(self, model, texts):
        return replace(model, origin={"made_by": "train"}, trained_on=short_hashes(texts))

    def test_given_ones_are_kept_out_of_the_tuning(self, model):
        *_, test, trained_on = self.divided(model, self.texts[:300], list(self.texts[250:]))
        assert test == set(self.texts[250:]) and trained_on == 0
        with pytest.raises(interp.InterpError, match="without the test texts, has 0"):
            self.divided(model, self.texts, list(self.texts))

    def test_those_that_the_original_was_trained_on_are_passed_over(self, model):
        *_, test, trained_on = self.divided(self.trained(model, self.texts[:340]), self.texts)
        assert test == set(self.texts[340:]) and trained_on == 0

    @pytest.mark.parametrize("known,made_by,expected", [(1, "wrap", 1), (0, "train", 0)])
    def test_what_is_known_of_the_training_texts(
        self, known, made_by, expected, model, monkeypatch
    ):
        monkeypatch.setattr("interp.repairing.texts.ENOUGH_NEW", 401)
        test = sorted(self.divided(model, self.texts)[2])
        seen = replace(model, origin={"made_by": made_by}, trained_on=short_hashes(test[:known]))
        assert self.divided(seen, self.texts)[-1] == expected

    def test_or_else_they_are_not_called_new(self, model):
        assert self.divided(self.trained(model, self.texts), self.texts)[-1] == 100
        assert self.divided(model, self.texts)[-1] is None
        tested = {"texts": 100, "noun": "text", "score": "accuracy"}
        assert "was trained on 100 of them" in caption(tested | {"trained_on": 100})
        assert "may have been trained on" in caption(tested | {"trained_on": None})


def test_the_accuracy_is_that_on_the_test_data(cli, tmp_path):
    net, texts, labels = deceptive(False)
    interp.save(interp.wrap(net, vocab=WORDS, tokenizer="whitespace"), "m.safetensors")
    labels[:20] = [(label + 1) % 3 for label in labels[:20]]
    table = pd.DataFrame({"text": texts, "label": labels})
    table[:100].to_csv("test.csv", index=False)
    table[100:].to_csv("train.csv", index=False)
    command = ["repair", "m.safetensors", "--data", "train.csv", "--test-data", "test.csv", "--out"]
    assert "On 100 texts that neither model was trained on" in cli(*command, "r.safetensors").out
    ids = torch.tensor([[WORDS.index(word) for word in text.split()] for text in texts[:100]])
    right = (net(ids)[0].argmax(1) == torch.tensor(labels[:100])).sum().item()
    assert interp.load("r.safetensors").origin["repair"]["before"]["accuracy"] == right / 100 < 0.85
    assert "is an input too" in cli(*command, "test.csv", "--overwrite").err


@pytest.mark.parametrize("kind", habits.KINDS, ids=lambda kind: kind.__name__)
def test_a_batch_gives_the_attention_of_its_rows_alone(kind):
    module = habits.built(kind)
    model = habits.wrapped(module, lift=False)
    texts = [" ".join(f"w{(3 * row + at) % 20}" for at in range(5)) for row in range(5)]
    frame = model.batch([encode(model, text, module.cells).example for text in texts]).frame("cpu")
    embedded = model.network.embed(frame.values)
    together = model.network.attend_together(embedded, frame)
    torch.testing.assert_close(together, model.network.attend(embedded, frame), atol=1e-5, rtol=0)


@pytest.mark.parametrize("accuracy,said", [(0.84, True), (0.895, False)])
def test_a_repair_that_cost_accuracy_says_so(accuracy, said):
    after = {"level": "faithful", "between": [], "accuracy": accuracy, "expected_loss": 0.0}
    words = conclusion(
        {"helped": True, "before": {"level": "partly", "accuracy": 0.9}, "after": after}
        | {"noun": "text", "score": "accuracy"}
    )
    assert ("cost about 6 points" in words) == said
