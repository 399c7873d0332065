import json

import numpy as np
import pytest
import torch

import interp
from tests import habits, wild
from tests.helpers import TEXTS, WORDS, distance, encode, plain_model, random_choices
from tests.plain import captum_scores


def built(kind):
    torch.manual_seed(0)
    return kind()


def wrapped(module, **options):
    return interp.wrap(module, vocab=WORDS, tokenizer=str.split, **options)


def assert_matches(model, module, pad_to=0):
    for text, ours in zip(
        TEXTS, interp.explain(model, TEXTS, steps=9, baseline="pad"), strict=True
    ):
        logits, attention, scores = wild.reference(
            module.eval(), encode(model, text).example.values, pad_to
        )
        np.testing.assert_allclose(ours.logits[-len(logits) :], logits, atol=1e-5)
        np.testing.assert_allclose(ours.scores["attention"], attention, atol=1e-5)
        assert distance(ours.scores["ig"], scores) < 1e-4


@pytest.mark.parametrize("lift", [True, False])
@pytest.mark.parametrize("kind", wild.LIFTED + wild.NOT_LIFTED)
def test_awkward_modules_match_their_truth(kind, lift):
    module = built(kind)
    model = wrapped(module, lift=lift)
    assert (model.classifier is not None) == (lift and kind in wild.LIFTED)
    assert any("mixes the texts" in note for note in model.notes) == (kind is wild.Tutorial)
    assert_matches(model, module)


@pytest.mark.parametrize("kind", wild.REFUSED)
def test_what_cannot_be_explained_is_refused_with_the_cause(kind):
    with pytest.raises(interp.InterpError, match=wild.REFUSED[kind]):
        wrapped(built(kind))


@pytest.mark.parametrize("seed", range(20))
def test_every_spec_is_lifted(seed):
    choices = random_choices(seed) | {"hidden_size": 6, "embedding_size": 4}
    plain = plain_model(seed, **choices)
    model = wrapped(plain, pad_to=choices["pad_to"], pad_side=choices["pad_side"])
    assert model.classifier
    expected = captum_scores(plain, encode(model, TEXTS[0]).example.values, 5)[2]
    assert distance(interp.explain(model, TEXTS[0], steps=5)[0].scores["ig"], expected) < 1e-4


def test_a_detached_score_is_followed_all_the_same():
    module = built(wild.DetachesAttention)
    assert_matches(wrapped(module, lift=False), module)


def test_annotations_that_only_a_type_checker_can_resolve():
    class Annotated(habits.Plain):
        def forward(self, ids: LongTensor) -> Logits:  # noqa: F821
            return super().forward(ids)

    for options in ({}, {"example": torch.tensor([[3, 4, 5], [6, 7, 8]])}):
        model = interp.wrap(Annotated(), vocab=WORDS, tokenizer=str.split, **options)
        assert len(interp.explain(model, "w1 w2")[0].scores["ig"]) == 2


def test_overrides():
    module = built(wild.NeedsFeatures)
    call = lambda module, ids, lengths, mask: (module(ids, 1.0), module.truth(ids)[1])  # noqa: E731
    assert_matches(
        wrapped(
            module,
            call=call,
            logits="output[0]",
            attention=lambda output: output[1],
            embedding="embedding",
            lift=False,
        ),
        module,
    )
    module = built(wild.TwoAttentions)
    (ours,) = interp.explain(wrapped(module, attention="softmax#0"), TEXTS[0], "attention")
    np.testing.assert_allclose(
        ours.scores["attention"], wild.reference(module.eval(), np.arange(3, 10))[1], atol=1e-6
    )


def test_the_module_is_left_as_it_was():
    module = built(wild.ReturnsEverything)
    module.out.register_forward_hook(lambda *arguments: None)
    module(torch.tensor([[2, 3]]), None)["logits"].sum().backward()
    module.embedding.requires_grad_(False)

    def state():
        tensors = [(p.tolist(), p.grad.tolist(), p.requires_grad) for p in module.parameters()]
        return (
            tensors,
            [
                (part.training, len(part._forward_hooks), len(part._forward_pre_hooks))
                for part in module.modules()
            ],
            torch.get_rng_state().tolist(),
        )

    before = state()
    for lift in (True, False):
        interp.explain(wrapped(module, lift=lift), TEXTS)
    assert state() == before


def test_a_lifted_module_can_be_saved_and_another_cannot(tmp_path):
    module = built(wild.TimeMajor)
    interp.save(wrapped(module), tmp_path / "m")
    assert_matches(interp.load(tmp_path / "m"), module)
    with pytest.raises(interp.InterpError, match="No spec reproduces"):
        interp.save(wrapped(built(wild.CustomCell)), tmp_path / "other")


def test_other_methods_agree_with_the_lifted_model():
    methods = ["grad-x-input", "grad-fixed-attention", "loo"]
    lifted, own = (
        interp.explain(wrapped(built(wild.SortsAndPacks), lift=lift), TEXTS, methods)
        for lift in (True, False)
    )
    np.testing.assert_allclose(own.to_frame()[methods], lifted.to_frame()[methods], atol=1e-5)


def test_tests_that_a_module_cannot_support_are_listed(tmp_path):
    class ShowsOtherWeights(wild.CutsLongTexts):
        def forward(self, ids):
            states = self.states(ids[:, :400])
            return self.out(states.mean(1)), self.score(states).softmax(1).detach().numpy()

    model = wrapped(built(ShowsOtherWeights))
    run = interp.analyze(model, [*TEXTS, "w1 " * 500], tmp_path)
    assert "attention_tests" in run.summary["not_run"] and run.summary["faithfulness"]
    page = run.page.read_text()
    assert "Not run. The module returns" in page and "Shuffling" not in page
    assert run.examples["failure"].isna().all()
    assert (run.tokens.query("example == 4")["attention"] > 0).tolist() == [True] * 400 + [
        False
    ] * 100
    with pytest.raises(interp.InterpError, match="attention-x-value cannot run here"):
        interp.explain(model, TEXTS, "attention-x-value")


