"""Which nodes of integrated gradients may be evaluated with 16-bit products.

Rounding moves a smooth stretch of the path by about 1e-4 of the scores. It moves a spike by far
more, so spikes, and texts that do not converge, are evaluated again in float32.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp.engine import quadrature
from interp.engine.options import Options
from interp.engine.quadrature import Doubles, Integral, Rule

TIGHT = 0.005  # Below this tolerance, everything is in float32.
MOST_ROUNDED_NODES = 96  # An adaptive rule that needs more is probably chasing the rounding.
SPIKE = 4  # A node is on one if it adds this many times an even share to the scores.
WILD = 0.5  # With an estimated error above this, the path has spikes between the nodes too.


class Request(NamedTuple):
    nodes: Doubles
    rounded: bool


Plan = Generator[Request, tuple[NDArray, NDArray], Integral]
"""A rule that says how precisely it wants its nodes."""


def plan(options: Options, end: float, can_round: bool) -> Plan:
    """`end` is the target's value on the text itself."""
    if can_round and options.tolerance >= TIGHT:
        if options.steps is None:
            budget = min(options.max_nodes, MOST_ROUNDED_NODES)
            result = yield from _follow(quadrature.adaptive(options.tolerance, budget), True)
            if result.converged:
                return result
        else:
            result = yield from _fixed_with_exact_spikes(options.steps, end, options.tolerance)
            if result.error <= WILD:
                return result
    if options.steps is None:
        return (yield from _follow(quadrature.adaptive(options.tolerance, options.max_nodes)))
    return (yield from _follow(quadrature.fixed(options.steps, end, options.tolerance)))


def _follow(rule: Rule, rounded: bool = False) -> Plan:
    nodes = next(rule)
    while True:
        answer = yield Request(nodes, rounded)
        try:
            nodes = rule.send(answer)
        except StopIteration as finished:
            result: Integral = finished.value
            return result


def _fixed_with_exact_spikes(steps: int, end: float, tolerance: float) -> Plan:
    nodes, weights = quadrature.fixed_nodes(steps)
    values, integrand = yield Request(nodes, True)
    added = weights * np.abs(integrand).sum(1)
    spikes = added > SPIKE / steps * np.abs(quadrature.weighted_sum(weights, integrand)).sum()
    if spikes.any():
        values[spikes], integrand[spikes] = yield Request(nodes[spikes], False)
    return quadrature.fixed_integral(values, integrand, end, tolerance)
