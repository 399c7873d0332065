"""A module of floats gives its own outputs and attention, and gradients by step and channel."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import interp
from tests import signal_models as nets
from tests.contracts import check_model
from tests.helpers import distance
from tests.signal_models import NAMES, STEPS, built, log_odds, reference_ig, windows

LAYOUTS = {
    nets.Sensor: lambda x: x,
    nets.ChannelsFirst: lambda x: x.mT,
    nets.StepsFirst: lambda x: x.transpose(0, 1),
    nets.Scaling: lambda x: x,
    nets.Differencing: lambda x: x,
    nets.Normalising: lambda x: x,
}


def wrapped(module, example=None, task="single-label", **options):
    example = windows() if example is None else example
    return interp.wrap(module, example=example, task=task, **options)


def assert_own(result, module, *arguments):
    with torch.no_grad():
        np.testing.assert_allclose(result.logits, module(*arguments)[0], atol=2e-5)
    np.testing.assert_allclose(result.scores["attention"], module.weights[0], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"lift": False}], ids=["lifted", "as it is"])
@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_classifier_in_any_layout(kind, options):
    module, laid_out, x = built(kind), LAYOUTS[kind], windows()
    model = wrapped(module, laid_out(x), **options)
    result = interp.explain(model, laid_out(windows(3, seed=1)))[2]
    window = windows(3, seed=1)[2]
    assert_own(result, module, laid_out(window[None]))
    np.testing.assert_array_equal(result.signal, window)
    expected = reference_ig(
        module,
        lambda net, point: log_odds(net(laid_out(point[None]))[0], result.explained),
        window,
        x.mean((0, 1)),
    )
    assert result.convergence.converged
    assert distance(result.channel_scores["ig"], expected) < 0.01
    np.testing.assert_allclose(result.scores["ig"], result.channel_scores["ig"].sum(1), atol=1e-5)


def test_as_many_steps_as_channels():
    module, x = built(nets.ChannelsFirst), windows(3, 3)
    (result,) = interp.explain(wrapped(module, x.mT), x[:1].mT)
    assert_own(result, module, x[:1].mT)
    np.testing.assert_array_equal(result.signal, x[0])


@pytest.mark.parametrize(
    "kind,engine", [(nets.Forecaster, "fused"), (nets.Residual, "fused"), (nets.Residual, "captum")]
)
def test_a_forecast_is_a_value_in_its_unit(kind, engine):
    module, x = built(kind), windows(steps=6)
    names = [f"t+{ahead + 1}" for ahead in range(module.out.out_features)]
    model = wrapped(module, x, "regression", outputs=names, unit="MW", channels=NAMES)
    (result,) = interp.explain(model, x[:1], target_class="t+2", engine=engine)
    assert_own(result, module, x[:1])
    assert result.probabilities is None and result.prediction is None
    np.testing.assert_array_equal(result.values, result.logits)
    assert "t+2" in result.outcome and result.outcome.endswith(" MW")
    expected = reference_ig(module, lambda net, at: net(at[None])[0, 1], x[0], x.mean((0, 1)))
    assert distance(result.channel_scores["ig"], expected) < 0.01
    assert "ig: heat" in result.to_frame() and result.to_dict()["unit"] == "MW"


def test_ragged_windows_with_lengths_or_as_a_list():
    module, x, lengths = built(nets.Ragged), windows(6), torch.tensor([16, 5, 9, 12, 3, 16])
    x[torch.arange(STEPS) >= lengths[:, None]] = 0
    own = [window[:length] for window, length in zip(x, lengths, strict=True)]
    model = wrapped(module, (x, lengths))
    means = torch.cat(own).mean(0)  # Padding is no part of what is usual.
    for given in ((x, lengths), own, {"x": x, "lengths": lengths}):
        results = interp.explain(model, given)
        assert [len(each.scores["ig"]) for each in results] == lengths.tolist()
        assert_own(results[1], module, x[1:2, :5], lengths[1:2])
    expected = reference_ig(
        module,
        lambda net, at: log_odds(net(at[None], lengths[1:2])[0], results[1].explained),
        own[1],
        means,
    )
    assert distance(results[1].channel_scores["ig"], expected) < 0.01
    with pytest.raises(interp.InterpError, match=r"end in zeros.*lengths"):
        interp.explain(model, x)


def test_static_inputs_are_each_windows_own_and_held_fixed():
    module, weekly, static = built(nets.WithStatic), windows()[..., 0], windows(seed=2)[:, 0, :2]
    model = wrapped(module, (static, weekly))
    with pytest.warns(UserWarning, match="'static', which is held fixed"):
        result = interp.explain(model, (static[:4], weekly[:4]))[3]
    assert_own(result, module, static[3:4], weekly[3:4])
    expected = reference_ig(
        module,
        lambda net, at: log_odds(net(static[3:4].double(), at.T)[0], result.explained),
        weekly[3, :, None],
        weekly.mean(),
    )
    assert distance(result.channel_scores["ig"], expected) < 0.01


def test_the_reference_gives_the_baseline_and_zero_can_be_chosen():
    module, x, train = built(nets.Sensor, outputs=1), windows(8), windows(200, seed=5) + 0.4
    model = wrapped(module, x, "regression", reference=train)
    for baseline, start in (("auto", train.mean((0, 1))), ("zero", torch.zeros(3))):
        (result,) = interp.explain(model, x[:1], baseline=baseline)
        change = module(x[:1]) - module(start.expand(1, STEPS, 3))
        assert result.scores["ig"].sum() == pytest.approx(change.item(), abs=2e-3)


@pytest.mark.parametrize("fill", ["mean", "line"])
def test_a_steps_effect_is_the_mean_over_the_spans_that_cover_it(fill):
    module, x = built(nets.Sensor, outputs=1), windows()
    model, window = wrapped(module, x, "regression"), x[0].numpy()
    (result,) = interp.explain(model, x[:1], "loo", span=3, fill=fill)

    def effect(first):
        gone = np.arange(max(first, 0), min(first + 3, STEPS))
        kept, changed = np.setdiff1d(np.arange(STEPS), gone), window.copy()
        lines = np.stack([np.interp(gone, kept, each) for each in window[kept].T], 1)
        changed[gone] = x.mean((0, 1)) if fill == "mean" else lines
        return (module(x[:1]) - module(torch.from_numpy(changed)[None])).item()

    expected = [np.mean([effect(step - back) for back in range(3)]) for step in range(STEPS)]
    np.testing.assert_allclose(result.scores["loo"], expected, atol=1e-5)


@pytest.mark.parametrize(
    "source",
    [
        lambda x, y: TensorDataset(x, y),
        lambda x, y: DataLoader(TensorDataset(x, y), 7, shuffle=True),
        lambda x, y: x.numpy().astype(np.float64),
    ],
)
def test_the_example_may_be_data(source):
    module, x = built(nets.ChannelsFirst), windows().mT
    model = wrapped(module, source(x, torch.arange(len(x)) % 4))
    assert_own(interp.explain(model, x[:1])[0], module, x[:1])
    np.testing.assert_allclose(model.domain.channels.means, x.mean((0, 2)), atol=1e-5)


@pytest.mark.parametrize(
    "kind,options,message",
    [
        (nets.OneStep, {}, "whole window as a single step"),
        (nets.OverUnits, {}, "over .*units"),
        (nets.Sensor, {"task": None}, "needs `example=`, and `task=`"),
        (nets.Sensor, {"channels": ["a", "b"]}, "have 3 channels"),
        (nets.Sensor, {"channels": ["a", "b", "A"]}, "repeat a name"),
        (nets.Sensor, {"example": torch.zeros(4, STEPS, 3)}, "example is constant"),
        (nets.Sensor, {"example": windows()[..., :2]}, "Check the channels"),
        (nets.Sensor, {"reference": windows()[..., :2]}, "3 channels, and `reference=` has 2"),
        (nets.Sensor, {"max_tokens": 5}, "for models of texts"),
        (nets.Sensor, {"outputs": ["a"], "task": "regression"}, "4"),
    ],
)
def test_refusals_name_their_cause(kind, options, message):
    with pytest.raises(interp.InterpError, match=message):
        wrapped(built(kind), **options)


@pytest.mark.parametrize(
    "kind,task", [(nets.Scaling, "single-label"), (nets.Forecaster, "regression")]
)
def test_the_contracts_hold(kind, task):
    labels = torch.arange(5) % 4 if task == "single-label" else windows(5)[:, 0]
    check_model(wrapped(built(kind), task=task), interp.Data((windows(5), labels)))


@pytest.mark.parametrize(
    "kind,task", [(nets.Scaling, "multi-label"), (nets.ChannelsFirst, "regression")]
)
def test_a_saved_module_keeps_its_layout_scaling_and_names(kind, task, tmp_path):
    module, x = built(kind), LAYOUTS[kind](windows())
    unit = "MW" if task == "regression" else None
    model = wrapped(module, x, task, channels=NAMES, classes=list("abcd"), unit=unit)
    interp.save(model, tmp_path / "m.safetensors")
    (before,), (after,) = (
        interp.explain(each, x[:1]) for each in (model, interp.load(tmp_path / "m.safetensors"))
    )
    assert_own(after, module, x[:1])
    assert (after.channels, after.outcome, after.task) == (tuple(NAMES), before.outcome, task)
    assert distance(after.channel_scores["ig"], before.channel_scores["ig"]) < 1e-3
    assert "heat (mean" in str(interp.describe(tmp_path / "m.safetensors"))


def test_a_module_without_a_spec_is_not_saved(tmp_path):
    with pytest.raises(interp.InterpError, match="no checkpoint"):
        interp.save(wrapped(built(nets.Residual), task="regression"), tmp_path / "m.safetensors")
