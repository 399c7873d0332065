"""Modules with every habit that published ones have get the whole analysis, and the right one."""

import numpy as np
import pytest
import torch

import interp
from tests import habits
from tests.habits import built, run_own_way, wrapped
from tests.helpers import WORDS, distance, encode

pytestmark = pytest.mark.usefixtures("no_report")
TEXTS = ["w1 w2 w3 w4 w5 w6 w7", "w9 w3", "w3 w3 strange w20", "w25 w0 w11 w12 w5"]
EVERY_KIND = pytest.mark.parametrize("kind", habits.KINDS, ids=lambda kind: kind.__name__)


def rows_for(module, texts=TEXTS):
    return [{"text": text, **module.cells} for text in texts]


@EVERY_KIND
def test_results_are_the_modules_own(kind):
    module = built(kind)
    model = wrapped(module, lift=False)
    for engine in ("auto", "captum"):
        results = interp.explain(model, rows_for(module), steps=6, engine=engine, device="cpu")
        for ours in results:
            ids = model.vocabulary.encode(ours.tokens)
            logits, attention = (part.detach() for part in run_own_way(module, ids))
            np.testing.assert_allclose(ours.logits, logits, atol=2e-5)
            np.testing.assert_allclose(ours.scores["attention"], attention, atol=1e-5)
            assert (
                distance(ours.scores["ig"], habits.captum_scores(module, ids, ours.explained, 6))
                < 1e-4
            )


# In these, even weights on the text's own tokens are not what a zero score gives.
UNEVEN = ("SquareBatch", "TwoLevels", "Competition", "MultiHead", "Document", "Sentences")


@EVERY_KIND
def test_every_measure_runs(kind, tmp_path):
    module = built(kind)
    methods = "ig,loo,attention-x-value,grad-fixed-attention"
    run = interp.analyze(
        wrapped(module, lift=False), rows_for(module), tmp_path, methods=methods, steps=4
    )
    assert not run.summary["not_run"] and run.examples["failure"].isna().all()
    assert (
        run.summary["settings"]["engine"] == ("captum" if kind is habits.CellByHand else "fused")
        or run.summary["settings"]["device"] != "cpu"
    )
    assert (run.examples["adversarial_change"] <= 0.01).all() and run.examples[
        "adversarial_jsd"
    ].max() > 0
    assert {"head", "encoder"} <= set(run.randomisation["stage"])
    if not kind.__name__.endswith(UNEVEN):
        for row in run.examples.itertuples():
            ids = interp.vocabulary(WORDS).encode(row.text.split())
            both = []
            for module.even in (False, True):
                logits = run_own_way(module, ids)[0]
                both.append(
                    (logits.sigmoid() if module.is_multi_label else logits.softmax(0))[
                        row.explained
                    ].item()
                )
            assert row.uniform_change == pytest.approx(abs(both[0] - both[1]), abs=1e-5)


@pytest.mark.parametrize("kind", [habits.Plain, habits.StoredBatch, habits.SquareBatch])
def test_attention_tests_agree_with_those_on_a_spec(kind, tmp_path):
    lifted, own = (
        interp.analyze(
            wrapped(built(kind), lift=lift),
            TEXTS,
            tmp_path / str(lift),
            methods="ig,attention-x-value",
        )
        for lift in (True, False)
    )
    assert "GRU" in lifted.summary["model"]["architecture"]
    tests = ["permutation_change", "erasure", "erasure_random", "uniform_change", "adversarial_jsd"]
    np.testing.assert_allclose(own.examples[tests], lifted.examples[tests], atol=0.02)
    np.testing.assert_allclose(own.examples[tests[:4]], lifted.examples[tests[:4]], atol=1e-5)
    np.testing.assert_allclose(
        *(run.tokens["attention-x-value"] for run in (own, lifted)), atol=1e-5
    )


