"""A wrapped module's result is that module's own, or a refusal that names the true cause."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import interp
from interp.adopt.wrapping.swapping import Swap
from interp.engine.fused.torch_rnn import RnnCall
from tests import composed, strangers
from tests.helpers import encode
from tests.strangers import TOKENS, UNITS, WIDTH, Plain

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEPARATOR = len(TOKENS) - 1


def built(kind, seed=0):
    torch.manual_seed(seed)
    return kind().eval()


def wrapped(module, **options):
    return interp.wrap(module, vocab=TOKENS, tokenizer=str.split, **{"pad_to": 0} | options)


def drawn(lengths):
    rows = [torch.randint(2, SEPARATOR, (1, length)) for length in lengths]
    rows[0][0, min(1, lengths[0] - 1)] = SEPARATOR
    return rows, [" ".join(TOKENS[at] for at in row[0]) for row in rows]


@pytest.mark.parametrize("kind", strangers.KINDS, ids=lambda kind: kind.__name__)
def test_logits_and_attention_are_the_modules_own(kind):
    module = built(kind)
    rows, texts = drawn(module.lengths)
    results = interp.explain(
        wrapped(module, pad_to=None if len(set(module.lengths)) == 1 else 0), texts, "attention"
    )
    for row, ours in zip(rows, results, strict=True):
        np.testing.assert_allclose(ours.logits, module(row)[0].detach(), atol=1e-5)
        np.testing.assert_allclose(ours.scores["attention"], module.seen[0], atol=1e-5)
        assert not any("fused engine" in note for note in ours.notes)
        assert ours.padding_attention == pytest.approx(1 - module.seen.sum().item(), abs=2e-5)


def test_modules_that_are_composed_at_random():
    found = [composed.outcome(seed) for seed in range(12)]
    refusals = [each for each in found if each != "right"]
    assert len(refusals) < 2 and all("reorders or cuts the text" in each for each in refusals)


@pytest.mark.parametrize("kind", [strangers.Rectified, strangers.MaxPoolsBeside])
@pytest.mark.parametrize("seed", range(1, 6))
def test_a_gradient_with_kinks_is_not_a_wrong_one(kind, seed):
    assert wrapped(built(kind, seed), lift=False).network.has_kinks


@pytest.mark.parametrize("seed", [20, 388])
def test_integrated_gradients_through_kinks_are_within_their_tolerance(seed):
    """One has a jump whose error is underestimated, and one a ReLU that is on only briefly."""
    assert composed.outcome(seed) == "right"


@pytest.mark.parametrize("seed", [1339, 1689])
def test_weights_whose_words_cannot_be_measured_are_refused(seed):
    """Both skip steps. One has a hand-written cell, and one a ReLU that shuts its scores off."""
    assert "does not show which word each weight" in composed.outcome(seed)


def test_reading_backwards_changes_no_figure(tmp_path, no_report):
    _, texts = drawn((9, 14, 6, 11))
    mirrored = [" ".join(text.split()[::-1]) for text in texts]
    runs = [
        interp.analyze(
            wrapped(built(kind)), own, tmp_path / kind.__name__, methods="ig,loo,attention-x-value"
        )
        for kind, own in ((Plain, mirrored), (strangers.ReadsBackwards, texts))
    ]
    plain = runs[0].tokens.sort_values(["example", "position"], ascending=[True, False])
    for method in ("attention", "ig", "loo", "attention-x-value"):
        np.testing.assert_allclose(runs[1].tokens[method], plain[method], atol=1e-4)
    np.testing.assert_allclose(*(run.examples["uniform_change"] for run in runs), atol=1e-5)


def test_the_module_never_sees_a_false_id_or_vector():
    """Every id is one of the vocabulary's, and every vector lies on the path of a real word."""
    module, largest = built(strangers.MaxPoolsBeside), []
    for layer in (module.table, module.rnn):
        layer.register_forward_pre_hook(
            lambda _, given: largest.append(given[0].abs().max().item())
        )
    model = wrapped(module)
    largest.clear()
    interp.explain(model, drawn((40,) * 30)[1], "ig,loo")
    assert max(each for each in largest if type(each) is int) == SEPARATOR
    assert max(each for each in largest if type(each) is float) <= module.table.weight.abs().max()


