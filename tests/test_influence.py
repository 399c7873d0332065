"""Influence, recall and blind spots, on cases whose answers are known by hand."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import interp
from interp.checking.module_check import checked_backend
from interp.engine.options import Options
from interp.measures.evidence import Evidence, _supporters, gather_evidence
from interp.measures.heat_map import has_words_that_matter, missed_word, recall, visible_weights
from interp.measures.influence import influence_rows, influence_totals
from interp.methods.scoring import classify
from interp.models.spans import Spans
from tests.helpers import encode

VALUES = {"<pad>": 0, "the": 0, "good": 4, "great": 4, "okay": 0.5, "bad": -1, "odd": 0}


class Saturating(nn.Module):
    """The log-odds are `bias` plus the sum of the words' values, but level off at 4.

    Only "odd", which no test uses, draws attention and adds something through it.
    """

    def __init__(self, bias):
        super().__init__()
        self.bias, self.table = bias, nn.Embedding(len(VALUES), 2, padding_idx=0)
        self.table.weight.data = torch.tensor(
            [[VALUES[word], float(word == "odd")] for word in VALUES]
        )

    def forward(self, ids):
        values, draw = self.table(ids).split(1, 2)
        return values.sum(1).clamp(max=4) + (draw.softmax(1) * draw).sum(1) + self.bias


def evidence_of(*texts, bias=-1.0, **options):
    model = interp.wrap(Saturating(bias), vocab=[*VALUES], tokenizer=str.split, pad_to=0)
    encoded, options = [encode(model, text) for text in texts], Options(**options)
    return gather_evidence(classify(checked_backend(model, options, encoded), options, encoded))


def made(deleted, put_back=None, shared=0.0, decides=(), log_odds=1.0, group_change=0.0):
    """A negative value in `deleted` opposes the prediction."""
    opposes, deleted = np.array(deleted) < 0, np.abs(deleted).astype(float)
    put_back = np.zeros(len(deleted)) if put_back is None else np.array(put_back, float)
    flags = np.isin(np.arange(len(deleted)), decides)
    largest = max(*deleted, *put_back)
    return Evidence(
        deleted, put_back, opposes, shared, flags, flags, log_odds, largest, group_change
    )


def recall_of(weights, evidence):
    return recall(np.array(weights, float), evidence, np.random.default_rng(0))


@pytest.mark.parametrize("target_class", [None, 0])
def test_repeats_are_found_by_putting_them_back(target_class):
    (found,) = evidence_of("the good the great okay good", target_class=target_class)
    np.testing.assert_allclose(found.removed, 0, atol=1e-5)
    # Without the three, "okay" gives 0.5. Any one of them fills that up to 4.
    np.testing.assert_allclose(found.put_back, [0, 3.5, 0, 3.5, 0, 3.5], atol=1e-5)
    assert (found.shared, found.group_change) == pytest.approx((3.5, 3.5))
    assert found.decides_put_back.tolist() == [False, True, False, True, False, True]
    assert not found.decides_removed.any()


def test_a_lone_word_needs_no_putting_back():
    (found,) = evidence_of("the good the bad the")
    np.testing.assert_allclose(found.influence, [0, 4, 0, 1, 0], atol=1e-5)
    assert found.decides_removed.tolist() == [False, True, False, False, False]
    assert found.shared == pytest.approx(0, abs=1e-5) and has_words_that_matter(found)


def test_a_single_removal_within_a_group_is_not_counted_twice():
    (found,) = evidence_of("okay " * 7 + "the " * 30, bias=0.0)
    assert found.shared == pytest.approx(0, abs=1e-5) and not found.opposes.any()
    assert found.margin == pytest.approx(3.5) and found.largest_change == pytest.approx(0.5)


def test_the_group_ends_where_the_log_odds_halve():
    (found,) = evidence_of("okay " * 7 + "the " * 30, bias=0.0)
    assert found.group_change == pytest.approx(2.0) and (found.put_back > 0).sum() == 4


def test_influence_is_in_the_unit_of_the_target():
    (found,) = evidence_of("the good the good", target="probability")
    expected = torch.sigmoid(torch.tensor([3.0, -1])).numpy()
    assert found.put_back[1] == pytest.approx(expected[0] - expected[1])
    assert found.largest_change == pytest.approx(4)


def test_neither_other_texts_nor_pieces_change_a_text(monkeypatch):
    texts = ["good", "the the", "okay " * 7 + "the " * 30, "bad good great the good", "bad bad"]
    alone = [evidence_of(text)[0] for text in texts]
    monkeypatch.setattr("interp.engine.backend.VALUES_AT_ONCE", 9)
    for one, among_others in zip(alone, evidence_of(*texts), strict=True):
        np.testing.assert_allclose(one.influence, among_others.influence, atol=1e-5)


def test_recall_by_hand():
    # The top 1, 1 and 2 of ten. The best hold 6 + 6 + 10, and chance 4 times the mean of 1.
    evidence = made([6, 4] + [0] * 8)
    assert recall_of([2, 1] + [0] * 8, evidence) == pytest.approx(1)
    assert recall_of([1, 2] + [0] * 8, evidence) == pytest.approx((4 + 4 + 10 - 4) / (22 - 4))
    assert recall_of([0, 0, 2, 1] + [0] * 6, evidence) == pytest.approx(-4 / 18)
    assert recall_of([1] * 10, evidence) == 0 and np.isnan(recall_of([1, 2], made([1, 1])))


def test_one_repeat_shows_the_evidence_of_all():
    repeats = made([0] * 40, [5] * 4 + [0] * 36, shared=5)
    assert recall_of([1] + [0] * 39, repeats) == pytest.approx(1, abs=0.02)
    assert recall_of([1] * 4 + [0] * 36, repeats) == pytest.approx(1, abs=0.02)
    assert recall_of([0] * 4 + [1] * 36, repeats) < -0.4
    separate = made([5] * 4 + [0] * 36)
    assert recall_of([1] + [0] * 39, separate) < 0.35


@pytest.mark.parametrize("seed", range(3))
def test_the_mean_recall_of_all_rankings_is_zero(seed):
    random = np.random.default_rng(seed)
    lone = made(random.exponential(size=5))
    rankings = [np.array(each, float) for each in permutations(range(5))]
    assert np.mean([recall(each, lone, random) for each in rankings]) == pytest.approx(0, abs=1e-9)
    repeats = made([0.1, 0, 0.3, 0, 1, *[0] * 35], [2, 2, 2, *[0] * 37], shared=1.9)
    scores = [recall(random.random(40), repeats, random) for _ in range(600)]
    assert abs(np.mean(scores)) < 3 * np.std(scores) / np.sqrt(600)


@pytest.mark.parametrize(
    "attention,seen",
    [
        ([0.5, 0.3, 0.18, 0.015, 0.005], [1, 1, 1, 0, 0]),  # Under a tenth of an even share.
        ([0.97, 0.015, *[0.015 / 98] * 98], [1, 0, *[0] * 98]),  # Too pale beside the largest.
        ([0.2, 0.2, 0.195, 0.215, 0.19], [0, 0, 0, 1, 0]),  # All but even.
    ],
)
def test_weights_that_nobody_can_tell_apart_are_tied(attention, seen):
    np.testing.assert_array_equal(visible_weights(np.array(attention)) > 0, seen)


@pytest.mark.parametrize(
    "weights,influence,decides,missed",
    [
        ([5, 4, 3, 2, 1], [1, 0, 0, 3, 0], (), 3),
        ([5, 4, 3, 2, 1], [1, 0, 3, 0, 0], (), None),
        ([5, 0, 0, 0, 0], [1, 3, 0, 0, 0], (), 1),  # Faint, wherever it ranks.
        ([5, 0, 0, 0, 0], [1, 1.1, 0, 0, 0], (), None),  # It leads by a hair.
        ([5, 0, 0, 0, 0], [1, 0.9, 0, 0, 0], (1,), 1),  # But here it decides.
        ([5, 0, 0, 0, 0], [1, 0.5, 0, 0, 0], (1,), None),
        ([5, 0, 0, 0, 0], [-9, 0.5, 0, 0, 0], (1,), 1),  # The word that is seen gives no support.
    ],
)
def test_blind_spots_by_hand(weights, influence, decides, missed):
    assert missed_word(np.array(weights), made(influence, decides=decides)) == missed


def test_texts_whose_top_word_is_noise():
    assert has_words_that_matter(made([0.1, 3, 1]))
    assert not has_words_that_matter(made([3, 2.5, 0.1]))
    assert not has_words_that_matter(made([0.01, 0, 0], log_odds=0.01))
    assert not has_words_that_matter(made([0.3, 0, 0], log_odds=-5))
    assert has_words_that_matter(made([0.3, 0, 0], log_odds=-5, group_change=2.5))


def test_of_several_missed_words_the_most_influential_is_named():
    assert missed_word(np.array([5, 0, 0, 0, 0]), made([1, 2, 4, 3, 0])) == 2
    assert missed_word(np.zeros(3), made([0.1, 0.3, 0])) == 1


@pytest.mark.parametrize(
    "influence,reach,missed",
    [
        ([0, 9, 9.5, 10, 0, 0, 0], 2, None),
        ([0, 9, 9.5, 10, 0, 0, 0], 1, 1),
        ([0, 9, 9.5, 10, 0, 0, 0], 0, 2),
        ([0, 11, 9.5, 10, 0, 0, 0], 2, 1),
    ],
)
def test_the_flank_of_a_seen_peak_is_not_missed(influence, reach, missed):
    weights = np.array([0, 0, 0, 5, 0, 0, 0])
    assert missed_word(weights, made(influence, decides=(1, 2)), reach) == missed


def test_recall_is_never_under_minus_one():
    assert recall_of([0] * 8 + [1, 1], made([1] * 8 + [0, 0])) == -1


@pytest.mark.parametrize(
    "support,width,expected",
    [
        ([1, 3, 2], 1, [1, 2]),  # One word stays.
        ([0.5, -3, 2, 0], 1, [2, 0]),
        ([*range(1, 11)], 1, [9, 8, 7, 6, 5]),
        ([*range(1, 41)], 1, [*range(39, 31, -1)]),  # A fifth.
        ([0, 0, 5, 4, 1, 1], 2, [3, 5]),  # Steps 2 and 3, then 4 and 5.
    ],
)
def test_who_may_join_a_group(support, width, expected):
    assert _supporters(np.array(support, float), Spans(len(support), width)).tolist() == expected


@pytest.mark.parametrize("bias,decides", [(-0.25, False), (1.0, False)])
def test_a_word_that_tips_a_toss_up_or_nothing_does_not_decide(bias, decides):
    assert evidence_of("the okay the", bias=bias)[0].decides_removed[1] == decides


def test_the_largest_change_may_be_against_the_prediction():
    assert evidence_of("okay bad okay okay", bias=2.0)[0].largest_change == pytest.approx(1)


def rows_with(**columns):
    usual = {"word": "a", "change": 1.0, "flips": False, "stands_out": True, "recall": 0.5}
    usual |= {"blind_spot": 0.0, "level": "partly", "unevenness": 0.5, "follows_words": 0.5}
    return pd.DataFrame(usual | columns).rename_axis("example").reset_index()


@pytest.mark.parametrize(
    "unevenness,follows_words,pattern",
    [(0.009, 0.5, "uniform"), (0.011, 0.5, None), (0.5, 0.049, "position"), (0.5, 0.051, None)],
)
def test_the_patterns(unevenness, follows_words, pattern):
    rows = rows_with(unevenness=[unevenness] * 30, follows_words=follows_words)
    assert influence_totals(rows, 0)["pattern"] == pattern


def test_the_totals_by_hand():
    rows = rows_with(
        word=list("abbbcccxyz"),
        blind_spot=[1.0] * 6 + [0, 1, 1, 0],
        flips=[True, False, True, True, False, False, True, True, True, False],
        change=[9, *[10] * 6, 0.19, 10, 0.21],
        stands_out=[True] * 8 + [False, True],
    )
    totals = influence_totals(rows, 0)
    missed = [(each["word"], each["texts"], each["flips"]) for each in totals["missed"]]
    assert missed == [("b", 3, 2), ("c", 2, 0), ("a", 1, 1)]
    assert (totals["blind_spots"]["mean"], totals["decided_unseen"]["mean"]) == (6 / 8, 2 / 8)


def test_how_far_attention_follows_the_words(model):
    words = "w1 w2 w3 w4 w5 w6 w7 w8 w9".split()
    own, rotated = (
        each.scores["attention"] for each in interp.explain(model, [words, words[6:] + words[:6]])
    )
    encoded = [encode(model, " ".join(words))]
    rows = influence_rows(classify(checked_backend(model, Options(), encoded), Options(), encoded))
    assert rows["follows_words"][0] == pytest.approx(np.abs(own - rotated).sum() / 2, 1e-4)


@pytest.mark.parametrize("shared,counted", [(1, 5), (8, 8), (20, 10)])
def test_repeats_count_for_their_shared_effect_and_at_least_for_one(shared, counted):
    """Two repeats of 5 and a lone word of 6, among 40. The top 2, 4 and 8 are looked at."""
    evidence = made([0, 0, 6] + [0] * 37, [5, 5] + [0] * 38, shared=shared)
    repeats, lone = (recall_of(np.roll([2, 1] + [0] * 38, by), evidence) for by in (0, 2))
    # Both maps also hold their share of the tied rest, and so does chance.
    assert (repeats > lone) == (counted > 6)
    best = min(11, 6 + counted) + 2 * (6 + counted)
    held, chance = 3 * counted + 6 * (2 + 6) / 38, 16 * 14 / 40
    assert repeats == pytest.approx((held - chance) / (best - chance), abs=0.02)


def test_evidence_is_summed_over_the_words_that_share_a_weight():
    blocks = made([1, -3, 2, 0.5], [0, 0, 1, 1], decides=[3]).in_blocks(np.array([0, 0, 1, 1]))
    assert (blocks.removed.tolist(), blocks.put_back.tolist()) == ([4, 2.5], [0, 2])
    assert blocks.opposes.tolist() == [True, False]
    assert blocks.decides_removed.tolist() == blocks.decides_put_back.tolist() == [False, True]
