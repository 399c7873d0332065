"""Keras models, against `model.predict` and against Keras's own gradients."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import interp
from interp.adopt.repair_mark import has_mark
from tests.helpers import ROOT, WORDS, distance
from tests.signal_models import NAMES, windows

os.environ["KERAS_BACKEND"] = "torch"
keras = pytest.importorskip("keras")
layers, STEPS = keras.layers, 12
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Layer .* mask")


class Pool(layers.Layer):
    """With a bias for each position, as in many public models."""

    def build(self, shape):
        self.direction = self.add_weight(shape=(shape[-1], 1))
        self.place = self.add_weight(shape=(shape[1], 1))

    def compute_mask(self, inputs, mask=None):
        return None

    def call(self, states, mask=None):
        scores = keras.ops.tanh(states @ self.direction + self.place)
        if mask is not None:
            scores = keras.ops.where(mask[..., None], scores, -1e9)
        weights = keras.ops.softmax(scores, axis=1)
        return keras.ops.sum(weights * states, axis=1), weights[..., 0]


def both_ways(cell=layers.LSTM, merge_mode="concat", **options):
    return layers.Bidirectional(cell(5, return_sequences=True, **options), merge_mode)


def own(rnn=both_ways):
    return lambda x: Pool()(rnn()(x))


def queried(attention):
    def body(x):
        states, forward, _, backward, _ = both_ways(return_state=True)(x)
        query = layers.Reshape((1, 10))(layers.Concatenate()([forward, backward]))
        context, weights = attention()([query, states], return_attention_scores=True)
        return layers.Flatten()(context), weights

    return body


def many_heads(x):
    states = both_ways(layers.GRU)(x)
    context, weights = layers.MultiHeadAttention(2, 4)(states, states, return_attention_scores=True)
    return layers.GlobalAveragePooling1D()(context), weights


def hidden_heads(x):
    """Unless it is asked for its weights, the layer uses a fused function."""
    states, heads = both_ways()(x), layers.MultiHeadAttention(2, 4)
    weights = heads(states, states, return_attention_scores=True)[1]
    return layers.GlobalAveragePooling1D()(heads(states, states)), weights


def over_time(x):
    """Each unit has its own weights, and a dense layer makes each from all steps."""
    states = both_ways()(x)
    weights = layers.Dense(STEPS, activation="softmax")(layers.Permute((2, 1))(states))
    weighed = layers.Multiply()([states, layers.Permute((2, 1))(weights)])
    return layers.Dense(4, activation="tanh")(layers.Flatten()(weighed)), weights


BODIES = {
    "dense over time": over_time,
    "own layer": own(),
    "GRU, summed": own(lambda: both_ways(layers.GRU, "sum")),
    "one way, no bias": own(lambda: layers.LSTM(5, return_sequences=True, use_bias=False)),
    "old GRU": own(lambda: both_ways(layers.GRU, reset_after=False)),
    "Attention": queried(layers.Attention),
    "AdditiveAttention": queried(layers.AdditiveAttention),
    "MultiHeadAttention": many_heads,
    "fused heads": hidden_heads,
}


def made(inputs, body, outputs=1, activation="sigmoid"):
    """The model, and one that gives its attention."""
    keras.utils.set_random_seed(0)
    context, weights = body(inputs)
    model = keras.Model(inputs, layers.Dense(outputs, activation=activation)(context))
    random = np.random.default_rng(0)
    model.set_weights(
        [each + random.uniform(0, 0.6, each.shape) - 0.3 for each in model.get_weights()]
    )
    return model, keras.Model(inputs, weights)


def of_text(body, mask_zero=False, **options):
    def embedded(ids):
        return body(layers.Embedding(len(WORDS), 6, mask_zero=bool(mask_zero), name="table")(ids))

    model, attention = made(keras.Input((STEPS,)), embedded, **options)
    if mask_zero != "dropped":  # As by the RNNs of some versions of Keras.
        model.layers[2].supports_masking = True
    return model, attention


def padded(ids, side):
    return keras.utils.pad_sequences([ids], STEPS, padding={"left": "pre", "right": "post"}[side])


CASES = [(name, False, "left") for name in BODIES]
CASES += [(name, True, "left") for name in list(BODIES)[1:4]]
CASES += [(name, True, "right") for name in list(BODIES)[5:]] + [("own layer", "dropped", "left")]


@pytest.mark.parametrize("name,mask_zero,side", CASES)
def test_a_model_of_texts(name, mask_zero, side):
    model, attention = of_text(BODIES[name], mask_zero)
    wrapped = interp.wrap(model, vocab=WORDS, tokenizer=str.split, pad_side=side)
    ids = padded([5, 9, 3, 20, 7], side)
    result = interp.explain(wrapped, ["w1 w2", "w3 w7 w1 w18 w5"], baseline="zero")[1]
    assert result.probabilities[1] == pytest.approx(model.predict(ids, verbose=0)[0, 0], abs=1e-5)
    weights, is_word = attention.predict(ids, verbose=0)[0], ids[0] > 0
    weights = weights[:, is_word] if mask_zero and weights.ndim == 3 else weights
    expected = weights.reshape(-1, STEPS).mean(0)[is_word]
    np.testing.assert_allclose(result.scores["attention"], expected, atol=1e-5)
    assert not result.notes and wrapped.network.has_plain_rnn == (name != "old GRU")

    table, (alphas, sizes) = model.get_layer("table").embeddings, np.polynomial.legendre.leggauss(8)
    whole, scores = table.value.detach(), 0
    for alpha, size in zip((alphas + 1) / 2, sizes / 2, strict=True):
        point = torch.cat([whole[:1], alpha * whole[1:]]).requires_grad_()
        with keras.StatelessScope([(table, point)]):
            (slope,) = torch.autograd.grad(model(ids).logit().sum(), point)
        scores += size * (slope * whole).sum(1)[ids[0][is_word]].numpy()
    assert distance(result.scores["ig"], (2 * result.explained - 1) * scores) < 0.01


def test_the_padding_is_tried_where_nothing_states_it():
    model, _ = of_text(own(), outputs=3, activation="softmax")
    words = [f"w{at}" for at in range(20)]
    with pytest.warns(UserWarning, match="padded and cut on the left"):
        (result,) = interp.explain(interp.wrap(model, vocab=WORDS), "W1, " + " ".join(words) + "!")
    expected = model.predict(padded(range(2, 22), "left"), verbose=0)[0]
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-5)
    assert result.tokens == words[-STEPS:] and result.text[slice(*result.spans[0])] == "w8"
    assert result.passage.pieces[:2] == ["… ", "w8"]
    shown = interp.wrap(model, vocab=WORDS, example=padded([5, 6], "right"))
    assert shown.wiring.padding.side == "right" and not shown.notes


def front(x, activation):
    x = layers.BatchNormalization()(layers.Conv1D(4, 3, padding="same", activation="relu")(x))
    return own(lambda: both_ways(activation=activation))(layers.MaxPooling1D(2)(x))


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_forecaster_with_a_convolution(activation, tmp_path, no_report):
    (model, attention), x = (
        made(keras.Input((16, 3)), lambda x: front(x, activation), 2, None),
        windows(8).numpy(),
    )
    before = model.get_weights()
    wrapped = interp.wrap(model, example=x, task="regression", channels=NAMES)
    run = interp.analyze(wrapped, x[:3], tmp_path, steps=8)
    np.testing.assert_allclose(
        np.stack(run.examples["values"]), model.predict(x[:3], verbose=0), atol=1e-5
    )
    expected = attention.predict(x[:3], verbose=0).repeat(2, 1) / 2
    np.testing.assert_allclose(run.tokens["attention"], expected.ravel(), atol=1e-5)
    assert not run.summary["not_run"] and run.randomisation["spearman"].notna().all()
    assert all(map(np.array_equal, before, model.get_weights(), strict=True))


def test_static_inputs_beside_a_window_of_one_length():
    inputs, x = [keras.Input((16, 3)), keras.Input((2,))], windows(4).numpy()
    joined = layers.Concatenate()([own()(inputs[0])[0], inputs[1]])
    model, given = keras.Model(inputs, layers.Dense(1)(joined)), [x, x[:, 0, :2]]
    with pytest.warns(UserWarning, match="held fixed"):
        results = interp.explain(interp.wrap(model, example=given, task="regression"), given)
    np.testing.assert_allclose(
        [x.values for x in results], model.predict(given, verbose=0), atol=1e-5
    )


def test_a_sequential_model_and_a_subclass():
    class Context(Pool):
        def call(self, states, mask=None):
            return super().call(states, mask)[0]

    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.rnn, self.pool, self.last = both_ways(), Context(), layers.Dense(2)

        def call(self, x):
            return self.last(self.pool(self.rnn(x)))

    x = windows(4, 6).numpy()
    for model in (keras.Sequential([both_ways(), Context(), layers.Dense(2)]), Own()):
        expected = model.predict(x, verbose=0)[1]
        (result,) = interp.explain(interp.wrap(model, example=x, task="regression"), x[1:2])
        np.testing.assert_allclose(result.values, expected, atol=1e-5)


@pytest.mark.parametrize("name,cell", [("r.keras", layers.GRU), ("r.weights.h5", layers.LSTM)])
def test_a_repair_gives_weights_that_keras_loads(name, cell, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.repairing.search.STEPS", 5)
    monkeypatch.setattr("interp.repairing.search._objection", lambda *_: None)
    monkeypatch.setattr("interp.api.repairing.has_helped", lambda *_: True)
    model, attention = made(keras.Input((8, 3)), own(lambda: both_ways(cell)), 2, None)
    x = windows(100, 8).numpy()
    wrapped = interp.wrap(model, example=x, task="regression")
    with pytest.raises(interp.InterpError, match=r"\.keras or \.weights\.h5"):
        interp.repair(wrapped, x, tmp_path / "r.pt")
    before, repaired = (
        model.predict(x[:1], verbose=0),
        interp.repair(wrapped, x, tmp_path / name, rounds=1),
    )
    np.testing.assert_array_equal(model.predict(x[:1], verbose=0), before)
    (result,) = interp.explain(repaired, x[:1])
    model.load_weights(tmp_path / name)
    np.testing.assert_allclose(model.predict(x[:1], verbose=0)[0], result.values, atol=1e-5)
    np.testing.assert_allclose(
        attention.predict(x[:1], verbose=0)[0], result.scores["attention"], atol=1e-5
    )
    assert not np.allclose(before, result.values)
    assert has_mark(tmp_path / name) == (name == "r.keras")
    assert all(
        map(np.array_equal, model.get_weights(), repaired.state_dict().values(), strict=True)
    )


WITH_TENSORFLOW = """
import tensorflow as tf
from tensorflow.keras import backend as K
class Pool(tf.keras.layers.Layer):
    def call(self, states):
        return K.sum(tf.nn.softmax(states) * states, 1)