class TestAShortcutThatDiffersGivesWay:
    def test_a_built_in_architecture_on_a_rare_token(self, tmp_path):
        model, (_, texts) = wrapped(built(strangers.MasksSeparator)), drawn((12, 8))
        assert model.classifier
        assert not interp.explain(model, texts[1])[0].notes
        with pytest.warns(
            UserWarning, match="built-in form.*differed from the module on a text of 12"
        ):
            interp.explain(model, texts)
        run = interp.analyze(model, texts, tmp_path)
        check = run.summary["trust"]["module_check"]
        assert (check["texts"], check["ran_as"]) == (2, "the module itself")
        assert check["shortened"] > 5 and check["difference"] < 1e-5
        assert run.tokens.query("token == '<sep>'")["attention"].tolist() == [0]
        assert "was not used" in run.cautions[0] and "(2 different texts)" in run.page.read_text()

    def test_a_built_in_architecture_on_a_length_that_only_deletion_makes(self):
        class OddAtFive(Plain):
            def head(self, context, states, ids):
                return self.out(context * (2 if ids.shape[1] == 5 else 1))

        module, ((row,), texts) = built(OddAtFive), drawn((6,))
        model = wrapped(module)
        (ours,) = interp.explain(model, texts, "loo", target_class=0)
        whole, without_first = (module(ids)[0].detach() for ids in (row, row[:, 1:]))
        assert model.classifier
        assert ours.scores["loo"][0] == pytest.approx(
            float((whole - without_first).diff().neg()), abs=1e-5
        )

    def test_the_kernels(self, monkeypatch, tmp_path, no_report):
        honest = RnnCall.run
        monkeypatch.setattr(RnnCall, "run", lambda *given: [1.01 * each for each in honest(*given)])
        module, (rows, texts) = built(strangers.Rectified), drawn((12, 8))
        run = interp.analyze(wrapped(module), texts, tmp_path, device="cpu")
        assert run.summary["settings"]["engine"] == "captum" and "fused engine" in run.cautions[0]
        confidence = [module(row).softmax(1).max().item() for row in rows]
        np.testing.assert_allclose(run.examples["confidence"], confidence, atol=1e-6)

    def test_a_batch(self):
        class MixesLongTexts(Plain):
            def head(self, context, states, ids):
                return self.out(context + (context.mean(0) if ids.shape[1] > 30 else 0))

        module, (rows, texts) = built(MixesLongTexts), drawn((32, 32))
        results = interp.explain(wrapped(module, lift=False), texts, "loo", target_class=0)
        whole, without_first = (module(ids)[0].detach() for ids in (rows[1], rows[1][:, 1:]))
        assert "A batch of several inputs differed" in results[1].notes[-1]
        assert results[1].scores["loo"][0] == pytest.approx(
            float((whole - without_first).diff().neg()), abs=1e-5
        )

    def test_points_on_the_path(self):
        class SkipsFaintWords(Plain):
            def states(self, ids):
                vectors = self.table(ids)
                return self.rnn(vectors * (vectors.norm(dim=2, keepdim=True) > 0.2))[0]

        module = built(SkipsFaintWords)
        module.out.weight.data *= 30
        module.table.weight.data[SEPARATOR] *= 0.3 / module.table.weight[SEPARATOR].norm()
        model = wrapped(module)
        assert model.classifier
        assert "the path from the baseline" in interp.explain(model, "<sep> <sep>")[0].notes[0]

    def test_a_module_that_is_random_on_some_texts_is_refused(self):
        class RandomWhenLong(Plain):
            def head(self, context, states, ids):
                return self.out(nn.functional.dropout(context, 0.5, ids.shape[1] > 30))

        with pytest.raises(interp.InterpError, match="other results when it is called again"):
            interp.explain(wrapped(built(RandomWhenLong)), drawn((40, 5))[1])

    def test_a_text_that_the_module_cannot_read_gets_no_stand_ins_result(self, tmp_path, no_report):
        class Asserts(Plain):
            def forward(self, ids):
                assert SEPARATOR not in ids, "no separators"
                return super().forward(ids)

        model, (_, texts) = wrapped(built(Asserts)), drawn((12, 8))
        with pytest.raises(interp.InterpError, match=r"Text 2: .*no separators"):
            interp.explain(model, texts[::-1])
        run = interp.analyze(model, texts, tmp_path)
        assert (
            "no separators" in run.examples["failure"][0] and run.summary["data"]["analysed"] == 1
        )

    def test_in_a_repair(self, monkeypatch, tmp_path):
        monkeypatch.setattr("interp.repairing.search.STEPS", 3)
        texts = [f"{text} <sep>" for text in drawn((5,) * 110)[1]]
        with pytest.warns(UserWarning, match="built-in form"):
            repaired = interp.repair(wrapped(built(strangers.MasksSeparator)), texts, rounds=1)
        assert repaired.classifier is None


