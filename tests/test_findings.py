"""Each finding, piece of advice and caution, from summaries that are written by hand."""

import pytest

from interp.records import TEXT_NOUNS
from interp.runs.cautions import find_cautions, setup_faults
from interp.runs.pooling import pool_seeds
from interp.runs.verdict import judge


def near(mean, reach=0.02, n=100):
    return {"mean": mean, "low": mean - reach, "high": mean + reach, "n": n, "missing": 0}


def summary_of(recall=0.8, blind=0.03, gains=(0.4, 0.5, 0.2), shuffled=0.3, counted=100, **parts):
    """`gains` are over random words: of attention, of ig and of loo."""
    drops = [
        {"measure": "comprehensiveness", "method": method, "minus_random": near(gain)}
        | near(gain + 0.05)
        for method, gain in zip(("attention", "ig", "loo", "random"), (*gains, 0), strict=True)
    ]
    data = {"sampled": 100, "different": 100, "analysed": 100, "available": 100, "failed": 0}
    trust = dict.fromkeys(["unknown_tokens", "known_in_lower_case", "training_texts"], 0)
    summary = {
        "model": {"nouns": TEXT_NOUNS._asdict(), "confidence": "probability", "notes": []}
        | {"classes": ["a", "b"], "family": "f", "max_tokens": 9, "fingerprint": str(recall)}
        | {"deviations": [], "channels": [], "unit": ""},
        "settings": {"target": "log-odds", "target_class": None, "against": None},
        "data": data | {"copies": 0, "clusters": None, "blank_rows": 0, "failures": {"Why.": 1}},
        "methods": {
            "attention": {"signed": False},
            "ig": {"signed": True},
            "loo": {"signed": True},
        },
        "influence": {
            "recall": near(recall, n=counted),
            "blind_spots": near(blind, n=counted),
            "decided_unseen": near(0, 0, counted),
            "missed": [],
            "pattern": None,
            "text_levels": {},
        },
        "faithfulness": drops,
        "attention_tests": {"permutation_change": near(shuffled), "uniform_flips": near(0.07)},
        "trust": trust | {"tokens": 1_000, "padding_attention": 0, "ig": None},
        "accuracy": near(0.9),
        "chance": {"accuracy": 0.5, "best_accuracy": 0.9, "best_order": ["b", "a"]},
    }
    return summary | {key: summary[key] | changes for key, changes in parts.items()}


def finding(number, **figures):
    return judge(summary_of(**figures))["findings"][number - 1]


@pytest.mark.parametrize(
    "recall,blind,answer,doubt",
    [
        (0.8, 0.03, "Yes.", None),
        (0.61, 0.03, "In part, and perhaps", "A yes needs a recall of 0.6."),
        (0.8, 0.09, "In part, and perhaps", "A yes needs blind spots in under 10%."),
        (0.4, 0.03, "In part.", "A yes needs a recall of 0.6."),
        (0.8, 0.2, "In part.", "A yes needs blind spots in under 10%."),
        (0.26, 0.2, "In part, at best.", "A recall under 0.25 means no."),
        (0.4, 0.41, "In part, at best.", "Blind spots in 40% or more mean no."),
        (0.61, 0.39, "In part, at best.", "Blind spots in 40% or more mean no."),
        (0.1, 0.2, "No.", "A recall under 0.25 means no."),
        (0.8, 0.5, "No.", "Blind spots in 40% or more mean no."),
    ],
)
def test_the_first_finding(recall, blind, answer, doubt):
    found = finding(1, recall=recall, blind=blind)
    assert found["answer"].startswith(answer) and found["evidence"].startswith(
        f"Its recall is {recall}"
    )
    assert found["evidence"].endswith(f"of 100 texts. {doubt or ''}".strip())


def test_a_deciding_word_is_given_as_the_reason_where_both_scales_say_yes():
    found = finding(1, influence={"decided_unseen": near(0.06)})
    assert found["answer"] == "In part."
    assert "One overlooked word decides 6% (4% to 8%) of 100 texts" in found["evidence"]


def test_the_first_finding_counts_the_texts_that_it_rests_on():
    assert "Left out: 21 of the 100 texts" in finding(1, counted=79)["evidence"]
    assert "Left out" not in finding(1)["evidence"]
    assert finding(1, counted=19)["answer"] == finding(1, counted=1)["answer"] == "Not settled."
    assert "overlooks" not in finding(1, influence={"pattern": "uniform"})["evidence"]
    assert finding(1, influence={"pattern": "position"})["answer"].startswith("No. It always")


@pytest.mark.parametrize(
    "recall,gain,answer",
    [
        (0.8, 0.375, "Yes."),
        (0.8, 0.37, "In part."),
        (0.4, 0.4, "In part. They do, but"),
        (0.61, 0.4, "In part. They do, but"),
        (0.4, 0.1, "In part."),
        (0.4, 0.02, "No, or no more than random"),
    ],
)
def test_the_second_finding(recall, gain, answer):
    found = finding(2, recall=recall, gains=(gain, 0.5, 0.2))
    assert found["answer"].startswith(answer) and f"by {gain + 0.05:.2f} (" in found["evidence"]
    assert "is 0.05, and for the top words of integrated gradients 0.55" in found["evidence"]


@pytest.mark.parametrize(
    "recall,shuffled,answer",
    [
        (0.8, 0.1, "Yes."),
        (0.8, 0.09, "No, as is usual"),
        (0.4, 0.1, "In part. It uses them"),
        (0.4, 0.09, "No. Other weights"),
    ],
)
def test_the_third_finding(recall, shuffled, answer):
    found = finding(3, recall=recall, shuffled=shuffled)
    assert found["answer"].startswith(answer) and "change 7% (5% to 9%) of 100" in found["evidence"]


