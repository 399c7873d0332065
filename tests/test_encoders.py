"""A transformer or letters before the RNN, against the module itself and Captum."""

import numpy as np
import pytest
import torch
from captum.attr import LayerIntegratedGradients
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import interp
from tests.contracts import check_model
from tests.helpers import WORDS, distance
from tests.signal_models import Sensor, built, log_odds

transformers = pytest.importorskip("transformers")
PIECES = (
    "[PAD] [UNK] [CLS] [SEP] [MASK] a the film good bad un dull ##ly ##s ##able ! , cafe".split()
)
TEXT = "The undull Films,  badly zzz Café!"
TEXT_WORDS = ["the", "undull", "films", ",", "badly", "zzz", "café", "!"]
PIECES.append("##dull")


def tokenizer(**options):
    return transformers.BertTokenizer({piece: at for at, piece in enumerate(PIECES)}, **options)


def encoder(kind="Bert", spare=0):
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"hidden_dim" if kind == "DistilBert" else "intermediate_size": 16}
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(PIECES) + spare, max_position_embeddings=40, pad_token_id=0, **sizes
    )
    config.initializer_range = 0.2
    return getattr(transformers, f"{kind}Model")(config)


class AfterBert(Sensor):
    def __init__(self, kind="Bert"):
        super().__init__(8, 2)
        self.bert = encoder(kind).requires_grad_(False)

    def states(self, input_ids, attention_mask):
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    def forward(self, input_ids, attention_mask):
        with torch.set_grad_enabled(getattr(self, "has_gradients", False)):
            states = self.states(input_ids, attention_mask)
        return super().forward(states)


class MixesLayers(AfterBert):
    def forward(self, input_ids, token_type_ids, attention_mask):
        layers = self.bert(input_ids, attention_mask, token_type_ids, output_hidden_states=True)
        states = self.rnn(torch.stack(layers.hidden_states).mean(0))[0]
        return self.out(self.pooled(states, attention_mask == 0)) + layers.pooler_output[:, :2]


class TakesTheBatch(AfterBert):
    def forward(self, batch):
        return Sensor.forward(self, self.bert(**batch)[0])


class Convolves(AfterBert):
    def forward(self, input_ids, attention_mask):
        states = self.states(input_ids, attention_mask)
        return Sensor.forward(self, nn.functional.avg_pool1d(states.mT, 2).mT)


def test_a_whole_batch_as_the_argument_and_pooling_after_the_encoder():
    batch, text = tokenizer()("a undull film !", return_tensors="pt"), "a undull film !"
    module = built(TakesTheBatch)
    (result,) = interp.explain(interp.wrap(module, tokenizer=tokenizer(), pad_to=0), text)
    np.testing.assert_allclose(result.logits, module(batch).detach()[0], atol=1e-5)
    module = built(Convolves)
    (result,) = interp.explain(interp.wrap(module, tokenizer=tokenizer(), pad_to=0), text)
    module(batch["input_ids"], batch["attention_mask"])
    first, second, third = module.weights[0].tolist()  # [CLS] a | un ##dull | film !
    expected = [first / 2, second, third / 2, third / 2]
    np.testing.assert_allclose(result.scores["attention"], expected, atol=1e-5)


def by_word(values, words):
    return np.bincount(words[1:-1], np.asarray(values)[1:-1])


@pytest.mark.parametrize(
    "kind,name",
    [(AfterBert, "Bert"), (AfterBert, "DistilBert"), (AfterBert, "Roberta"), (MixesLayers, "Bert")],
)
def test_words_get_the_sums_over_their_pieces(kind, name):
    module, pieces = built(kind, name), tokenizer()
    model = interp.wrap(module, tokenizer=pieces, pad_to=0)
    (result,) = interp.explain(model, TEXT, ["attention", "ig", "loo"], baseline="zero")
    assert result.tokens == TEXT_WORDS and result.unknown.tolist() == [
        w == "zzz" for w in TEXT_WORDS
    ]
    assert [TEXT[start:end].lower() for start, end in result.spans] == TEXT_WORDS

    def logits(text):
        batch = pieces(text, return_tensors="pt", return_token_type_ids=kind is MixesLayers)
        return module(**batch)[0], batch

    own, batch = logits(TEXT)
    np.testing.assert_allclose(result.logits, own.detach(), atol=1e-5)
    attention = by_word(module.weights.detach()[0], batch.word_ids())
    np.testing.assert_allclose(result.scores["attention"], attention, atol=1e-5)
    without = logits(TEXT.replace("undull", ""))[0]
    fall = log_odds(own, result.explained) - log_odds(without, result.explained)
    assert result.scores["loo"][1] == pytest.approx(fall.item(), abs=1e-5)

    module.has_gradients, (ids, *others) = True, batch.values()
    sign, blank = 2 * result.explained - 1, ids.clone()
    blank[0, 1:-1] = 4  # Its vector is made zero. Positions count as they do for the text.
    module.bert.get_input_embeddings().weight.data[4] = 0
    expected = LayerIntegratedGradients(
        lambda *inputs: sign * module(*inputs).diff()[:, 0], module.bert.get_input_embeddings()
    ).attribute(ids, blank, additional_forward_args=tuple(others), n_steps=400)
    assert (
        distance(result.scores["ig"], by_word(expected[0].sum(1).detach(), batch.word_ids())) < 0.01
    )