@pytest.mark.parametrize("where", ["word", "length"])
def test_a_checkpoint_is_tried_on_every_word_and_many_lengths(where, tmp_path):
    class Odd(Plain):
        def scores(self, states, ids):
            is_odd = ids == 4_321 if where == "word" else (ids >= 0) & (ids.shape[1] == 47)
            return self.score(states) * (1 - 2 * is_odd[..., None])

    model = wrapped(built(Odd))
    assert model.classifier
    with pytest.raises(
        interp.InterpError, match="words from 'w4" if where == "word" else "47 tokens"
    ):
        interp.save(model, tmp_path / "m")
    assert not any(tmp_path.iterdir())


class OverUnits(Plain):
    """As many units as there are tokens in a padded text."""

    def forward(self, ids):
        states = self.states(ids)
        return self.out((states * states.softmax(2)).mean(1))


class OverTheBatch(Plain):
    def forward(self, ids):
        states = self.states(ids)
        return self.out((self.score(states).softmax(2) * states).mean(1))


class OnlyIdle(Plain):
    def head(self, context, states, ids):
        return self.out(0 * context + states.mean(1))


class RenamesWords(Plain):
    def forward(self, ids):
        return super().forward(ids.masked_fill(ids < 4, 4))


class Convolves(Plain):
    """Twice over, end to end."""

    def __init__(self):
        super().__init__()
        self.front = nn.Conv1d(WIDTH, WIDTH, 3)

    def states(self, ids):
        once = self.front(self.table(ids).mT).mT
        return self.rnn(torch.cat([once[:, ::4], once[:, ::3]], 1))[0]


class TagsItsWords(Plain):
    def states(self, ids):
        return self.rnn(self.table(ids) + torch.linspace(-1, 1, len(TOKENS))[ids][..., None])[0]


class Checkpoints(Plain):
    def states(self, ids):
        return checkpoint(self.rnn, self.table(ids), use_reentrant=False)[0]


class WordsWithoutSentences(Plain):
    """Attention inside stretches of four words, whose results are only averaged."""

    def forward(self, ids):
        stretches = nn.functional.pad(ids, (0, -ids.shape[1] % 4)).view(-1, 4)
        return super().forward(stretches).view(len(ids), -1, 2).mean(1)


@pytest.mark.parametrize(
    "kind,options,cause",
    [
        (OverUnits, {"pad_to": 2 * UNITS}, "over hidden units"),
        (OverUnits, {}, "over hidden units"),
        (OverTheBatch, {}, "an axis of size one"),
        (OnlyIdle, {}, "softmax#0, cannot reach its output"),
        (RenamesWords, {}, "changes token ids before it looks them up"),
        (TagsItsWords, {}, "reads token ids for more than its embedding"),
        (Checkpoints, {}, "gradient checkpointing"),
        (Convolves, {}, "cannot be given to words|does not show which word"),
        (WordsWithoutSentences, {}, "cannot be given to words"),
    ],
)
def test_a_refusal_has_the_true_cause(kind, options, cause):
    with pytest.raises(interp.InterpError, match=cause):
        wrapped(built(kind), **options)


@pytest.mark.parametrize(
    "kind", [strangers.ReadsTheTextTwice, strangers.CutsItself, strangers.WeighsByPosition]
)
def test_even_weights_are_spread_over_the_slots_that_there_are(kind):
    module, ((row,), texts) = built(kind), drawn(kind.lengths[:1])
    frame = (
        (model := wrapped(module, lift=False)).batch([encode(model, texts[0]).example]).frame("cpu")
    )
    swap = Swap(model.network, frame)
    ours = swap.logits(torch.full_like(swap.weights, 1 / row.shape[1])[None])
    states = module.states(
        row.repeat(1, 2) if kind is strangers.ReadsTheTextTwice else row[:, :1500]
    )
    weights = module.scores(states, row).softmax(1).view(-1, min(row.shape[1], 1500))
    even = (weights / weights.sum(0) / weights.shape[1]).view(1, -1, 1)
    np.testing.assert_allclose(ours, module.out((even * states).sum(1)).detach(), atol=1e-5)


def test_a_bug_of_ours_is_not_blamed_on_the_module(monkeypatch):
    monkeypatch.setattr("interp.adopt.tracing.lookup.Lookup.vectors", lambda *given: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        wrapped(built(Plain))


def test_the_wiring_can_be_printed_and_stated():
    model = wrapped(built(strangers.IdleAttention), batch_size=1, pad_to=20, pad_side="left")
    lines = dict(line.split(maxsplit=1) for line in str(model.wiring).splitlines())
    assert lines == {
        "call": "forward(<words>)",
        "batch_size": "one text at a time",
        "vocab": "5,003 tokens, pad '<pad>', unknown '<unk>'",
        "pad_to": "to 20 tokens, on the left",
        "embedding": "table.weight",
        "logits": "output, 2 a text",
        "attention": "softmax#0, in the order that words are looked up",
    }
    assert interp.load("toy-bilstm").wiring is None