@pytest.mark.parametrize(
    "kind", [habits.Document, habits.LoopsOverSentences, habits.PacksSentences]
)
def test_two_levels_are_shown_and_replaced(kind, tmp_path):
    module, text = built(kind), "w1 w2 w3 w4 w5 w6"
    (ours,) = interp.explain(wrapped(module), text)
    assert ours.sentences.tolist() == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(ours.scores["word-attention"].reshape(2, 3).sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(
        ours.scores["word-attention"] * ours.scores["sentence-attention"],
        ours.scores["attention"],
        atol=1e-6,
    )
    (change,) = interp.analyze(wrapped(module), [text], tmp_path).examples["uniform_change"]
    with torch.no_grad():
        for layer in (module.score, module.upper_score):
            layer.weight.zero_()
    even = run_own_way(module, np.arange(3, 9))[0].softmax(0)[ours.prediction].item()
    assert change == pytest.approx(abs(even - ours.probabilities.max()), abs=1e-5)


def test_sentences_end_after_their_marks_and_a_fixed_grid_cuts_them():
    module = built(habits.Document)
    model = wrapped(module, sentences=None, example=None, pad_to=(2, 3))
    (ours,) = interp.explain(model, "w1 w2! w3 w4 w5 w6 . w7")
    assert (ours.tokens, ours.truncated) == (["w1", "w2!", "w3", "w4", "w5"], 3)
    expected = module(torch.tensor([[[3, 1, 0], [5, 6, 7]]]))[0].detach()
    np.testing.assert_allclose(ours.logits, expected, atol=1e-5)


@pytest.mark.parametrize(
    "kind,message",
    [
        (habits.AttentionPerLabel, 'task="multi-label"'),
        (habits.SecondText, "not use its second part as the texts' lengths.*`inputs=`"),
        (habits.OtherArgumentName, "needs 'count'.*`example=`"),
        (habits.ExtraFeatures, "needs 'feats'.*`inputs=`"),
        (habits.Competition, "padded to 12 tokens.*`pad_to=12`"),
    ],
)
def test_without_its_option_the_refusal_names_it(kind, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.wrap(built(kind), vocab=WORDS, tokenizer=str.split)


def test_an_example_is_never_guessed_at():
    with pytest.raises(interp.InterpError, match=r"'feats' has values for each text.*`inputs=`"):
        wrapped(built(habits.ExtraFeatures), inputs=None, example=(habits.BATCH, torch.rand(3, 2)))
    with pytest.raises(interp.InterpError, match="needs a value for 'age'"):
        interp.explain(wrapped(built(habits.ExtraFeatures)), "w1 w2")


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_is_learnt_from_the_example(side):
    module, padding = built(habits.PoolsTanh), (4, 0) if side == "left" else (0, 4)
    example = torch.nn.functional.pad(habits.BATCH, padding)
    (ours,) = interp.explain(wrapped(module, example=example), "w1 w2 w3 w4 w5")
    np.testing.assert_allclose(ours.logits, module(example)[0].detach(), atol=1e-5)


def test_padding_of_unknown_length_is_measured(tmp_path):
    module = built(habits.Plain)
    cautions = " ".join(interp.analyze(wrapped(module), TEXTS[:1], tmp_path, sample=0).cautions)
    ids = torch.arange(3, 10)[None]
    plain, padded = (
        module(each).softmax(1) for each in (ids, torch.nn.functional.pad(ids, (0, 5)))
    )
    assert f"to 12 tokens moves a probability by {(plain - padded).abs().max():.2g}" in cautions


def test_a_text_too_short_for_the_module_is_recorded_with_its_cause(tmp_path):
    run = interp.analyze(wrapped(built(habits.NeedsTwoWords)), ["w1", *TEXTS], tmp_path)
    assert run.examples["failure"].dropna().tolist() == [
        "The module cannot read a text of fewer than 2 tokens."
    ]


@pytest.mark.parametrize(
    "kind",
    [
        habits.MarkersMasked,
        habits.NormedHead,
        habits.Document,
        habits.LoopsOverSentences,
        habits.TokenToToken,
    ],
)
def test_a_text_of_one_word(kind, tmp_path):
    assert (
        interp.analyze(wrapped(built(kind)), ["w1", "w2 w3"], tmp_path)
        .examples["failure"]
        .isna()
        .all()
    )


def test_flat_attention_is_called_uniform(tmp_path):
    run = interp.analyze(wrapped(built(habits.FlatAttention)), [*TEXTS, "w4 w5 w6"], tmp_path)
    assert "uniform" in run.verdict["headline"]


def test_two_tables_are_one_embedding():
    class TwoTables(habits.Plain):
        def more(self):
            self.second = torch.nn.Embedding(len(WORDS), 5, padding_idx=0)

        def states(self, ids):
            return self.rnn(self.table(ids) + self.second(ids))[0]

    module, summed = built(TwoTables), built(habits.Plain)
    summed.load_state_dict(module.state_dict(), strict=False)
    summed.table.weight.data += module.second.weight.data
    ours, expected = (
        interp.explain(wrapped(each), TEXTS).to_frame()["ig"] for each in (module, summed)
    )
    np.testing.assert_allclose(ours, expected, atol=1e-4)


class ClampsItsVectors(habits.Plain):
    def states(self, ids):
        return self.rnn(self.table(ids).clamp(-1e3, 1e3))[0]


class ZeroesItsVectors(habits.Plain):
    def states(self, ids):
        return self.rnn(self.table(ids).mul_((ids != 5)[..., None]))[0]


@pytest.mark.parametrize(
    "kind,is_by_word",
    [
        (habits.NormedHead, True),
        (habits.TakesABatchObject, True),
        (habits.KeepsTheEmbeddings, True),
        (habits.ConvolutionFirst, False),
        (ClampsItsVectors, False),
        (ZeroesItsVectors, False),
    ],
)
def test_words_are_projected_once_only_where_they_reach_the_rnn_unchanged(
    kind, is_by_word, monkeypatch
):
    from interp.engine.fused.projections import Projections

    calls, honest = [], Projections.inputs
    monkeypatch.setattr(Projections, "inputs", lambda *given: calls.append(1) or honest(*given))
    interp.explain(wrapped(built(kind), lift=False), TEXTS, engine="fused")
    assert bool(calls) == is_by_word


class TestMultiLabel:
    @pytest.fixture
    def module(self):
        module = built(habits.Plain)
        module.head.bias.data[:] = torch.tensor([9.0, 8, -9])
        return module

    def test_each_label_has_its_own_probability(self, module, tmp_path):
        interp.save(wrapped(module, task="multi-label", classes="a b c".split()), tmp_path / "m")
        (ours,) = interp.explain(interp.load(tmp_path / "m"), TEXTS[0])
        expected = run_own_way(module, np.arange(3, 10))[0].sigmoid().detach()
        np.testing.assert_allclose(ours.probabilities, expected, atol=1e-6)
        assert set(ours.predictions) == {0, 1} and ours.sides[1].startswith("opposes")

    def test_a_clean_text_has_no_label(self, module):
        module.head.bias.data[:] = -9
        (ours,) = interp.explain(wrapped(module, task="multi-label"), TEXTS[0])
        assert ours.prediction is None and "Predicted <bdi>no label" in ours._repr_html_()

    def test_the_explained_label_chooses_the_attention(self):
        module = built(habits.AttentionPerLabel)
        run_own_way(module, np.arange(3, 10))
        for label, expected in enumerate(module.seen[0][0].T.detach()):
            (ours,) = interp.explain(wrapped(module), TEXTS[0], target_class=label)
            np.testing.assert_allclose(ours.scores["attention"], expected, atol=1e-6)

    def test_lists_of_labels_settle_the_task(self, module, tmp_path):
        data = list(zip(TEXTS, [["a", "b"], ["a"], [], ["b", "a"]], strict=True))
        run = interp.analyze(wrapped(module, classes="a b c".split()), data, tmp_path)
        assert (
            run.summary["model"]["task"] == "multi-label" and run.summary["accuracy"]["mean"] == 0.5
        )
        assert [row["precision"]["mean"] for row in run.summary["labels"]] == [0.75, 0.5, None]
        assert "Each label has its own probability" in interp.write_report(run).page.read_text()
        with pytest.raises(interp.InterpError, match="several labels"):
            interp.analyze(wrapped(module, task="single-label"), data, tmp_path / "other")


@pytest.mark.parametrize("kind", [habits.SpareTable, habits.ReadsVectors, habits.StoredBatch])
def test_what_a_spec_describes_can_be_saved(kind, tmp_path):
    module = built(kind)
    interp.save(wrapped(module), tmp_path / "m")
    (ours,) = interp.explain(interp.load(tmp_path / "m"), TEXTS[0])
    np.testing.assert_allclose(
        ours.logits, run_own_way(module, np.arange(3, 10))[0].detach(), atol=1e-5
    )


def test_a_tokenizer_of_the_users_own_is_asked_for_again(tmp_path):
    def by_dashes(text):
        return text.split("-")

    interp.save(interp.wrap(built(habits.Plain), vocab=WORDS, tokenizer=by_dashes), tmp_path / "m")
    assert "by_dashes" in interp.describe(tmp_path / "m")["Tokenizer"]
    for given, message in ((None, "'by_dashes'.*`tokenizer=`"), (str.split, "not the tokenizer")):
        with pytest.raises(interp.InterpError, match=message):
            interp.load(tmp_path / "m", tokenizer=given)
    assert encode(interp.load(tmp_path / "m", tokenizer=by_dashes), "w1-w2").tokens == ["w1", "w2"]


def test_the_report_of_a_hierarchical_model_that_cuts_its_texts(tmp_path):
    model = habits.wrapped(habits.built(habits.Document), pad_to=(2, 3))
    run = interp.analyze(model, ["w1 w2 w3 w4 w5 w6 w7 w8", "w9 w3"], tmp_path, sample=0)
    assert run.examples["truncated"].tolist() == [2, 0]
    assert run.tokens["sentence"].tolist() == [0, 0, 0, 1, 1, 1, 0, 0]
    assert (
        "1 text cut to the model's numbers of sentences"
        in interp.write_report(run).page.read_text()
    )
