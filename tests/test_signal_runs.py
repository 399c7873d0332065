"""Verdicts, errors and pages for models of signals whose truth is known by construction."""

import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
import torch

import interp
from interp.repairing.texts import divide
from interp.runs.cautions import setup_faults
from interp.runs.comparison import Comparison
from interp.runs.signal_findings import signal_findings
from interp.runs.verdict import judge
from tests.browsers import LAPTOP, PHONE, needs_browser
from tests.signal_models import NAMES, Constructed, events
from tests.test_findings import near
from tests.test_influence import made

X, SIGNS, STARTS = events()
AREAS = X[..., 1].sum(1) * 0.3
OF_TEXT = re.compile(r"\b(words?|texts?|tokens?|vocabulary|sentences?|delet\w+)\b", re.IGNORECASE)


def constructed(looks_at, outputs=2, **options):
    task = {"task": "regression", "unit": "kWh"}
    if outputs == 2:
        task = {"task": "single-label", "classes": ["drop", "surge"]}
    module = Constructed(looks_at, outputs, **options).eval()
    return interp.wrap(module, example=X, channels=NAMES, **task)


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    data = {"x": X, "y": SIGNS, "site": np.array(["north", "south", "south"] * 20)}
    folder = tmp_path_factory.mktemp("honest")
    return interp.analyze(
        constructed(1), data, folder, sample=40, by="site", formats=["csv", "tex"]
    )


@pytest.fixture(scope="module")
def misleading(tmp_path_factory):
    return interp.analyze(constructed(2, 1), (X, AREAS), tmp_path_factory.mktemp("bad"), sample=24)


def test_attention_on_the_deciding_event_is_faithful(honest):
    verdict = honest.verdict
    assert (verdict["level"], verdict["borderline"]) == ("faithful", False)
    assert verdict["fills"] == {"mean": "faithful", "line": "faithful"} and verdict["beats_latest"]
    assert honest.channels["channel"][0] == "heat" and honest.channels["share"][0] > 0.9
    assert honest.summary["accuracy"]["mean"] == 1 and honest.summary["settings"]["span"] == 4


@pytest.mark.parametrize("flank,missed", [(3, False), (4, True)])
def test_a_deciding_step_is_missed_unless_it_shares_a_span_with_a_seen_one(
    flank, missed, monkeypatch
):
    steps = np.arange(X.shape[1])
    influence = 10.0 * (steps == 10) + 9.0 * (steps == 10 - flank)
    evidence = made(influence, decides=[10 - flank])
    monkeypatch.setattr("interp.measures.influence.gather_evidence", lambda cases: [evidence])
    monkeypatch.setattr("interp.measures.heat_map.at_resolution", lambda *_: 1.0 * (steps == 10))
    (result,) = interp.explain(constructed(1), X[:1], span=4, verdict=True)
    assert (result.verdict["missed_word"] is not None) == missed


def test_attention_on_an_idle_event_is_unfaithful(misleading):
    verdict = misleading.verdict
    assert verdict["fills"] == {"mean": "unfaithful", "line": "unfaithful"}
    assert verdict["blind_spots"]["mean"] > 0.9 and not verdict["beats_latest"]
    assert misleading.channels["channel"][0] == "heat"
    missed = misleading.table("influence")
    assert (np.abs(missed["position"] - STARTS[missed["example"]] - 1.5) <= 2).all()


def test_the_channels_shares_are_those_of_each_windows_scores(honest):
    sizes = np.array(
        [np.abs(x.channel_scores["ig"]).sum(0) for x in interp.explain(constructed(1), X)]
    )
    expected = (sizes / sizes.sum(1, keepdims=True)).mean(0)
    np.testing.assert_allclose(
        honest.channels.set_index("channel")["share"][NAMES], expected, atol=1e-3
    )


