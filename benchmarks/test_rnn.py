"""The product's encoder and classifier on ragged batches, beside padded and packed torch."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks import peers
from benchmarks.passes import FLOP_FACTOR, timed_pass
from benchmarks.subjects import PRESET_OF, ragged_lengths, rnn_flop, untrained
from interp.data.example import Example
from interp.training.recipes import Recipe
from interp.training.trainer import Trainer
from tests.plain import plain_twin


def trainable_pair(cell, units, device):
    model = untrained(PRESET_OF[cell], units, None).on(device)
    model.network.requires_grad_()
    return model, plain_twin(model).to(device).train().requires_grad_()


@pytest.mark.parametrize("which", FLOP_FACTOR)
@pytest.mark.parametrize("contender", ["interp", "packed", "padded (inexact)"])
@pytest.mark.parametrize("cell", PRESET_OF)
def test_encoder(timer, units, device, batch, length, cell, contender, which):
    """The padded RNN is a floor, not a peer: its backward direction reads the padding."""
    model, plain = trainable_pair(cell, units, device)
    inputs, lengths = (
        torch.randn(batch, length, 100, device=device, requires_grad=True),
        ragged_lengths(batch, length),
    )
    on_device = lengths.to(device)

    def packed():
        sequence = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(plain.rnn(sequence)[0], batch_first=True)[0]

    forward, module = {
        "interp": (
            lambda: model.classifier.encoder(inputs, on_device)[0],
            model.classifier.encoder,
        ),
        "packed": (packed, plain.rnn),
        "padded (inexact)": (lambda: plain.rnn(inputs)[0], plain.rnn),
    }[contender]
    if which == "forward":
        real, exact = (
            torch.arange(length) < lengths[:, None],
            slice(units if "padded" in contender else None),
        )
        with torch.no_grad():
            torch.testing.assert_close(
                forward()[real][:, exact], packed()[real][:, exact], atol=2e-3, rtol=0
            )
    tokens = int(lengths.sum())
    timer(
        **timed_pass(which, forward, [inputs, *module.parameters()]),
        suite="rnn",
        case=f"Bi{cell.upper()}",
        contender=contender,
        phase=which,
        batch=batch,
        length=length,
        hidden=units,
        tokens=tokens,
        flop=tokens * rnn_flop(plain.spec) * FLOP_FACTOR[which],
    )


@pytest.mark.parametrize("which", ["inference", "training step"])
@pytest.mark.parametrize("contender", ["interp", "packed"])
@pytest.mark.parametrize("cell", PRESET_OF)
def test_classifier(timer, units, device, batch, length, cell, contender, which):
    model, plain = trainable_pair(cell, units, device)
    texts = [
        Example(torch.randint(2, 20_000, (count,)).numpy())
        for count in ragged_lengths(batch, length)
    ]
    frame = model.batch(texts).frame(model.device)
    ids = frame.ids
    labels = torch.randint(2, (batch,), device=device)
    if which == "inference":
        forward = {
            "interp": lambda: model.network(frame).logits,
            "packed": lambda: plain(ids)[0],
        }
        work = torch.no_grad()(forward[contender])
        torch.testing.assert_close(work(), forward["packed"]().detach(), atol=2e-3, rtol=0)
    else:
        trainer, optimiser = (
            Trainer(model, Recipe(dropout=0, word_dropout=0)),
            torch.optim.Adam(plain.parameters(), 0.003),
        )
        steps = {
            "interp": lambda: trainer.step(texts, labels, clip=False),
            "packed": lambda: peers.training_step(plain, optimiser, ids, labels),
        }
        work = steps[contender]
    tokens = sum(map(len, texts))
    result = timer(
        work,
        suite="classifier",
        case=PRESET_OF[cell],
        contender=contender,
        phase=which,
        batch=batch,
        length=length,
        hidden=units,
        tokens=tokens,
        flop=tokens * rnn_flop(plain.spec) * (1 if which == "inference" else 3),
    )
    assert np.isfinite(torch.as_tensor(result).cpu().numpy()).all()