@pytest.mark.parametrize(
    "options,kept",
    [
        ({"model_max_length": 7}, ["the", "undull", "films"]),
        ({"model_max_length": 6, "truncation_side": "left"}, ["badly", "zzz", "café", "!"]),
    ],
)
def test_a_text_is_cut_as_its_tokenizer_cuts_it(options, kept):
    module, pieces = built(AfterBert), tokenizer(**options)
    (result,) = interp.explain(interp.wrap(module, tokenizer=pieces, pad_to=0), TEXT)
    batch = pieces(TEXT, truncation=True, return_tensors="pt", return_token_type_ids=False)
    np.testing.assert_allclose(result.logits, module(**batch).detach()[0], atol=1e-5)
    assert (result.tokens, result.truncated) == (kept, len(TEXT_WORDS) - len(kept))


@pytest.mark.parametrize("name,room", [("Bert", 38), ("Roberta", 37)])
def test_and_to_what_the_encoder_can_read(name, room):
    model = interp.wrap(built(AfterBert, name), tokenizer=tokenizer(), pad_to=0)
    assert len(interp.explain(model, "good " * 60, "attention")[0].tokens) == room


def test_the_words_of_a_tokenizer_of_bytes():
    from interp.data.hugging_face import HuggingFaceTokenizer

    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *"ĠĊAabc!", "Ġa", "bc"]
    merges = [("Ġ", "a"), ("b", "c")]
    own = transformers.RobertaTokenizer({each: at for at, each in enumerate(tokens)}, merges)
    pieces, words, word_of = HuggingFaceTokenizer(own).words("Abc  abc!\nb ")
    assert pieces == own.tokenize("Abc  abc!\nb ") and words == ["Abc", "abc", "!", "b"]
    assert word_of.tolist() == [0, 0, 1, 1, 1, 2, 3, 3, 3]


def reviews(count):
    random, words = np.random.default_rng(0), ["a", "the", "films", "good", "badly", "undull", "!"]
    return [" ".join(random.choice(words, random.integers(4, 8))) for _ in range(count)]