def test_profiles_are_the_mean_attention_of_each_class(honest):
    module = Constructed(1, 2)
    weights = (30 * module.rnn(torch.from_numpy(X))[0][..., 2].abs()).softmax(1).detach().numpy()
    for sign, group in enumerate(honest.summary["profiles"]["groups"]):
        assert (group["output"], group["n"]) == (("drop", "surge")[sign], 30)
        np.testing.assert_allclose(
            group["attention"], 48 * weights[sign == SIGNS].mean(0), atol=1e-3
        )


def test_attention_on_the_last_step_is_positional(tmp_path, no_report):
    verdict = interp.analyze(constructed("the end"), X, tmp_path, sample=20).verdict
    assert verdict["level"] == "unfaithful" and "position" in verdict["headline"]


def test_where_the_latest_steps_decide_attention_adds_nothing(tmp_path, no_report):
    noise = np.random.default_rng(0).normal(size=X.shape).astype(np.float32)
    model = interp.wrap(Constructed("the end", forgets=True), example=noise, task="regression")
    verdict = interp.analyze(model, noise, tmp_path, sample=24).verdict
    assert verdict["beats_latest"] is False
    assert any("latest steps do decide" in each["answer"] for each in verdict["findings"])


def test_fills_that_disagree_make_the_verdict_depend(honest, misleading):
    verdict = judge(honest.summary | {"other_fill": misleading.summary["other_fill"]})
    assert verdict["depends_on_fill"] and verdict["between"] == ["unfaithful", "faithful"]
    assert verdict["borderline"] and verdict["headline"].startswith("It depends")


def test_a_regressors_error_stands_beside_a_naive_one(misleading):
    own = Constructed(2)(torch.from_numpy(X))[:, 0].detach().numpy()
    (errors,) = misleading.summary["errors"]
    assert errors["rmse"]["mean"] == pytest.approx(np.sqrt(np.mean((own - AREAS) ** 2)), rel=1e-3)
    assert errors["naive_rmse"]["mean"] == pytest.approx(AREAS.std(), rel=1e-4)
    assert errors["r_squared"] == pytest.approx(1 - np.mean((own - AREAS) ** 2) / AREAS.var(), 1e-3)
    page = prose(misleading.page)
    assert "kWh" in page and not re.search("probabilit|log-odds|accura", page)


def test_the_unit_of_a_regressor_changes_no_verdict(misleading, tmp_path, no_report):
    class InWatts(Constructed):
        def forward(self, x):
            return 5e4 + 1e3 * super().forward(x)

    model = interp.wrap(InWatts(2), example=X, task="regression", channels=NAMES)
    run = interp.analyze(model, X, tmp_path, sample=24)
    for key in ("recall", "blind_spots"):
        assert run.verdict[key]["mean"] == pytest.approx(misleading.verdict[key]["mean"], abs=0.02)
    for column, factor in (("permutation_change", 1e3), ("erasure", 1)):
        np.testing.assert_allclose(run.examples[column], factor * misleading.examples[column], 0.01)


