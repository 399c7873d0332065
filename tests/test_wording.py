"""The short phrases that pages and the terminal share, and the part that each method plays."""

import pytest

from interp.engine.options import Options
from interp.errors import InterpError
from interp.methods.registry import find_methods
from interp.records import TEXT_NOUNS, Convergence, Reading
from interp.runs import wording
from interp.runs.plan import Plan

ESTIMATE = {"mean": 0.5, "low": -0.25, "high": 0.75, "n": 1_200}
SETTINGS = {"target": "logit", "target_class": None, "against": None}


def predicted(counts):
    model = {"classes": [f"c{at}" for at in range(len(counts))], "nouns": TEXT_NOUNS._asdict()}
    return wording.predictions({"accuracy": {"n": 0}, "model": model, "predicted": counts})


def test_numbers_and_lists():
    assert [wording.number(each) for each in (None, -0.001, -1.5)] == ["n/a", "0.00", "−1.50"]
    assert wording.number(1e-7, ".0e") == "1e-07"
    assert wording.share(ESTIMATE) == "50% (−25% to 75%) of 1,200 texts"
    assert wording.with_interval(ESTIMATE | {"low": None}) == "0.50"
    assert wording.small_print(ESTIMATE, ".1f", False) == "−0.2 to 0.8"
    assert [wording.joined(each) for each in ("a", "ab", "abc")] == ["a", "a and b", "a, b and c"]
    assert wording.level_name("partly", ["partly", "faithful"]) == "between faithful and partly"
    assert wording.outcome("ab", {1: 0.5, 0: 0.25}) == "b (50.0%), a (25.0%)"
    assert wording.outcome("ab", {}) == "no label"
    assert predicted([1, 2]) == "The model predicts c1 for 2 texts and c0 for 1 text."
    assert predicted([*range(14, 0, -1)]).endswith("c11 for 3 texts and others for 3.")


def test_how_a_text_was_read():
    plain, failed = Reading(5, 0, 0, 0.0004, None), Convergence(7, 0.125, 0.02, False)
    assert (
        wording.details(plain, TEXT_NOUNS) == ["5 tokens"] and wording.reading_cautions(plain) == []
    )
    assert wording.details(Reading(1, 2, 3, 0.0006, failed), TEXT_NOUNS)[1:] == [
        "3 unknown",
        "2 more cut off",
        "0.1% of the attention on padding or markers",
        "integrated gradients NOT CONVERGED, with an estimated error of 12.50%",
    ]
    assert "at 12.5%" in wording.reading_cautions(plain._replace(convergence=failed))[0]
    converged = plain._replace(convergence=Convergence(7, 0, 0, True))
    assert (
        wording.reading_cautions(converged) == []
        and "integrated gradients converged" in wording.details(converged, TEXT_NOUNS)[1]
    )


@pytest.mark.parametrize(
    "changes,expected",
    [
        ({}, "logit of the predicted class"),
        (
            {"target_class": "a", "against": "label"},
            "logit of the class a against each text's label",
        ),
    ],
)
def test_what_was_explained(changes, expected):
    model = {"nouns": TEXT_NOUNS._asdict(), "deviations": []}
    assert wording.explained({"settings": SETTINGS | changes, "model": model}) == expected


@pytest.mark.parametrize(
    "named,sample,order",
    [
        ("lime,loo,grad-norm,ig", 5, "attention ig loo grad-norm lime random"),
        ("lime,grad-norm,loo", 5, "attention loo grad-norm lime random"),
        ("lime,grad-norm,loo", 0, "attention grad-norm"),
        ("random,ig,attention", 0, "attention ig random"),
    ],
)
def test_the_reference_follows_attention(named, sample, order, model):
    setup = Plan(find_methods(named), [], Options(), None, sample).setup(model)
    assert [each.name for each in setup.methods] == order.split()
    assert setup.reference is setup.methods[1]
    assert setup.yardstick.strip("|") == setup.reference.name
    assert setup.yardstick.startswith("|") == setup.reference.signed


@pytest.mark.parametrize("limit,sample", [(0, 5), (1, -1), (1, 0)])
def test_a_plan_that_cannot_be_carried_out(limit, sample, model):
    with pytest.raises(InterpError, match="limit must|sample must" if sample else "Add ig"):
        Plan(find_methods("loo"), [], Options(), limit, sample).setup(model)