"""


def test_the_command_opens_a_file_safely(cli, tmp_path):
    model, _ = of_text(own())
    model.save("mine.keras")
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS))
    (tmp_path / "layers.py").write_text("from tests.test_keras import Pool")
    (tmp_path / "old.py").write_text(WITH_TENSORFLOW)
    command = "explain", "mine.keras", "w1 w2", "--vocab", "vocab.txt", "--json"
    assert "your own 'Pool'. Name the file that has it" in cli(*command).err
    refusal = cli(*command, "--module", "old.py").err
    assert "'Pool' calls TensorFlow itself" in refusal and "keras.ops" in refusal
    (result,) = json.loads(cli(*command, "--module", "layers.py").out)
    expected = model.predict(padded([3, 4], "left"), verbose=0)[0, 0]
    assert result["probabilities"][1] == pytest.approx(expected, abs=1e-5)
    assert result["model"] == "mine" and "is a Keras model" in cli("inspect", "mine.keras").err
    keras.Sequential([keras.Input((3,)), layers.Lambda(lambda x: x)]).save("mine.keras")
    assert "Lambda layer, whose code would be run" in cli(*command).err
    (tmp_path / "mine.keras").write_bytes(b"not a model")
    assert cli(*command).err.startswith("Error: Could not open mine.keras")


def test_without_the_extras_a_use_that_needs_one_names_it():
    code = """
import sys
sys.modules.update(keras=None, transformers=None)
from interp.cli.main import main
for line in ("toy-bilstm you", "m.keras x.npz --task regression", "m a --module m --tokenizer a/b"):
    sys.argv = ["interp", "explain", *line.split()]
    try:
        main()
    except SystemExit as stop:
        print("status", stop.code)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert [line[7:] for line in done.stdout.splitlines() if line.startswith("status")] == list(
        "011"
    )
    assert ".[keras]" in done.stderr and ".[transformers]" in done.stderr