def test_a_forecast_from_a_table(tmp_path, no_report):
    walk = np.random.default_rng(0).normal(size=(400, 3)).cumsum(0) / 10
    table = pd.DataFrame(walk, columns=NAMES).assign(site=np.arange(400) // 200)
    data = interp.Windows(table, 12, 2, NAMES, "heat", 2, "site")
    model = interp.wrap(Constructed(1, 2), example=data, task="regression")
    run = interp.analyze(model, data, tmp_path, methods="attention,ig", sample=0)
    lasts = np.concatenate([np.arange(11, 198, 2), np.arange(211, 398, 2)])
    for ahead, errors in enumerate(run.summary["errors"], 1):
        naive = np.sqrt(np.mean((walk[lasts + ahead, 1] - walk[lasts, 1]) ** 2))
        assert (errors["output"], errors["naive"]) == (f"t+{ahead}", "the last value")
        assert errors["naive_rmse"]["mean"] == pytest.approx(naive, rel=1e-4)
    assert 12 <= run.summary["data"]["clusters"] < len(lasts) / 5


def prose(path):
    page = re.sub(r"(?s)<(script|style).*?</\1>", "", path.read_text())
    labels = " ".join(re.findall(r'(?:alt|title|aria-label|placeholder)="([^"]*)"', page))
    return unescape(re.sub(r"<[^>]*>", " ", page) + labels)


def test_nothing_about_signals_speaks_of_text(honest, misleading, tmp_path):
    other = interp.analyze(constructed(2), (X, SIGNS), tmp_path / "other", sample=20)
    both = interp.write_report(honest, other, out=tmp_path / "both")
    explained = interp.explain(constructed(1), X[:2], ["attention", "ig", "loo"], verdict=True)
    (tmp_path / "e.html").write_text(explained.to_html())
    for page in (honest.page, misleading.page, both.page, tmp_path / "e.html"):
        assert not OF_TEXT.findall(prose(page)), page
    for run in (honest, misleading):
        said = [run.methods_paragraph, run._repr_html_(), *run.verdict["sentences"], *run.cautions]
        assert not OF_TEXT.findall(re.sub(r"(?s)<style.*?</style>|<[^>]*>", "", " ".join(said)))
    assert "60 windows" in prose(both.page) and explained[0].verdict["level"] == "faithful"
    with pytest.raises(interp.InterpError, match="predict values"):
        interp.write_report(honest, misleading, out=tmp_path / "mixed")


def test_a_figure_holds_the_windows_own_numbers():
    (result,) = interp.explain(constructed(1), X[:1])
    figure = result.figure()
    for line, channel in zip(figure.axes[0].collections[0].get_segments(), X[0].T, strict=True):
        # The axis runs downwards, so a higher value has a smaller height.
        assert np.corrcoef(np.interp(np.arange(48), *line.T), channel)[0, 1] < -0.999
    attention, ig = (axes.images[0].get_array()[..., 3] for axes in figure.axes)  # Their opacity.
    assert attention[0].argmax() == result.scores["attention"].argmax()
    assert ig.argmax() == np.abs(result.channel_scores["ig"].T).argmax()
    labels = [each.get_text() for each in figure.findobj(lambda part: hasattr(part, "get_text"))]
    assert set(NAMES) <= set(labels)


@needs_browser
@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_page_in_a_browser(honest, misleading, visit, size):
    for run in (honest, misleading):
        page = visit(run.page, size=size)
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert not OF_TEXT.findall(page.inner_text("body"))
        assert all(name in page.inner_text("#explorer") for name in NAMES)


def test_the_commands_take_a_table_and_a_class(cli, tmp_path):
    table = pd.DataFrame(X.reshape(-1, 3), columns=NAMES).assign(area=AREAS.repeat(48))
    table.to_csv("plant.csv", index=False)
    torch.save(Constructed(1).state_dict(), "net.pt")
    (tmp_path / "net.py").write_text("from tests.signal_models import Constructed as Net")
    model = "net.pt", "--module", "net.py:Net", "--arg", "looks_at=1", "--unit", "kWh"
    data = "--data", "plant.csv", "--window", 48, "--channels", ",".join(NAMES)
    assert "--task" in cli("explain", *model, *data).err
    model += "--task", "regression"
    shown = cli("explain", *model, *data, "--rows", 3, "--html", "e.html", "--png", "e.png")
    value = Constructed(1)(torch.from_numpy(X[3:4])).item()
    assert shown.code == 0 and f"{value:.3g}"[:3] in shown.out and "heat" in shown.out
    assert (tmp_path / "e.png").stat().st_size and not OF_TEXT.findall(shown.out)
    done = cli("analyze", *model, *data, "--label-column", "area", "--sample", 20, "--json")
    summary = json.loads(done.out)
    assert summary["channels"][0]["channel"] == "heat" and summary["errors"][0]["r_squared"] > 0.5


@pytest.mark.parametrize(
    "over,latest,answer",
    [(0.08, 0.1, "Yes."), (0.06, 0.59, "No, or not clearly."), (0.06, 0.61, "No. The latest")],
)
def test_the_finding_on_the_latest_steps(over, latest, answer):
    influence = {"latest": near(latest), "over_latest": near(over), "recall": near(0.7)}
    (found,) = signal_findings({"influence": influence})
    assert found["answer"].startswith(answer) and found["evidence"].endswith("Attention has 0.70.")
    assert not signal_findings({"influence": influence | {"latest": near(latest, n=19)}})


@pytest.mark.parametrize(
    "shares,answer",
    [
        ((0.5, 0.3), "Mostly 'load'."),
        ((0.4, 0.35), "Above all 'load'."),
        ((0.4, 0.37), "No single"),
    ],
)
def test_the_finding_on_the_channels(shares, answer):
    channels = [{"channel": name} | near(x) for name, x in zip(NAMES, shares, strict=False)]
    (found,) = signal_findings({"influence": {}, "channels": channels})
    assert found["answer"].startswith(answer) and f"'heat' {shares[1]:.0%}" in found["evidence"]
    assert not signal_findings({"influence": {}, "channels": channels[:1]})


def test_a_regressors_profiles_are_by_output_and_of_any_length(tmp_path, no_report):
    ragged = [X[0, :20], X[1, :40], X[2, :10]]
    model = interp.wrap(Constructed(1, 2), example=X, task="regression")
    summary = interp.analyze(model, ragged, tmp_path, methods="ig").summary
    profiles = summary["profiles"]
    assert summary["settings"]["span"] is None and summary["data"]["clusters"] is None
    assert profiles["steps"] is None and [each["n"] for each in profiles["groups"]] == [3, 3]
    for group in profiles["groups"]:
        sizes = [np.abs(x.scores["ig"]) for x in interp.explain(model, ragged, "ig")]
        expected = np.mean([each.repeat(40 // len(each)) / each.mean() for each in sizes], 0)
        np.testing.assert_allclose(group["attribution"], expected, atol=0.02)


def test_regressors_are_compared_by_their_errors(misleading, tmp_path, no_report):
    class Off(Constructed):
        def forward(self, x):
            return super().forward(x) + 4 * (x[:, :1, 0] > 0)

    model = interp.wrap(Off(2), example=X, task="regression")
    other = interp.analyze(model, (X[:50], AREAS[:50]), tmp_path, methods="ig", sample=0)
    found = Comparison([misleading, other]).summary
    own = {
        net: net(2)(torch.from_numpy(X[:50]))[:, 0].detach().numpy() for net in (Constructed, Off)
    }
    for net, values in own.items():
        expected = np.sqrt(np.mean((values - AREAS[:50]) ** 2))
        assert found["models"][net.__name__]["rmse"]["mean"] == pytest.approx(expected, 1e-3)
    assert found["pairs"][0]["same_prediction"]["mean"] == pytest.approx((X[:50, 0, 0] <= 0).mean())
    assert "Constructed is more accurate than Off" in " ".join(found["conclusion"]["sentences"])
    assert "lacks them: 10 windows of Constructed." in found["differences"][-1]


def test_the_windows_of_one_recording_stay_on_one_side_of_a_repair():
    x, model = events(200)[0], constructed(1)
    source = interp.Data({"x": x, "subject": np.arange(200) // 10})
    division = divide(model, model.domain.read(source, "train"), source, None)
    tuning, validation, test = ([each.cluster for each in part] for part in division[:3])
    assert not set(test) & {*tuning, *validation} and len(set(tuning) & set(validation)) <= 1
    assert len(set(test[:10])) > 2  # So that the first few are a fair sample.


@pytest.mark.parametrize(
    "r_squared,count,warns", [(-0.1, 30, True), (0.1, 30, False), (-1, 29, False)]
)
def test_a_regressor_that_is_worse_than_the_mean(r_squared, count, warns, misleading):
    errors = misleading.summary["errors"][0] | {"r_squared": r_squared, "rmse": near(2.5, n=count)}
    faults = setup_faults(misleading.summary | {"errors": [errors]})
    assert ["2.5" in each and "labels' mean" in each for each in faults] == [True] * warns
