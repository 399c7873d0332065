"""Which nodes of integrated gradients may be evaluated with 16-bit products.

Rounding moves a smooth stretch of the path by about 1e-4 of the scores. It moves a spike by far
more, so spikes, and texts that do not converge, are evaluated again in float32.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.engine import quadrature
from interp.engine.options import TIGHT, Options
from interp.engine.quadrature import Doubles, Integral, Rule

FINEST = 2.0**-16  # Between nodes closer than this, the rounding is all that one sees.
NEAR_SPIKE = 2.0**-12  # Rounding moves a spike along the path, but by less than this.
MOST_ROUNDED_NODES = 96  # An adaptive rule that needs more is probably chasing the rounding.
MOST_MIXED_NODES = 256  # The same, for a rule that reuses rounded nodes.
SPIKE = 4  # A node is on one if it adds this many times an even share to the scores.
WILD = 0.5  # With an estimated error above this, the path has spikes between the nodes too.


class Request(NamedTuple):
    nodes: Doubles
    rounded: bool


Samples = dict[float, tuple[float, NDArray]]
"""The target's value and the integrand, by node."""

Plan = Generator[Request, tuple[NDArray, NDArray], Integral]
"""A rule that says how precisely it wants its nodes."""


def plan(options: Options, end: float, can_round: bool, has_kinks: bool = False) -> Plan:
    """`end` is the target's value on the text itself."""
    # Rounding can put a node on the other side of a kink. Only an adaptive rule makes up for it.
    can_round &= not (options.steps and has_kinks)
    if can_round and options.tolerance >= TIGHT:
        if options.steps is None:
            result = yield from _adaptive_with_exact_spikes(
                options.tolerance, options.max_nodes, has_kinks
            )
            if result.converged:
                return result
        else:
            result = yield from _fixed_with_exact_spikes(options.steps, end, options.tolerance)
            if result.error <= WILD:
                return result
    if options.steps is None:
        return (
            yield from _follow(quadrature.adaptive(options.tolerance, options.max_nodes, has_kinks))
        )
    return (yield from _follow(quadrature.fixed(options.steps, end, options.tolerance)))


def _follow(rule: Rule, known: Samples | None = None) -> Plan:
    """In float32, but for the nodes that are `known`."""
    nodes, samples = next(rule), dict(known or {})
    while True:
        new = nodes[[node not in samples for node in nodes]]
        answer = (yield Request(new, False)) if len(new) else (np.empty(0), np.empty(0))
        if len(new) < len(nodes):
            samples |= _by_node(new, answer)
            values, integrand = zip(*map(samples.pop, nodes), strict=True)
            answer = np.array(values), np.array(integrand)
        try:
            nodes = rule.send(answer)
        except StopIteration as finished:
            result: Integral = finished.value
            return result


def _by_node(nodes: Doubles, answer: tuple[NDArray, NDArray]) -> Samples:
    return dict(zip(nodes, zip(*answer, strict=True), strict=True))


def _adaptive_with_exact_spikes(tolerance: float, budget: int, has_kinks: bool) -> Plan:
    """Rounded until the rule closes in on a spike. It then starts again, in float32 near spikes.

    Halving leads it to the same nodes, so those on the smooth stretches serve twice.
    """
    rule = quadrature.adaptive(tolerance, min(budget, MOST_ROUNDED_NODES), has_kinks)
    nodes, samples = next(rule), Samples()
    while np.diff(np.union1d(list(samples), nodes)).min() >= FINEST:
        answer = yield Request(nodes, True)
        samples |= _by_node(nodes, answer)
        try:
            nodes = rule.send(answer)
        except StopIteration as finished:
            result: Integral = finished.value
            if result.converged:
                return result
            break
    rule = quadrature.adaptive(tolerance, min(budget, MOST_MIXED_NODES), has_kinks)
    return (yield from _follow(rule, {node: samples[node] for node in _apart(sorted(samples))}))


def _apart(nodes: list[float]) -> Doubles:
    """Those with no neighbour as near as `NEAR_SPIKE`."""
    is_wide = np.diff(nodes, prepend=-np.inf, append=np.inf) > NEAR_SPIKE
    return np.array(nodes)[is_wide[:-1] & is_wide[1:]]


def _fixed_with_exact_spikes(steps: int, end: float, tolerance: float) -> Plan:
    nodes, weights = quadrature.fixed_nodes(steps)
    values, integrand = yield Request(nodes, True)
    added = weights * np.abs(integrand).reshape(len(nodes), -1).sum(1)
    spikes = added > SPIKE / steps * np.abs(quadrature.weighted_sum(weights, integrand)).sum()
    if spikes.any():
        values[spikes], integrand[spikes] = yield Request(nodes[spikes], False)
    return quadrature.fixed_integral(values, integrand, end, tolerance)
