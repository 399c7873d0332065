"""Tokenizers, examples and settings as people hand them to `wrap`."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import interp
from tests import habits
from tests.habits import BATCH, RAGGED, built, run_own_way, wrapped
from tests.helpers import TEXTS, WORDS

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "##s", *WORDS[5:]]


def assert_reads(model, module, text, ids, own=slice(None)):
    (ours,) = interp.explain(model, text, "attention")
    logits, attention = (each.detach() for each in run_own_way(module, ids))
    np.testing.assert_allclose(ours.logits, logits, atol=1e-5)
    np.testing.assert_allclose(ours.scores["attention"], attention[own], atol=1e-5)
    return ours


class TestTokenizers:
    @pytest.fixture
    def pieces(self):
        from transformers import BertTokenizer

        return BertTokenizer({token: at for at, token in enumerate(PIECES)}, mask_token=None)

    @pytest.mark.parametrize("is_bare", [False, True], ids=["transformers", "tokenizers"])
    def test_one_of_hugging_face_gives_its_own_ids(self, pieces, is_bare, tmp_path):
        ids, pieces = (
            pieces("w5s strange w9")["input_ids"],
            pieces.backend_tokenizer if is_bare else pieces,
        )
        module, text = built(habits.Plain), "w5s strange w9"
        model = interp.wrap(module, tokenizer=pieces, pad_to=0)
        ours = assert_reads(model, module, text, ids, slice(1, -1))
        assert ours.tokens == ["w5", "##s", "[UNK]", "w9"]
        interp.save(model, tmp_path / "m")
        assert_reads(
            interp.load(tmp_path / "m", tokenizer=pieces),
            module,
            text,
            ids,
            slice(1, -1),
        )
        with pytest.raises(interp.InterpError, match="another vocabulary"):
            interp.wrap(module, vocab=WORDS, tokenizer=pieces)

    def test_an_example_without_its_markers_drops_them(self, pieces):
        module = built(habits.Plain)
        model = interp.wrap(module, tokenizer=pieces, example=BATCH + 2, pad_to=0)
        assert_reads(model, module, "w5 w9", [7, 11])

    def test_its_batch_serves_as_the_example(self, pieces):
        class TakesTheBatch(habits.MarkersMasked):
            def forward(self, input_ids, token_type_ids, attention_mask):
                return super().forward(input_ids) + token_type_ids.sum() + attention_mask.sum()

        module, batch = (
            built(TakesTheBatch),
            pieces(["w5 w6 w7", "w8"], padding=True, return_tensors="pt"),
        )
        (ours,) = interp.explain(
            interp.wrap(module, tokenizer=pieces, example=batch, pad_to=0), "w5 w9"
        )
        expected = module(**pieces(["w5 w9"], return_tensors="pt"))[0].detach()
        np.testing.assert_allclose(ours.logits, expected, atol=1e-5)

    def test_markers_are_learnt_from_the_example_and_ordinary_words_are_not(self):
        module = built(habits.Plain)
        options = {"vocab": PIECES, "tokenizer": str.split, "pad_to": 0}
        marked = interp.wrap(module, example=torch.tensor([[2, 7, 8, 3], [2, 9, 3, 0]]), **options)
        assert_reads(marked, module, "w5 w9", [2, 7, 11, 3], slice(1, -1))
        plain = interp.wrap(module, example=torch.tensor([[6, 7, 9]] * 4), **options)
        assert_reads(plain, module, "w5 w9", [7, 11])

    @pytest.mark.parametrize(
        "tokenizer,cause",
        [
            (str.lower, "one string"),
            (lambda text: {"input_ids": [1]}, "a mapping"),
            (5, "failed"),
        ],
    )
    def test_a_function_that_gives_no_tokens(self, tokenizer, cause):
        with pytest.raises(interp.InterpError, match=f"The tokenizer.*{cause}"):
            interp.wrap(built(habits.Plain), vocab=WORDS, tokenizer=tokenizer)


class TestPadding:
    @pytest.fixture(scope="class")
    def trained(self):
        """On texts padded to 20 tokens. It tells their classes by a word near the start."""
        torch.manual_seed(0)
        module = habits.Plain()
        lengths, labels = torch.randint(4, 12, (300, 1)), torch.randint(3, (300,))
        ids = torch.randint(5, 30, (300, 20)) * (torch.arange(20) < lengths)
        ids[:, 2] = 2 + labels
        optimiser = torch.optim.Adam(module.parameters(), 0.03)
        for _ in range(120):
            optimiser.zero_grad()
            unpadded = module(ids[:, :4])  # There it is wrong, as such a model may be.
            loss = nn.functional.cross_entropy(module(ids), labels)
            (loss + 0.2 * nn.functional.cross_entropy(unpadded, labels * 0)).backward()
            optimiser.step()
        module.seen = []
        texts = [" ".join(WORDS[at] for at in row if at) for row in ids]
        return module.eval(), ids, list(zip(texts, labels.tolist(), strict=True))

    def test_where_it_changes_predictions_it_is_asked_for(self, trained, tmp_path):
        module, ids, data = trained
        for job in (interp.explain, interp.analyze, interp.repair):
            given = [text for text, _ in data]
            with pytest.raises(
                interp.InterpError, match=r"predictions\..*`pad_to=`.*`example=`.*`pad_to=0`"
            ):
                job(wrapped(module), given, *[tmp_path / "run"] * (job is interp.analyze))
        for number, options in enumerate([{"example": ids[:8]}, {"pad_to": 20}]):
            run = interp.analyze(wrapped(module, **options), data, tmp_path / str(number), sample=0)
            assert run.summary["accuracy"]["mean"] == 1 and not run.summary["model"]["notes"]
        assert not interp.explain(wrapped(module, pad_to=0), data[0][0])[0].notes

    def test_a_checkpoint_asks_as_its_module_does(self, trained, tmp_path):
        module, _, data = trained
        interp.save(wrapped(module), tmp_path / "m")
        questions = []
        for model in (wrapped(module), interp.load(tmp_path / "m")):
            with pytest.raises(interp.InterpError, match="predictions") as asked:
                interp.explain(model, [text for text, _ in data])
            questions.append(str(asked.value))
        assert questions[1] == f"{questions[0]} Make the checkpoint again with that option."

    def test_an_example_that_is_padded_to_its_longest_text_cuts_none(self):
        model = wrapped(built(habits.Plain), example=RAGGED)
        assert interp.explain(model, "w1 w2 w3 w4 w5")[0].truncated == 0
        with pytest.raises(interp.InterpError, match=r"would be cut.*`pad_to=5`.*`pad_to=0`"):
            interp.explain(model, TEXTS[0])

    @pytest.mark.parametrize("shown_by", ["embedding", "example"])
    def test_a_token_with_an_unusual_name_is_found(self, shown_by):
        module, example = built(habits.Plain), nn.functional.pad(RAGGED, (0, 2))
        module.table.padding_idx = 0 if shown_by == "embedding" else None
        model = interp.wrap(
            module, vocab=["nothing", *WORDS[1:]], tokenizer=str.split, example=example
        )
        assert_reads(model, module, "w6 w7 w8", example[1], slice(3))


class TestExamples:
    def test_a_packed_sequence(self):
        class TakesPacked(habits.Plain):
            def forward(self, packed):
                states = self.rnn(packed._replace(data=self.table(packed.data)))[0]
                return self.head(self.pool(pad_packed_sequence(states, True)[0]))

            def own_way(self, ids):
                return habits.Plain.forward(self, ids[None])[0], self.seen[0].flatten()

        module, example = built(TakesPacked), pack_padded_sequence(RAGGED, [5, 3, 2], True)
        assert_reads(wrapped(module, example=example, pad_to=0), module, TEXTS[0], np.arange(3, 10))

    @pytest.mark.parametrize(
        "example", [(BATCH, torch.full((3,), 5)), (RAGGED, torch.tensor([5, 3, 2])), (BATCH, 5)]
    )
    def test_an_argument_that_happens_to_equal_the_length(self, example):
        class TakesStars(habits.Plain):
            def forward(self, ids, stars):
                return super().forward(ids) * torch.as_tensor(stars).reshape(-1, 1)

        with pytest.raises(interp.InterpError, match=r"does not use 'stars' as.*`inputs=`"):
            wrapped(built(TakesStars), example=example)

    @pytest.mark.parametrize("others", [["w3"], []], ids=["among words", "alone"])
    def test_a_number_in_a_column_of_words_is_a_word(self, others):
        module, words = built(habits.SecondText), [*WORDS[:-1], "7"]
        model = interp.wrap(module, vocab=words, tokenizer=str.split, pad_to=0, **module.options)
        ours = interp.explain(model, [{"text": "w1 w2", "about": each} for each in ["7", *others]])
        expected = module((torch.tensor([[3, 4]]), torch.tensor([[29]])))[0].detach()
        np.testing.assert_allclose(ours[0].logits, expected, atol=1e-5)

    def test_a_mask_that_marks_the_padding_and_only_zeroes_vectors(self):
        class ZeroesPadding(habits.Plain):
            def forward(self, ids, mask):
                return self.head(self.pool(self.rnn(self.table(ids) * ~mask[..., None])[0]))

            def own_way(self, ids):
                return habits.Plain.forward(self, ids[None])[0], self.seen[0].flatten()

        module = built(ZeroesPadding)
        assert_reads(wrapped(module, pad_to=0), module, TEXTS[0], np.arange(3, 10))


class TestOutputs:
    @pytest.mark.parametrize("labels", [[3.5, 1.0, 0.0, 4.25], [3, 5, 4, 1]])
    def test_real_labels_ask_for_the_task(self, labels, tmp_path):
        module = built(habits.Plain)
        module.head = nn.Linear(habits.WIDTH, 1)
        data = list(zip(TEXTS, labels, strict=True))
        for job in (interp.analyze, interp.repair):
            with pytest.raises(interp.InterpError, match=r"real numbers, such as 3.*`task="):
                job(wrapped(module), data, tmp_path / "out")

    def test_every_result_says_how_they_were_read(self, tmp_path):
        module = built(habits.Plain)
        module.head = nn.Linear(habits.WIDTH, 1)
        model = wrapped(module, classes=["ham", "spam"], pad_to=0)
        said = "one logit, whose sigmoid is the probability of spam"
        results, run = (
            interp.explain(model, TEXTS),
            interp.analyze(model, TEXTS, tmp_path, sample=0),
        )
        assert results[0].to_dict()["outputs"] == run.summary["model"]["outputs"] == said
        assert said in results.to_html() and said in interp.write_report(run).page.read_text()

    def test_averaged_probabilities_are_not_taken_for_logits(self):
        class Averages(habits.Plain):
            def forward(self, ids):
                logits = super().forward(ids)
                return (logits[:, :1].sigmoid() + logits[:, 1:2].sigmoid()) / 2

        module = built(Averages)
        (ours,) = interp.explain(wrapped(module, pad_to=0), TEXTS[0])
        assert ours.probabilities[1] == pytest.approx(
            module(torch.arange(3, 10)[None]).item(), abs=1e-6
        )


def test_notes_are_shown_with_the_result():
    model = wrapped(built(habits.Competition))
    with pytest.warns(UserWarning, match="several attentions"):
        results = interp.explain(model, TEXTS)
    assert results.to_html().count("several attentions") == 1


def test_none_in_place_of_a_vocabulary_or_of_progress(model, tmp_path):
    with pytest.raises(interp.InterpError, match=r"vocabulary is missing.*`vocab=`"):
        interp.wrap(built(habits.Plain), vocab=None, tokenizer=str.split)
    assert len(interp.analyze(model, TEXTS, tmp_path, progress=None, sample=0).examples) == 4


def test_without_numbas_compiler():
    code = (
        "import interp\n"
        "model = interp.load('toy-bilstm')\n"
        "print(*interp.explain(model, 'i love you')[0].scores['ig'])\n"
        "interp.explain(model, 'i love you', engine='fused')"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    expected = interp.explain(interp.load("toy-bilstm"), "i love you")[0].scores["ig"]
    np.testing.assert_allclose(np.array(done.stdout.split(), float), expected, atol=0.02)
    assert "InterpError: The fused engine is compiled by Numba" in done.stderr
