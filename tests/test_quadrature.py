import numpy as np
import pytest
from scipy.special import expit

import interp
from interp.engine import quadrature
from interp.engine.panels import weigh_panels
from tests.helpers import distance, model_of, plain_model, random_choices, random_texts


def solve(rule, antiderivatives, slopes):
    nodes = next(rule)
    try:
        while True:
            nodes = rule.send((antiderivatives(nodes[:, None]).sum(1), slopes(nodes[:, None])))
    except StopIteration as stop:
        ends = antiderivatives(np.array([[0.0], [1.0]]))
        return stop.value, ends[1] - ends[0]


def spiky(width, centre=0.3137):
    """Three tokens on smooth curves, and a step that they share unevenly."""
    smooth, step = np.array([1.0, -2.0, 0.5]), np.array([3.0, 1.0, -2.0])
    return (
        lambda a: smooth * np.sin(2 * a) + step * expit((a - centre) / width),
        lambda a: (
            2 * smooth * np.cos(2 * a)
            + step * expit((a - centre) / width) * expit((centre - a) / width) / width
        ),
    )


def test_a_narrow_spike_defeats_fifty_fixed_nodes_and_not_the_adaptive_rule():
    path = spiky(1e-4)
    fixed, truth = solve(quadrature.fixed(50, path[0](np.ones((1, 1))).sum(), 0.01), *path)
    assert distance(fixed.scores, truth) > 0.3
    assert not fixed.converged and fixed.residual == pytest.approx(-2, abs=0.01)
    adaptive, _ = solve(quadrature.adaptive(0.01, 1000), *path)
    assert adaptive.converged and distance(adaptive.scores, truth) < 0.005
    assert len(adaptive.nodes) < 60


@pytest.mark.parametrize("seed", range(40))
def test_the_error_estimate_bounds_the_error(seed):
    random = np.random.default_rng(seed)
    path = spiky(10 ** random.uniform(-7, -1), random.uniform(0.01, 0.99))
    result, truth = solve(quadrature.adaptive(0.01, 1000), *path)
    assert result.converged and distance(result.scores, truth) <= result.error <= 0.01


def test_errors_that_cancel_in_the_sum_are_found():
    sign = np.array([1.0, -1.0])
    result, truth = solve(
        quadrature.adaptive(0.01, 1000),
        lambda a: sign * np.sin(40 * a) + a,
        lambda a: sign * 40 * np.cos(40 * a) + 1,
    )
    assert distance(result.scores, truth) < 0.01


def test_a_smooth_path_takes_the_first_nodes_only():
    powers = np.arange(1, 5)
    result, truth = solve(
        quadrature.adaptive(0.01, 1000), lambda a: a**powers, lambda a: powers * a ** (powers - 1)
    )
    assert len(result.nodes) == quadrature.FIRST_NODES
    np.testing.assert_allclose(result.scores, truth, rtol=1e-6)


def test_the_budget_is_kept_and_reported():
    result, _ = solve(quadrature.adaptive(0.01, 12), *spiky(1e-5))
    assert len(result.nodes) == 12 and not result.converged


def test_a_true_jump_ends_unconverged_at_the_narrowest_panel():
    result, _ = solve(quadrature.adaptive(0.01, 10_000), lambda a: a + (a > 0.4), np.ones_like)
    assert not result.converged and len(result.nodes) < 100
    assert result.residual == pytest.approx(-1)


def test_a_flat_path_converges_to_zero():
    result, _ = solve(quadrature.adaptive(0.01, 1000), np.ones_like, np.zeros_like)
    assert result.converged and result.scores == 0


def test_a_spike_is_not_traced_where_its_direction_is_known():
    result, truth = solve(quadrature.adaptive(0.01, 1000), *spiky(1e-2))
    assert distance(result.scores, truth) < 0.002 and len(result.nodes) <= 20


@pytest.mark.parametrize("seed", range(40))
def test_spikes_close_together_keep_their_own_directions(seed):
    random = np.random.default_rng(seed)
    smooth, steps = random.normal(size=12), random.normal(0.3, 1, size=(3, 12))
    centres = random.uniform(0.1, 0.9) + random.normal(size=3) * 10 ** random.uniform(-3, -1.5)
    widths = 10 ** random.uniform(-4, -1.5, 3)
    result, truth = solve(
        quadrature.adaptive(0.01, 1000),
        lambda a: smooth * np.sin(2 * a) + np.arctan((a - centres) / widths) @ steps,
        lambda a: 2 * smooth * np.cos(2 * a) + widths / (widths**2 + (a - centres) ** 2) @ steps,
    )
    assert result.converged and distance(result.scores, truth) < 0.01


@pytest.mark.parametrize("width", [1e-3, 1e-1])
def test_a_gradient_that_lacks_a_part_does_not_converge(width):
    values, slopes = spiky(width)
    result, _ = solve(quadrature.adaptive(0.01, 300), lambda a: values(a) + 0.2 * a**2, slopes)
    assert not result.converged and result.residual == pytest.approx(-0.6, abs=0.1)


@pytest.mark.parametrize("seed", [8, 12, 15])
def test_texts_of_a_few_tokens_keep_the_tolerance(seed):
    """Their spikes' directions can agree by chance."""
    model = model_of(plain_model(seed, 4.0, **random_choices(seed)))
    texts = [text for text in random_texts(60, seed, 9) if len(text.split()) <= 3]
    usual, fine = (interp.explain(model, texts, steps=steps) for steps in (None, 4_000))
    for ours, truth in zip(usual, fine, strict=True):
        assert (
            np.abs(ours.scores["ig"] - truth.scores["ig"]).sum()
            < 0.01 * np.abs(truth.scores["ig"]).sum()
        )


def test_a_steps_channels_count_as_one_token():
    """Counted apart, short windows of many channels passed for long ones, and missed their 1%."""
    (values, slopes), nodes = spiky(1e-2), np.linspace(0, 1, 40)[:, None]
    path, by_step = (nodes[:, 0], values(nodes).sum(1)), slopes(nodes)
    by_channel = by_step[:, :, None].repeat(16, 2) / 16
    np.testing.assert_allclose(
        weigh_panels(*path, by_channel)[1].sum(), weigh_panels(*path, by_step)[1].sum(), rtol=1e-6
    )
