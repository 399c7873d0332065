"""What every Domain, Task and Network must do. `check_model` runs it all on one model."""

import json
from dataclasses import replace

import numpy as np
import torch

from interp.devices import CPU
from interp.models.network import detached_copy


def check_model(model, data):
    """`data` holds a few labelled inputs, of several lengths if the domain has such."""
    corpus = model.domain.read(data, "test")
    encoded = [model.encode(corpus, row) for row in range(len(corpus))]
    examples = [each.example for each in encoded]
    check_domain(model, corpus, encoded)
    with torch.no_grad():
        check_network(model, examples)
        logits = model.logits(examples).double()
    check_task(model.task, logits, model.task.truths(corpus, model.classes, None))


def check_domain(model, corpus, encoded):
    domain, network, random = model.domain, model.network, np.random.default_rng(0)
    json.dumps(domain.settings(network))
    assert all(word.islower() for word in domain.nouns[:4])
    for row, each in enumerate(encoded):
        example, before = each.example, each.example.digest()
        assert len(each.tokens) == len(each.unknown) == example.units > 0
        assert model.encode(corpus, row).example.digest() == before, "Encoding is repeatable."
        assert model.without(example, np.zeros(example.units, bool)).digest() == before
        assert model.without(example, 0).digest() != before, "Removing a unit changes something."
        altered = [
            model.without(example, np.arange(example.units)),
            domain.shortened(example, max(4, network.least_tokens)),
            domain.varied(example, encoded[0].example, random),
        ]
        with torch.no_grad():
            assert model.logits(altered).isfinite().all()
        assert example.digest() == before, "The original stays as it is."
        totals = example.alignment.to_units(np.ones(len(example)))
        assert len(totals) == example.units and totals.sum() == len(example)
        assert len(example.alignment.to_positions(each.unknown)) == len(example)
    batch = model.batch([each.example for each in encoded])
    assert not (batch.scored & ~batch.present).any()
    for values, each in zip(batch.per_example(batch.values), encoded, strict=True):
        np.testing.assert_array_equal(values, each.example.values)
    baseline = domain.baseline("auto", network)
    assert baseline.name != "auto" and baseline.description
    assert baseline.vector.shape == network.embed(batch.frame(CPU).values).shape[2:]


def check_network(model, examples):
    network = model.network
    alone = [network(model.batch([each]).frame(CPU)) for each in examples]
    logits = torch.cat([each.logits for each in alone])
    assert logits.shape == (len(examples), len(model.classes))
    together = model.logits(examples)
    torch.testing.assert_close(together, logits, atol=1e-5, rtol=0, msg="Rows affect each other.")
    copy = replace(model, network=detached_copy(network))
    torch.testing.assert_close(copy.logits(examples), together)
    assert copy.fingerprint() == model.fingerprint()
    for _, attention in alone:
        assert attention.shape[1] in (1, len(model.classes)) and (attention >= 0).all()
        assert (attention.sum(2) < 1 + 1e-5).all()
    frame = model.batch(examples[:1]).frame(CPU)
    with torch.enable_grad():
        vectors = network.embed(frame.values).detach().requires_grad_()
        (gradient,) = torch.autograd.grad(network.run(vectors, frame)[0, -1], vectors)
    assert gradient.isfinite().all() and gradient.any()
    names = [name for stage in network.stages().values() for name in stage]
    assert len(set(names)) == len(names) and set(names) <= dict(network.named_parameters()).keys()
    if not network.attention_obstacle:
        batches, explained = (
            (model.batch([each]) for each in examples),
            np.zeros(len(examples), int),
        )
        runs = network.freeze(batches, explained, model.task)
        again = torch.cat([each.readout(each.attention[:, None])[:, 0] for each in runs])
        torch.testing.assert_close(again.float(), logits, atol=1e-4, rtol=0)


def check_task(task, logits, truths):
    arrays, rows = logits.numpy(), len(logits)
    explained = torch.from_numpy(task.usual_explained(arrays))
    answers = task.answers(logits, explained)
    assert task.name and task.confidence_name and task.describe_logits(logits.shape[1])
    assert not task.has_changed(logits, explained, answers).any()
    assert not task.differ(arrays, arrays).any()
    # Far to the other side of the margin, the answer changes and the confidence in it falls.
    with torch.enable_grad():
        margin = task.margin(given := logits.clone().requires_grad_(), explained)
        (slope,) = torch.autograd.grad(margin.sum(), given)
    supported = torch.tensor(
        [e in task.predictions(row) for e, row in zip(explained, arrays, strict=True)]
    )
    other = logits - 100 * slope * torch.where(supported | (margin > 0), 1, -1)[:, None]
    assert task.has_changed(other, explained, answers).all()
    assert task.differ(arrays, other.numpy()).all()
    confidence = task.confidence(logits, explained, answers)
    assert (task.confidence(other, explained, answers) < confidence).all()
    # Trials stand along a middle axis.
    trials = torch.stack([logits, other], 1)
    assert task.has_changed(trials, explained, answers).tolist() == [[False, True]] * rows
    torch.testing.assert_close(task.confidence(trials, explained, answers)[:, 0], confidence)
    for name in ["value"] if task.has_values else ["log-odds", "logit", "probability"]:
        assert task.target(name, logits, explained, None).shape == (rows,)
    wanted = torch.from_numpy(task.probabilities(arrays))
    assert task.loss(logits, wanted) < task.loss(other, wanted)
    assert not any(map(task.expected_loss, arrays, arrays, strict=True))
    assert all(task.is_right(row, None) is None for row in arrays)
    columns = task.columns(arrays) | task.truth_columns(truths)
    assert "label" in columns and {len(each) for each in columns.values()} == {rows}
