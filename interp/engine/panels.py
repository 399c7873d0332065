"""Integrates between neighbouring nodes, at any spacing, and estimates each panel's error.

A panel is integrated under the polynomial through its ends and its nearest other nodes, built up
in Newton's form. Summed over tokens, the integral should be the target's change across the panel.
What it lacks is the *miss*. Each panel takes the rule and the degree with the least error.

The plain rule's error has two terms. The L1 size of the last Newton terms finds errors that cancel
in the sum over tokens. The miss finds a spike that no node hit.

The other rule is for spikes, where an RNN's state tips from one attractor to another. There the
integrand changes in size, but hardly in direction. So this rule shares the miss among the tokens in
the direction of the last divided difference, and the spike's shape need not be resolved. Its error
is how far the result moves when any one node is left out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.compiling import compiled
from interp.engine.options import FIRST_NODES

DEGREE = FIRST_NODES - 1
ROUNDING = 5e-7  # Of the target's value, which comes from float32 arithmetic.
MISS_FACTOR = 3  # Tokens' errors have both signs, so their sum understates them.
LEFT_OUT_FACTOR = 1 / 3  # With all of its nodes, a rule is better than without its best one.
MANY_TOKENS = 24  # Among fewer, two directions can agree by chance.
EXPLAINED = 4  # A miss of up to so many times the last Newton term is what too few nodes cause.

_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(DEGREE // 2 + 1)


class _Differences(NamedTuple):
    """Entry [k, i] is about the divided difference of order k that starts at node i."""

    sums: NDArray  # Over tokens.
    norms: NDArray  # L1.
    turns: NDArray  # Its distance from the direction of order k - 1, times that order's sum.


class _Newton(NamedTuple):
    """One panel's Newton form, with an entry for each order."""

    firsts: NDArray  # The node at which its divided difference starts.
    factors: NDArray  # The integral of its basis polynomial,
    sizes: NDArray  # and of that polynomial's absolute value.
    misses: NDArray


def weigh_panels(
    nodes: NDArray, values: NDArray, integrand: NDArray, shares_misses: bool = True
) -> tuple[NDArray, NDArray]:
    """A weight for each node, and an error for each panel."""
    count, orders = len(nodes), min(DEGREE + 1, len(nodes))
    differences, shares = _Differences(*np.zeros((3, orders, count))), np.zeros((orders, count))
    table = np.array(integrand, np.float64, order="C").reshape(count, -1)
    _divide_differences(nodes, table, differences)
    changes, errors = np.diff(values.astype(np.float64)), np.full(count - 1, np.inf)
    noise = ROUNDING * float(np.abs(values).max())
    newton = _Newton(np.empty(orders, np.int64), *np.empty((3, orders)))
    doubt = _doubt(integrand) if shares_misses else np.inf
    _choose_rules(nodes, changes, noise, doubt, differences, newton, shares, errors)
    return shares[0], errors


def _doubt(integrand: NDArray) -> float:
    """The factor on how far leaving out a node moves the result.

    A step's channels move together, so they count as one token.
    """
    sizes = np.abs(np.atleast_3d(integrand)).sum((0, 2), dtype=np.float64) + 1e-100
    tokens_that_count = sizes.sum() ** 2 / np.square(sizes).sum()
    return LEFT_OUT_FACTOR * max(1.0, float(MANY_TOKENS / tokens_that_count))


@compiled(any_order=True)
def _divide_differences(nodes: NDArray, table: NDArray, out: _Differences) -> None:
    for order in range(len(out.sums)):
        for first in range(len(nodes) - order):
            if order:
                own, following, turn = table[first], table[first + 1], 0.0
                own_sum, following_sum = out.sums[order - 1, first], out.sums[order - 1, first + 1]
                scale = 1 / (nodes[first + order] - nodes[first])
                for token in range(len(own)):
                    turn += abs(following[token] * own_sum - own[token] * following_sum)
                    own[token] = (following[token] - own[token]) * scale
                out.turns[order, first] = turn * scale
            signed = absolute = 0.0
            for token in range(table.shape[1]):
                signed += table[first, token]
                absolute += abs(table[first, token])
            out.sums[order, first], out.norms[order, first] = signed, absolute