def test_the_command_line_takes_a_class_from_a_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tests.wild import CustomCell\n"
        "def build(size):\n    assert size == 3\n    return CustomCell()\n"
        "def split(text):\n    return text.split('-')\n"
    )
    (tmp_path / "vocab.json").write_text(json.dumps(WORDS))
    module = built(wild.CustomCell).eval()
    torch.save(module.state_dict(), "w.pt")
    common = (
        "w.pt",
        "w1-w2",
        "--vocab",
        "vocab.json",
        "--tokenizer",
        "mine.py:split",
        "--json",
        "--steps",
        9,
        "--baseline",
        "pad",
    )
    (ours,) = json.loads(
        cli("explain", *common, "--module", "mine.py:build", "--arg", "size=3").out
    )
    assert distance(ours["scores"]["ig"], wild.reference(module, np.array([3, 4]))[2]) < 1e-4
    assert "--arg" in cli("explain", *common, "--module", "mine.py:build").err
    assert "'build', 'split'" in cli("explain", *common, "--module", "mine.py:Net").err


class TestWhatUsersOfOtherToolsReport:
    def test_a_module_in_training_mode_is_explained_in_eval_mode(self):
        module = built(wild.TextRnnAtt)
        for lift in (True, False):
            model = wrapped(module.train(), lift=lift)
            assert not any(
                part.training for part in model.wrapped.modules() if part is not model.wrapped
            )
            assert_matches(model, module)

    def test_packed_sequences_in_any_order(self):
        model = wrapped(built(wild.SortsAndPacks), lift=False)
        for ours, again in zip(
            interp.explain(model, TEXTS), interp.explain(model, TEXTS[::-1])[::-1], strict=True
        ):
            np.testing.assert_allclose(ours.scores["ig"], again.scores["ig"], atol=1e-6)
            assert abs(ours.convergence.residual) < 0.01

    def test_time_first_equals_batch_first(self):
        first, second = (
            interp.explain(wrapped(built(kind), lift=False), TEXTS)
            for kind in (wild.Base, wild.TimeMajor)
        )
        np.testing.assert_allclose(first.to_frame()["ig"], second.to_frame()["ig"], atol=1e-6)

    def test_work_is_chunked_without_being_asked(self):
        module, rows = built(wild.Base), []
        module.rnn.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
        model = wrapped(module, lift=False)
        interp.explain(model, "w1 w2 " * 500, steps=600, device="cpu")
        assert 24 < max(rows) < 300

    def test_a_text_that_does_not_converge_is_named(self, model, tmp_path):
        run = interp.analyze(model, TEXTS[:1], tmp_path, tolerance=1e-9, max_nodes=8, sample=0)
        assert run.examples[["ig_nodes", "ig_converged"]].values.tolist() == [[8, False]]
        assert (
            "did not converge on 1 text" in run.page.read_text()
            and 'href="#text=0"' in run.page.read_text()
        )

    def test_the_baseline_is_the_real_padding_id(self, plain, tmp_path):
        model = interp.wrap(
            plain.__class__(plain.spec),
            vocab=["pad", *WORDS[1:-1], "<PAD>"],
            tokenizer=str.split,
            call=lambda m, ids, *_: m.from_embeddings(m.words(ids)),
        )
        assert interp.explain(model, "<PAD> <PAD>")[0].scores["ig"].tolist() == [0, 0]
        assert (
            "the embedding of &lt;PAD&gt; (id 29)"
            in interp.analyze(model, ["pad w1"], tmp_path, sample=0).page.read_text()
        )

    def test_the_class_of_a_single_logit_is_named(self):
        model = wrapped(built(wild.SigmoidAndSqueeze), classes=["ham", "spam"])
        ham, spam = (
            interp.explain(model, TEXTS[0], target="logit", target_class=name)
            for name in model.classes
        )
        np.testing.assert_allclose(ham[0].scores["ig"], -spam[0].scores["ig"], atol=1e-6)
        assert ham.to_html().index("supports ham") < ham.to_html().index("supports spam")

    def test_files_are_exported_and_unknown_tokens_survive(self, cli, checkpoint, tmp_path):
        assert (
            cli("explain", checkpoint, "w1 <unk>", "--html", "a.html", "--png", "a.png").code == 0
        )
        assert "&lt;unk&gt;" in (tmp_path / "a.html").read_text()
        assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")

    def test_scores_do_not_depend_on_the_batch(self):
        model = wrapped(built(wild.Tutorial), lift=False)
        together, alone = (
            interp.explain(model, ["w1 w2 w3", "w4 w5 w6"])[1],
            interp.explain(model, "w4 w5 w6")[0],
        )
        np.testing.assert_array_equal(together.scores["ig"], alone.scores["ig"])

    @pytest.mark.parametrize("lift", [True, False])
    def test_attention_on_padding_is_reproduced_and_reported(self, lift, tmp_path, no_report):
        module = built(wild.Base)
        assert any("pad_to" in note for note in wrapped(module).notes)
        model = wrapped(module, pad_to=12, lift=lift)
        assert_matches(model, module, pad_to=12)
        share = 1 - wild.reference(module, encode(model, TEXTS[3]).example.values, 12)[1].sum()
        assert interp.analyze(model, TEXTS[3:], tmp_path).summary["trust"][
            "padding_attention"
        ] == pytest.approx(share, abs=1e-5)
