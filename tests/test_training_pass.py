"""Training on the kernels, against torch's own RNNs and autograd in float64."""

import copy
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import interp
from interp.engine.choosing import for_training
from interp.engine.fused import training_pass
from interp.engine.fused.torch_rnn import RnnCall
from interp.engine.fused.trainable import run_call
from tests.helpers import TEXTS, encode, model_of, plain_model, random_choices, random_texts


class OnKernels(torch.overrides.TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.spare, self.calls = [], 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        call = RnnCall.of(function.__name__, args)
        self.calls += call is not None
        return run_call(call, self.spare) if call else function(*args, **(kwargs or {}))


@pytest.fixture(params=[1, 6], ids=["one thread", "six threads"])
def threads(request, monkeypatch):
    if request.param > 1:
        monkeypatch.setattr(training_pass, "SHARED_WORK", 0)
        monkeypatch.setattr(torch, "get_num_threads", lambda: request.param)


@pytest.fixture
def backward_passes(monkeypatch):
    passes, backward = [], training_pass._Job.backward
    monkeypatch.setattr(training_pass._Job, "backward", lambda *x: passes.append(1) or backward(*x))
    return passes


def assert_alike(ours, theirs):
    for own, true in zip(ours, theirs, strict=True):
        assert (own - true).abs().max() <= 2e-5 * (1 + true.abs().max())


def results_and_gradients(rnn, values, first, lengths):
    values, first = (each.to(rnn.weight_hh_l0).requires_grad_() for each in (values, first))
    start = tuple(first) if isinstance(rnn, nn.LSTM) else first[0]
    if lengths is None:
        states, finals = rnn(values, start)
    else:
        packed = pack_padded_sequence(values, lengths, rnn.batch_first, enforce_sorted=False)
        packed, finals = rnn(packed, start)
        states = pad_packed_sequence(packed, rnn.batch_first)[0]
    results = [states, *(finals if isinstance(finals, tuple) else [finals])]
    loss = sum((each * torch.arange(each.numel()).view_as(each).sin()).sum() for each in results)
    return [*results, *torch.autograd.grad(loss, [values, first, *rnn.parameters()])]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cell,layers,ragged", [*product([nn.LSTM, nn.GRU], [1, 2], [False, True])])
def test_every_gradient_of_an_rnn_call(cell, layers, ragged, seed, threads):
    random = np.random.default_rng([seed, layers, ragged, cell is nn.GRU])
    torch.manual_seed(seed)
    inputs, size, time = (int(random.choice(x)) for x in ([1, 7, 16], [3, 16, 21], [1, 9, 41]))
    rows, both, bias, batch_first = (1, 5, 70)[seed], *(random.random(3) < 0.7).tolist()
    rnn = cell(inputs, size, layers, bias, batch_first, bidirectional=both)
    values = torch.randn((rows, time, inputs) if batch_first else (time, rows, inputs))
    first = torch.randn(2, layers * (1 + both), rows, size)
    lengths = torch.randint(1, time + 1, (rows,)) if ragged else None
    expected = results_and_gradients(copy.deepcopy(rnn).double(), values, first, lengths)
    with OnKernels() as mode:
        for _ in range(2):  # The second pass finds the first one's buffers.
            assert_alike(
                results_and_gradients(rnn, values.clone(), first.clone(), lengths), expected
            )
    assert mode.calls == 2 and mode.spare


def on_kernels(model):
    return replace(model, network=for_training(model.network))


def gradients_of(model, texts):
    """Two passes wait for one backward pass, as in a repair."""
    examples = [encode(model, text).example for text in texts]
    weights = [each.requires_grad_() for each in model.network.trainable()]
    logits = torch.cat([model.logits(examples), model.logits(examples[::2])])
    return [logits, *torch.autograd.grad(logits.sin().sum(), weights, materialize_grads=True)]


@pytest.mark.parametrize("seed", range(24))
def test_every_spec_trains_as_on_torch(seed, threads):
    model = model_of(plain_model(seed, 1.0, **random_choices(seed)))
    texts = random_texts(30, seed, longest=9)
    assert_alike(gradients_of(on_kernels(model), texts), gradients_of(model, texts))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_wrapped_module_trains_as_on_torch(cell, backward_passes):
    plain = plain_model(cell=cell, layers=2)
    plain.fc = nn.Sequential(nn.LayerNorm(plain.fc.in_features), plain.fc)
    model = interp.wrap(plain, vocab=model_of(plain_model()).vocabulary, tokenizer="whitespace")
    expected = gradients_of(model, TEXTS)
    assert_alike(gradients_of(on_kernels(model), TEXTS), expected)
    assert backward_passes


def test_train_and_repair_use_the_kernels(backward_passes, monkeypatch):
    monkeypatch.setattr("interp.repairing.search.STEPS", 2)
    interp.train("bigru-additive", "toy", epochs=1, device="cpu")
    assert backward_passes
    backward_passes.clear()
    with pytest.warns(UserWarning):
        interp.repair(model_of(plain_model()), random_texts(300), rounds=1, device="cpu")
    assert backward_passes