@compiled()
def _basis_integrals(
    nodes: NDArray, panel: int, first: int, last: int, without: int
) -> tuple[float, float]:
    """Of the polynomial that is zero at the nodes `first` to `last` but one, and of its size."""
    middle, half = (nodes[panel] + nodes[panel + 1]) / 2, (nodes[panel + 1] - nodes[panel]) / 2
    signed = absolute = 0.0
    for point in range(len(_GAUSS_NODES)):
        value = _GAUSS_WEIGHTS[point] * half
        for node in range(first, last + 1):
            if node != without:
                value *= middle + half * _GAUSS_NODES[point] - nodes[node]
        signed, absolute = signed + value, absolute + abs(value)
    return signed, absolute


@compiled()
def _build_up(nodes: NDArray, panel: int, change: float, sums: NDArray, out: _Newton) -> None:
    middle, first, miss = (nodes[panel] + nodes[panel + 1]) / 2, panel, change
    for order in range(len(sums)):
        newest = first + order
        if order > 1 and (
            newest == len(nodes) or (first and middle - nodes[first - 1] < nodes[newest] - middle)
        ):
            first = newest = first - 1
        factor, size = _basis_integrals(nodes, panel, first, first + order, newest)
        miss -= factor * sums[order, first]
        out.firsts[order], out.factors[order], out.sizes[order] = first, factor, size
        out.misses[order] = miss


@compiled()
def _plain_error(order: int, noise: float, norms: NDArray, newton: _Newton) -> float:
    miss = abs(newton.misses[order])
    error = 0.0 if miss < noise else MISS_FACTOR * miss
    # One term can be small by chance, so the next one counts too.
    for term in range(order, min(order + 2, len(norms))):
        error += newton.sizes[term] * norms[term, newton.firsts[term]]
    return error


@compiled()
def _sharing_error(
    nodes: NDArray,
    panel: int,
    order: int,
    variation: float,
    doubt: float,
    known: _Differences,
    newton: _Newton,
) -> float:
    """`variation` is the target's total variation along the path."""
    first, miss, sums = newton.firsts[order], newton.misses[order], known.sums
    last, highest, moved = first + order, sums[order, first], 0.0
    if highest == 0:
        return np.inf
    for node in range(first, last + 1):
        lower = sums[order - 1, first] + (nodes[last] - nodes[node]) * highest  # Without `node`.
        factor, _ = _basis_integrals(nodes, panel, first, last, node)
        if lower == 0:
            return np.inf
        moved = max(moved, known.turns[order, first] * abs((miss / highest + factor) / lower))
    # Any more of a miss may be a jump, or a wrong gradient. It passes for a spike only as far as a
    # node is so steep that nothing else shows in its direction.
    unexplained = max(abs(miss) - EXPLAINED * newton.sizes[order] * abs(highest), 0.0)
    steepness = max(abs(sums[0, panel]), abs(sums[0, panel + 1])) / variation
    return doubt * moved + 2 * MISS_FACTOR * unexplained / steepness


@compiled()
def _choose_rules(
    nodes: NDArray,
    changes: NDArray,
    noise: float,
    doubt: float,
    known: _Differences,
    newton: _Newton,
    shares: NDArray,
    errors: NDArray,
) -> None:
    """Lower `errors`, and fill `shares[k, i]` with the factor on each divided difference."""
    orders, variation = len(shares), 0.0
    for change in changes:
        variation += abs(change)
    for panel in range(len(errors)):
        _build_up(nodes, panel, changes[panel], known.sums, newton)
        degree, is_shared = 0, False
        for order in range(1, orders):
            error = _plain_error(order, noise, known.norms, newton)
            if not error >= errors[panel]:  # Takes NaN too, which then reaches the scores.
                degree, errors[panel] = order, error
        for order in range(2, orders if doubt < np.inf else 0):
            error = _sharing_error(nodes, panel, order, variation, doubt, known, newton)
            if error < errors[panel]:
                degree, errors[panel], is_shared = order, error, True
        for order in range(degree + 1):
            shares[order, newton.firsts[order]] += newton.factors[order]
        if is_shared:
            first = newton.firsts[degree]
            shares[degree, first] += newton.misses[degree] / known.sums[degree, first]
    # Unwinding the differences turns their factors into weights on the nodes, in row 0.
    for order in range(orders - 1, 0, -1):
        for first in range(len(nodes) - order):
            share = shares[order, first] / (nodes[first + order] - nodes[first])
            shares[order - 1, first + 1] += share
            shares[order - 1, first] -= share
