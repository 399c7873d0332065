"""Rules that integrate the gradient along one text's path, whatever evaluates it.

A rule is a generator. It yields the nodes that it wants, and is sent the target's value [nodes]
and the integrand [nodes, tokens] there. Summed over tokens, the integrand is the value's slope.
That of a signal is [nodes, steps, channels].
"""

from collections.abc import Generator
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray

from interp.engine.options import FIRST_NODES
from interp.engine.panels import weigh_panels

Doubles = NDArray[np.float64]

NARROWEST = 2.0**-23  # The network reads its nodes in float32.
# A ReLU that turns on and off between two nodes leaves no sign at either. And where it jumps
# between them, the true error is up to twice the estimate.
KINKED_NODES, KINKED_FACTOR = 25, 2


@dataclass(frozen=True, eq=False)
class Integral:
    """`scores` are `weights` times the integrand at `nodes`.

    `error` estimates the L1 error of the scores, as a share of their L1 norm. `residual` is their
    sum minus the change in the target from baseline to text.
    """

    scores: Doubles
    nodes: Doubles
    weights: Doubles
    error: float
    residual: float
    converged: bool


Rule = Generator[Doubles, tuple[NDArray, NDArray], Integral]


def _representable(nodes: Doubles) -> Doubles:
    return nodes.astype(np.float32).astype(np.float64)


def weighted_sum(weights: Doubles, integrand: NDArray) -> Doubles:
    # Not BLAS, whose rounding changes with the number of threads.
    return np.einsum("n,n...->...", weights, integrand)


def _relative(error: float, scores: Doubles) -> float:
    return float(error / max(np.abs(scores).sum(), 1e-30))


def adaptive(tolerance: float, budget: int, has_kinks: bool = False) -> Rule:
    """Halve the worst panels, the gaps between neighbouring nodes, until the error is small."""
    first, factor = (KINKED_NODES, KINKED_FACTOR) if has_kinks else (FIRST_NODES, 1)
    nodes = _representable((1 - np.cos(np.linspace(0, np.pi, min(first, budget)))) / 2)
    values, integrand = yield nodes
    while True:
        weights, errors = weigh_panels(nodes, values, integrand)
        errors = factor * _caution(nodes) * errors
        scores = weighted_sum(weights, integrand)
        error = _relative(errors.sum(), scores)
        allowed = tolerance * np.abs(scores).sum()
        panels = _worst_panels(nodes, errors, allowed)[: budget - len(nodes)]
        if not (error > tolerance and len(panels)):
            residual = float(scores.sum() - (values[-1] - values[0]))
            return Integral(scores, nodes, weights, error, residual, error <= tolerance)
        middles = _representable((nodes[panels] + nodes[panels + 1]) / 2)
        new_values, new_integrand = yield middles
        nodes = np.concatenate([nodes, middles])
        order = np.argsort(nodes)
        nodes = nodes[order]
        values = np.concatenate([values, new_values])[order]
        integrand = np.concatenate([integrand, new_integrand])[order]


def _caution(nodes: Doubles) -> Doubles:
    """A wide panel can hide more. The first is often steep, and has nodes on one side only."""
    factors = 1 + 4 * np.diff(nodes)
    factors[0] *= 2
    return factors


def _worst_panels(nodes: Doubles, errors: Doubles, allowed: float) -> NDArray[np.intp]:
    """The fewest panels that hold the excess error, of those that can still be halved."""
    reducible = np.where(np.diff(nodes) > NARROWEST, errors, 0)
    excess = reducible.sum() - max(allowed - (errors - reducible).sum(), allowed / 2)
    order = np.argsort(-reducible, kind="stable")
    return order[: np.searchsorted(np.cumsum(reducible[order]), excess) + (excess > 0)]


@cache
def fixed_nodes(steps: int) -> tuple[Doubles, Doubles]:
    """Gauss-Legendre's nodes and weights, as in Captum, after the baseline with no weight."""
    nodes, weights = scipy.special.roots_legendre(steps)
    return np.append(0.0, (nodes + 1) / 2), np.append(0.0, weights / 2)


def fixed(steps: int, end: float, tolerance: float) -> Rule:
    """`end` is the target's value on the text itself."""
    values, integrand = yield fixed_nodes(steps)[0]
    return fixed_integral(values, integrand, end, tolerance)


def fixed_integral(values: NDArray, integrand: NDArray, end: float, tolerance: float) -> Integral:
    """From the values and the integrand at `fixed_nodes`."""
    nodes, weights = fixed_nodes(len(values) - 1)
    scores = weighted_sum(weights[1:], integrand[1:])
    residual = float(scores.sum() - (end - values[0]))
    between_nodes = weigh_panels(nodes, values, integrand, shares_misses=False)[1].sum()
    error = _relative(max(abs(residual), between_nodes), scores)
    return Integral(scores, nodes[1:], weights[1:], error, residual, error <= tolerance)
