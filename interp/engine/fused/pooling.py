"""The passes over all states that attention needs.

`states` are [time * rows, width]; `vectors` are [rows * hops, width]; `weights` are
[rows * hops, time].
"""

from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import LANES, kernel, load, splat, store, tanh, total, where_positive

NONE, TANH, RELU = range(3)
ACTIVATIONS = {"none": NONE, "tanh": TANH, "relu": RELU}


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
                product = splat(0.0)
                for j in range(0, states.shape[1], LANES):
                    product = product + load(states, t * rows + row, j) * load(vectors, line, j)
                weights[line, t] = total(product)


@kernel
def add_pooled(states: Floats, weights: Floats, hops: int, vectors: Floats) -> None:
    """Add to each vector the weighted sum of its row's states."""
    rows = len(vectors) // hops
    for t in range(weights.shape[1]):
        for row in range(rows):
            for line in range(row * hops, (row + 1) * hops):
                weight = splat(weights[line, t])
                for j in range(0, states.shape[1], LANES):
                    state = load(states, t * rows + row, j)
                    store(vectors, line, j, load(vectors, line, j) + weight * state)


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
                elif activation == RELU:
                    value = where_positive(load(out, at, j), value)
                store(out, at, j, value)