def test_the_attention_tests_and_a_repair_seldom_run_the_encoder(
    tmp_path, no_report, whole_searches
):
    module, rows = built(AfterBert), []
    module.bert.requires_grad_(True)
    module.bert.encoder.register_forward_pre_hook(lambda _, given: rows.append(len(given[0])))
    model = interp.wrap(module, tokenizer=tokenizer(), pad_to=0)
    check_model(model, interp.Data(reviews(3)))
    rows.clear()
    run = interp.analyze(model, reviews(2), tmp_path, methods="ig", steps=2)
    assert (
        run.examples["adversarial_jsd"].notna().all() and len(rows) < 100
    )  # Of 120 steps or more.

    from interp.engine.choosing import make_backend
    from interp.engine.options import Options
    from interp.repairing.tuning import Tuner
    from tests.helpers import encode

    examples = [encode(model, "the good films a").example, encode(model, "a badly ! the").example]
    tuner = Tuner(make_backend(model, Options(device="cpu")), examples, 0)
    rows.clear()
    assert len(list(tuner.round(20, 0.1, 0.01))) == 20
    assert sum(rows) < 20 * 32 / 2  # Each of its examples would otherwise go through four times.
    before, after = model.state_dict(), tuner.snapshot().state_dict()
    changed = {name.split(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"rnn", "score", "out"}


def test_the_command_takes_a_tokenizers_folder(cli, tmp_path):
    module = built(AfterBert)
    tokenizer().save_pretrained("pieces"), torch.save(module.state_dict(), "net.pt")
    (tmp_path / "net.py").write_text("from tests.test_encoders import AfterBert")
    command = "explain", "net.pt", TEXT, "--module", "net.py:AfterBert", "--json", "--tokenizer"
    assert '"undull"' in cli(*command, "pieces").out
    (tmp_path / "empty").mkdir()
    assert "Could not load the tokenizer 'empty'" in cli(*command, "empty").err


ALPHABET = ["<pad>", "<unk>", *"w0123456789xy"]


def spell(word):
    return [ALPHABET.index(each) if each in ALPHABET else 1 for each in word]


def letters_of(*words):
    return torch.tensor([[(spell(word) + [0] * 5)[:5] for word in words]])


class WithLetters(Sensor):
    def __init__(self):
        super().__init__(9, 2)
        self.table = nn.Embedding(len(WORDS), 5, padding_idx=0)
        self.letters, self.speller = (
            nn.Embedding(len(ALPHABET), 4, 0),
            nn.GRU(4, 4, batch_first=True),
        )

    def forward(self, ids, letter_ids):
        return super().forward(torch.cat([self.table(ids), self.letters(letter_ids).amax(2)], 2))


class ReadsLetters(WithLetters):
    def forward(self, words, chars, char_lengths):
        vectors = self.letters(chars.flatten(0, 1))
        packed = pack_padded_sequence(vectors, char_lengths.flatten().clamp(min=1), True, False)
        spelled = self.speller(packed)[1][0].unflatten(0, words.shape)
        return Sensor.forward(self, torch.cat([self.table(words), spelled], 2))


@pytest.mark.parametrize(
    "kind,options",
    [
        (WithLetters, {"letters": lambda word: letters_of(word)[0, 0]}),
        (
            WithLetters,
            {"letters": ALPHABET, "example": (torch.tensor([[3, 4]]), letters_of("w1", "w2"))},
        ),
        (ReadsLetters, {"letters": lambda word: letters_of(word)[0, 0].tolist()}),
    ],
)
def test_a_words_score_counts_its_letters(kind, options):
    module, words = built(kind), ["w1", "xyxyxyx", "w12", "yy", "w3"]
    model = interp.wrap(module, vocab=WORDS, tokenizer=str.split, pad_to=0, **options)
    (result,) = interp.explain(model, [words], ["attention", "ig", "loo"])
    ids, letters = torch.tensor([[3, 1, 14, 1, 5]]), letters_of(*words)

    def target(ids, letters):
        counts = [(letters_of(*words) != 0).sum(2).expand(len(ids), -1)[:, -ids.shape[1] :]]
        logits = module(ids, letters, *counts[: kind is ReadsLetters])
        return (2 * result.explained - 1) * logits.diff()[:, 0]

    whole = target(ids, letters)
    assert result.unknown.tolist() == [False, True, False, True, False]
    np.testing.assert_allclose(result.scores["attention"], module.weights.detach()[0], atol=1e-5)
    fall = whole - target(ids[:, 1:], letters[:, 1:])
    assert result.scores["loo"][0] == pytest.approx(fall.item(), abs=1e-5)
    # Scaling both tables moves each word and each letter along its path.
    alphas, expected, made = (torch.arange(300) + 0.5) / 300, 0, []
    for alpha in alphas:
        hooks = [
            each.register_forward_hook(lambda _, __, out, by=alpha: made.append(out) or by * out)
            for each in (module.table, module.letters)
        ]
        slopes = torch.autograd.grad(target(ids, letters), made)
        pairs = zip(slopes, made, strict=True)
        expected += sum((slope * out).reshape(5, -1).sum(1) for slope, out in pairs) / alpha / 300
        made.clear(), [each.remove() for each in hooks]
    assert distance(result.scores["ig"], expected.detach().numpy()) < 0.01
    assert "5 a word, looked up in letters.weight" in repr(model.wiring)


def test_letters_go_through_a_whole_analysis(tmp_path, no_report):
    model = interp.wrap(
        built(WithLetters),
        vocab=WORDS,
        tokenizer=str.split,
        letters=lambda w: letters_of(w)[0, 0],
        pad_to=0,
    )
    texts = ["w1 xx w2", "w1 yy w2"]
    check_model(model, interp.Data(texts))
    run = interp.analyze(model, texts, tmp_path, baseline="mean")
    assert run.summary["data"]["copies"] == 0 and not run.summary["not_run"]


@pytest.mark.parametrize(
    "options,message",
    [
        ({}, "Say how words are spelled"),
        (
            {"example": (torch.tensor([[3, 4]]), letters_of("w1", "w2"))},
            "Say how words are spelled",
        ),
        ({"letters": ALPHABET}, "How many letters"),
        ({"letters": lambda word: 1 / 0}, "Spelling .* failed"),
    ],
)
def test_what_letters_need(options, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.wrap(built(WithLetters), vocab=WORDS, tokenizer=str.split, **options)


def test_no_word_is_cut_to_an_examples_longest():
    example = torch.tensor([[3, 1]]), letters_of("w1", "xyxyx")
    options = {"vocab": WORDS, "tokenizer": str.split, "letters": ALPHABET, "pad_to": 0}
    model = interp.wrap(built(WithLetters), example=example, **options)
    with pytest.raises(interp.InterpError, match="'xyxyxy' has more letters than the 5"):
        interp.explain(model, "w1 xyxyxy")