@pytest.mark.parametrize(
    "figures,advice",
    [
        ({"recall": 0.4}, "Show integrated gradients"),
        ({"recall": 0.1, "gains": (0.9, 0.2, 0.5)}, "Show leave-one-out"),
        ({"influence": {"text_levels": {"unfaithful": 7}}}, "misleads on 7 of these 100"),
        ({"recall": 0.61, "data": {"different": 900}}, "again with `sample=400`"),
        ({"recall": 0.61, "data": {"different": 250}}, "again with `sample=250`"),
        ({"recall": 0.61, "data": {"available": 101}}, "`limit=400` and `sample=400`"),
        ({"recall": 0.61, "data": {"available": 101, "failed": 1}}, "on 400 different texts"),
        ({"counted": 0}, "more of them will not help"),
    ],
)
def test_the_advice(figures, advice):
    assert advice in judge(summary_of(**figures))["advice"]


@pytest.mark.parametrize(
    "parts,caution,is_fault",
    [
        ({"trust": {"unknown_tokens": 150, "padding_attention": 0.005}}, None, False),
        ({"trust": {"unknown_tokens": 160}}, "16% of the 1,000 tokens are unknown", False),
        ({"trust": {"unknown_tokens": 500}}, "50% of the 1,000 tokens are unknown", True),
        ({"trust": {"unknown_tokens": 155, "known_in_lower_case": 9}}, None, False),
        ({"trust": {"unknown_tokens": 10, "known_in_lower_case": 10}}, "capital letters", True),
        ({"trust": {"padding_attention": 0.006}}, "0.6% of the attention", False),
        ({"trust": {"training_texts": 3}}, "trained on 3 of these 100", False),
        ({"trust": {"ig": {"unconverged_texts": 2}}}, "converge on 2 texts", False),
        ({"trust": {"ig": {"unconverged_texts": 0}}, "data": {"copies": 1}}, None, False),
        ({"data": {"copies": 2}}, "2 of the texts repeat", False),
        ({"data": {"blank_rows": 1}}, "1 empty row", False),
        ({"data": {"failed": 11}}, "Left out: 11 of 111 texts. Why.", False),
        ({"data": {"failed": 10, "analysed": 90}}, "Left out: 10 of 100 texts.", True),
        ({"accuracy": near(0.1)}, "in the order 'b', 'a' it would score 90%", True),
        ({"accuracy": near(0.5), "chance": {"best_accuracy": 0.65}}, "Check the weights", True),
        ({"accuracy": near(0.6, 0.1, n=30)}, "no better than chance", True),
        ({"accuracy": near(0.6, 0.1, n=29)}, None, False),
        ({"accuracy": near(0.6, 0.05)}, None, False),
        ({"accuracy": near(0.0, n=4)}, "0% of 4 texts", True),
        ({"accuracy": near(0.0, n=3)}, None, False),
    ],
)
def test_the_cautions(parts, caution, is_fault):
    summary = summary_of(**parts)
    found = find_cautions(summary)
    assert len(found) == bool(caution) and all(caution in each for each in found)
    assert setup_faults(summary) == (found if is_fault else [])


@pytest.mark.parametrize(
    "recalls,level,is_borderline",
    [
        ((0.8, 0.9), "faithful", False),
        ((0.8, 0.9, 0.5), "faithful", False),
        ((0.9, 0.5), "partly", False),
        ((0.8, 0.9, 0.2), "partly", False),
        ((0.1, 0.3), "unfaithful", False),
        ((0.61, 0.605, 0.9), "faithful", True),
        ((0.61, 0.9), "faithful", False),
    ],
)
def test_seeds_are_pooled(recalls, level, is_borderline):
    summaries = {str(recall): summary_of(recall) for recall in recalls}
    summaries["another family"] = summary_of(0.05, model={"family": "g"})
    summaries["the same model"] = summary_of(recalls[0])
    (pooled,) = pool_seeds(
        {key: each | {"verdict": judge(each)} for key, each in summaries.items()}
    )
    assert (pooled["level"], pooled["borderline"]) == (level, is_borderline)
    assert pooled["runs"] == [*map(str, recalls)] and "each seed's 100 texts" in str(pooled)
    assert (pooled["recall"]["lowest"], pooled["recall"]["highest"]) == (min(recalls), max(recalls))


@pytest.mark.parametrize("counted,named", [(100, ["a", "b", "c"]), (150, ["a", "c"])])
def test_a_missed_word_must_recur_in_two_per_cent_or_decide(counted, named):
    counts = {"a": (3, 0), "b": (2, 0), "c": (1, 1), "d": (1, 0)}
    missed = [{"word": word, "texts": n, "flips": flips} for word, (n, flips) in counts.items()]
    assert judge(summary_of(counted=counted, influence={"missed": missed}))["missed_words"] == named


@pytest.mark.parametrize(
    "accuracy,best,caution",
    [
        (0.5, 0.71, "may be swapped"),
        (0.5, 0.69, "Check the weights"),
        (0.3, 0.69, "Check the weights"),
    ],
)
def test_classes_are_called_swapped_only_for_a_clear_gain(accuracy, best, caution):
    summary = summary_of(accuracy=near(accuracy), chance={"best_accuracy": best})
    assert caution in setup_faults(summary)[0]
