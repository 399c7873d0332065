"""Integrates between neighbouring nodes, at any spacing, and estimates each panel's error.

A panel is integrated under the polynomial through its ends and its nearest other nodes, built up
in Newton's form. Its error has two terms. The L1 size of the last Newton term finds errors that
cancel in the sum over tokens. The distance of that sum from the target's own change across the
panel finds a spike that no node hit. Each panel takes the degree at which the error is least.

Where an RNN's state tips from one attractor to another, a spike can be narrower than float32
resolves. Inside it the integrand changes in size but not in direction, so its integral is the
target's change, shared among the tokens in that direction.
"""

import numpy as np
from numpy.typing import NDArray

from interp.compiling import compiled
from interp.engine.options import FIRST_NODES

DEGREE = FIRST_NODES - 1
ROUNDING = 5e-7  # Of the target's value, which comes from float32 arithmetic.
MISS_FACTOR = 3  # Tokens' errors have both signs, so their sum understates them.
SPIKE_WIDTH = 2.0**-12  # The widest panel that is taken to hold a single spike.
SPIKE_SLOPE = 30  # Times the target's total variation along the path.

_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(DEGREE // 2 + 1)


def weigh_panels(nodes: NDArray, values: NDArray, integrand: NDArray) -> tuple[NDArray, NDArray]:
    """A weight for each node, and an error for each panel."""
    count, integrand = len(nodes), np.ascontiguousarray(integrand, np.float64)
    sums, norms, shares = np.zeros((3, min(DEGREE + 1, count), count))
    _divided_differences(nodes, integrand.copy(), sums, norms)
    changes = np.diff(values.astype(np.float64))
    errors, peaks = np.full(count - 1, np.inf), np.full(count - 1, -1)
    steep = SPIKE_SLOPE * np.abs(changes).sum()
    _find_spikes(nodes, changes, integrand, sums[0], steep, peaks, errors)
    noise, scratch = ROUNDING * float(np.abs(values).max()), np.empty((5, DEGREE + 1))
    _choose_rules(nodes, changes, noise, sums, norms, peaks, scratch, shares, errors)
    return shares[0], errors


@compiled(any_order=True)
def _divided_differences(nodes: NDArray, table: NDArray, sums: NDArray, norms: NDArray) -> None:
    """Entry [k, i] sums over tokens the difference of order k that starts at node i."""
    for order in range(len(sums)):
        for first in range(len(nodes) - order):
            if order:
                scale = 1 / (nodes[first + order] - nodes[first])
                for token in range(table.shape[1]):
                    table[first, token] = (table[first + 1, token] - table[first, token]) * scale
            signed = absolute = 0.0
            for token in range(table.shape[1]):
                signed += table[first, token]
                absolute += abs(table[first, token])
            sums[order, first], norms[order, first] = signed, absolute


@compiled()
def _find_spikes(
    nodes: NDArray,
    changes: NDArray,
    integrand: NDArray,
    slopes: NDArray,
    steep: float,
    peaks: NDArray,
    errors: NDArray,
) -> None:
    """For each panel inside a spike: its steeper end, and the error of following its direction.

    The direction is compared with those of the next nodes, up to one that is at most half as
    steep. Whatever is not part of the spike weighs at least twice as much there.
    """
    for panel in range(len(errors)):
        width = nodes[panel + 1] - nodes[panel]
        step = 1 if abs(slopes[panel]) > abs(slopes[panel + 1]) else -1
        peak = panel if step == 1 else panel + 1
        if width > SPIKE_WIDTH or not abs(slopes[peak]) > steep:
            continue
        other, worst = peak + step, 0.0
        while 0 <= other < len(nodes) and slopes[other]:
            apart, ratio = 0.0, slopes[peak] / slopes[other]
            for token in range(integrand.shape[1]):
                apart += abs(integrand[peak, token] - ratio * integrand[other, token])
            worst = apart if apart > worst else worst
            if abs(ratio) >= 2:
                peaks[panel] = peak
                errors[panel] = worst * (abs(changes[panel] / slopes[peak]) + width)
                break
            other += step


@compiled()
def _choose_rules(
    nodes: NDArray,
    changes: NDArray,
    noise: float,
    sums: NDArray,
    norms: NDArray,
    peaks: NDArray,
    scratch: NDArray,
    shares: NDArray,
    errors: NDArray,
) -> None:
    """Lower `errors`, and fill `shares[k, i]` with the factor on each divided difference."""
    basis, factors, firsts = scratch[0], scratch[1], scratch[2]
    terms, misses = scratch[3], scratch[4]
    for panel in range(len(errors)):
        middle, half = (nodes[panel] + nodes[panel + 1]) / 2, (nodes[panel + 1] - nodes[panel]) / 2
        first, newest, integral, degree = panel, nodes[panel], 0.0, -1
        for order in range(len(sums)):
            factor = size = 0.0
            for point in range(len(_GAUSS_NODES)):
                offset = middle + half * _GAUSS_NODES[point] - newest
                basis[point] = basis[point] * offset if order else 1.0
                factor += basis[point] * _GAUSS_WEIGHTS[point] * half
                size += abs(basis[point]) * _GAUSS_WEIGHTS[point] * half
            last = first + order
            if order > 1 and (
                last == len(nodes) or (first and middle - nodes[first - 1] < nodes[last] - middle)
            ):
                first -= 1
                last = first
            newest, factors[order], firsts[order] = nodes[last], factor, first
            integral += factor * sums[order, first]
            terms[order], misses[order] = size * norms[order, first], abs(integral - changes[panel])
        for order in range(1, len(sums)):
            # One term can be small by chance, so the next one counts too.
            error = terms[order] + (terms[order + 1] if order + 1 < len(sums) else 0.0)
            error += 0.0 if misses[order] < noise else MISS_FACTOR * misses[order]
            if not error >= errors[panel]:  # Takes NaN too, which then reaches the scores.
                degree, errors[panel] = order, error
        for order in range(degree + 1):
            shares[order, int(firsts[order])] += factors[order]
        if degree < 0 and peaks[panel] >= 0:
            shares[0, peaks[panel]] += changes[panel] / sums[0, peaks[panel]]
    # Unwinding the differences turns their factors into weights on the nodes, in row 0.
    for order in range(len(sums) - 1, 0, -1):
        for first in range(len(nodes) - order):
            share = shares[order, first] / (nodes[first + order] - nodes[first])
            shares[order - 1, first + 1] += share
            shares[order - 1, first] -= share
