"""The passes over all states that attention needs.

`states` are [time * rows, width]; `vectors` are [rows * hops, width]; `weights` are
[rows * hops, time].
"""

from typing import NamedTuple

from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import (
    LANES,
    kernel,
    load,
    load_in_order,
    splat,
    store,
    tanh,
    total,
    where_positive,
)

NONE, TANH, RELU = range(3)
ACTIVATIONS = {"none": NONE, "tanh": TANH, "relu": RELU}


class Softmax(NamedTuple):
    """A score's gradient is `slopes` times (its weight's gradient - `expected`)."""

    weights: Floats
    slopes: Floats  # Given, and replaced by the scores' gradients.
    expected: Floats  # [rows * hops, 1]; the mean of the weights' gradients, under the weights.


class Scorer(NamedTuple):
    """The vectors whose products with the states are the scores. An empty array is left out."""

    vectors: Floats
    d_vectors: Floats  # Their gradients are added to it.


@kernel
def _product(states: Floats, at: int, vectors: Floats, line: int) -> float:
    product = splat(0.0)
    for j in range(0, states.shape[1], LANES):
        product = product + load_in_order(states, at, j) * load(vectors, line, j)
    return total(product)


@kernel
def _add_multiple(target: Floats, row: int, factor: float, source: Floats, source_row: int) -> None:
    spread = splat(factor)
    for j in range(0, target.shape[1], LANES):
        store(target, row, j, load(target, row, j) + spread * load_in_order(source, source_row, j))


@kernel
def activate(states: Floats, bias: Floats, activation: int, out: Floats) -> None:
    for at in range(len(states)):
        for j in range(0, states.shape[1], LANES):
            value = load(states, at, j) + load(bias, 0, j)
            store(out, at, j, tanh(value) if activation == TANH else where_positive(value, value))


@kernel
def products(states: Floats, vectors: Floats, hops: int, weights: Floats) -> None:
    """Set each weight to the product of its state with its vector."""
    rows = len(vectors) // hops
    for t in range(weights.shape[1]):
        for row in range(rows):
            for line in range(row * hops, (row + 1) * hops):
                weights[line, t] = _product(states, t * rows + row, vectors, line)


@kernel
def add_pooled(states: Floats, weights: Floats, hops: int, vectors: Floats) -> None:
    """Add to each vector the weighted sum of its row's states."""
    rows = len(vectors) // hops
    for t in range(weights.shape[1]):
        for row in range(rows):
            for line in range(row * hops, (row + 1) * hops):
                _add_multiple(vectors, line, weights[line, t], states, t * rows + row)


@kernel
def pull_back(
    states: Floats, d_contexts: Floats, hops: int, softmax: Softmax, scorer: Scorer
) -> None:
    """Replace each state by the gradient by it, in one pass, since states outgrow the cache."""
    weights, d_scores, expected = softmax
    rows = len(d_contexts) // hops
    for t in range(weights.shape[1]):
        for row in range(rows):
            at, first = t * rows + row, row * hops
            for line in range(first, first + hops):
                d_scores[line, t] *= _product(states, at, d_contexts, line) - expected[line, 0]
                if len(scorer.d_vectors):
                    _add_multiple(scorer.d_vectors, line, d_scores[line, t], states, at)
            for j in range(0, states.shape[1], LANES):
                store(states, at, j, splat(weights[first, t]) * load(d_contexts, first, j))
            for line in range(first, first + hops):
                if line > first:
                    _add_multiple(states, at, weights[line, t], d_contexts, line)
                if len(scorer.vectors):
                    _add_multiple(states, at, d_scores[line, t], scorer.vectors, line)


@kernel
def spread(weights: Floats, vectors: Floats, hops: int, activation: int, out: Floats) -> None:
    """Set each position to the weighted sum of its row's vectors, times the activation's slope.

    The slope is read from the activation's results, which `out` holds on entry.
    """
    rows = len(vectors) // hops
    for t in range(weights.shape[1]):
        for row in range(rows):
            at, first = t * rows + row, row * hops
            leading = splat(weights[first, t])
            for j in range(0, out.shape[1], LANES):
                value = leading * load(vectors, first, j)
                for line in range(first + 1, first + hops):
                    value = value + splat(weights[line, t]) * load(vectors, line, j)
                if activation == TANH:
                    value = value - value * load(out, at, j) * load(out, at, j)
                else:
                    value = where_positive(load(out, at, j), value)
                store(out, at, j, value)
