"""A run's tables against plain torch, and its summary against its tables."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import interp
from interp.measures.randomisation import randomised_models
from interp.records import find
from tests.helpers import WORDS, model_of, plain_model, random_texts


@pytest.fixture(scope="module")
def plain():
    """One whose predictions vary, and often turn on a few words."""
    plain = plain_model(3, score="linear")
    plain.fc.weight.data *= 4
    plain.fc.bias.data.zero_()
    return plain.requires_grad_(False)


@pytest.fixture(scope="module")
def run(plain, tmp_path_factory):
    rows = [(text, at % 3 == 0) for at, text in enumerate(random_texts(30, seed=4))]
    rows += [rows[0], ("w1 , the odd w2", None)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("interp.api.analysing.write_run_report", lambda *arguments: [])
        folder = tmp_path_factory.mktemp("run")
        return interp.analyze(model_of(plain), rows, folder, sample=12, by="label")


def sampled(run):
    """Each text's row, tokens and ids."""
    for _, row in run.examples.query("sampled").iterrows():
        tokens = run.tokens[run.tokens["example"] == row["example"]]
        ids = [WORDS.index(each) if each in WORDS else 1 for each in tokens["token"]]
        yield row, tokens, torch.tensor(ids)


def test_the_attention_tests_on_the_models_own_states(run, plain):
    for row, tokens, ids in sampled(run):
        states, weights = (
            plain.rnn(plain.words(ids[None]))[0][0],
            torch.tensor([*tokens["attention"]]),
        )

        def probabilities(weights, states=states):
            return plain.fc(weights / weights.sum() @ states).softmax(0).numpy()

        own, even = probabilities(weights), probabilities(torch.ones(len(ids)))
        assert (row["confidence"], row["outcome"]) == pytest.approx((own.max(), own.argmax()), 1e-4)
        assert row["uniform_change"] == pytest.approx(abs(own - even)[0], abs=1e-5)
        assert row["uniform_flips"] == (even.argmax() != own.argmax())
        largest_first = weights.argsort(descending=True)
        flipping = [
            count / len(ids)
            for count in range(len(ids))
            if probabilities(weights.index_fill(0, largest_first[:count], 0)).argmax()
            != own.argmax()
        ]
        np.testing.assert_allclose(row["erasure"], flipping[0] if flipping else np.nan)
        other = probabilities(torch.tensor([*tokens["adversarial"]]))
        assert abs(other - own)[0] == pytest.approx(row["adversarial_change"], abs=1e-4)
        assert row["adversarial_change"] <= 0.01 and tokens["adversarial"].sum() == pytest.approx(1)
    assert 0 < run.examples["erasure"].count() < 12


def test_the_totals_of_the_attention_tests(run):
    rows, totals = run.examples.query("sampled"), run.summary["attention_tests"]
    labelled, erased = rows.dropna(subset="label"), rows[["erasure", "erasure_random"]].fillna(1)
    expected = {
        **rows[["permutation_change", "adversarial_jsd", "uniform_change"]].mean(),
        **erased.mean(),
        "erasure_minus_random": erased["erasure"].mean() - erased["erasure_random"].mean(),
        "uniform_flips": (rows["uniform_prediction"] != rows["prediction"]).mean(),
        "uniform_accuracy": (labelled["uniform_prediction"] == labelled["label"]).mean(),
        "sample_accuracy": (labelled["prediction"] == labelled["label"]).mean(),
    }
    assert {key: each["mean"] for key, each in totals.items()} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", ["attention", "ig", "|ig|", "loo"])
def test_faithfulness_removes_each_methods_top_words(run, plain, method):
    table = run.faithfulness.query("method == @method").set_index("example")
    for row, tokens, ids in sampled(run):
        scores = tokens["ig"].abs() if method == "|ig|" else tokens[method]
        top = np.zeros(len(ids), bool)
        top[np.argsort(-scores.to_numpy())[: -(-len(ids) // 5)]] = True
        for column, kept in (("without_20", ids[~top]), ("only_20", ids[top])):
            expected = plain.from_embeddings(plain.words(kept[None]))[0][0].softmax(0).numpy()
            assert table[column][row["example"]] == pytest.approx(
                expected[row["prediction"]], abs=1e-5
            )


def test_the_totals_of_faithfulness(run):
    table = run.faithfulness
    never = table["tokens_to_flip"].isna().groupby(table["method"]).sum()
    means = table.fillna({"tokens_to_flip": 1}).groupby("method").mean()
    assert never.sum() > 0
    for each in run.summary["faithfulness"]:
        own = means[each["measure"]]
        assert each["mean"] == pytest.approx(own[each["method"]], abs=1e-5)
        gain = own[each["method"]] - own["random"]
        assert each["minus_random"]["mean"] == pytest.approx(gain, abs=1e-5)
        is_flips = each["measure"] == "tokens_to_flip"
        assert each.get("never_flipped") == (never[each["method"]] if is_flips else None)
    for each in run.summary["deletion_curves"]:
        assert each["mean"] == pytest.approx(
            means[f"without_{each['percent']}"][each["method"]], 1e-4
        )


def test_randomisation_compares_the_original_with_each_random_model(run, plain):
    table = run.randomisation.set_index(["stage", "method", "example"])["spearman"]
    assert set(run.randomisation["method"]) == {"attention", "ig", "grad-x-input"}
    for stage, model in randomised_models(model_of(copy.deepcopy(plain)), 0):
        for row, tokens, _ in sampled(run):
            (new,) = interp.explain(
                model, row["text"], "grad-x-input", target_class=row["explained"]
            )
            expected = stats.spearmanr(
                tokens["grad-x-input"].abs(), abs(new.scores["grad-x-input"])
            )
            assert table[stage, "grad-x-input", row["example"]] == pytest.approx(expected[0])
        total = find(run.summary["randomisation"], stage=stage, method="ig")
        assert total["mean"] == pytest.approx(table[stage, "ig"].mean(), abs=1e-5)
    bound = model.network.head.out.weight.abs().max().item()
    assert 0.8 / 12**0.5 < bound <= 1 / 12**0.5
    assert 0.9 / 6**0.5 < model.network.encoder.rnns[0].weight_hh_l0.abs().max() <= 1 / 6**0.5


def test_the_counts(run):
    texts, summary = run.examples, run.summary
    counts = {
        "available": 32,
        "analysed": 32,
        "sampled": 12,
        "different": 31,
        "copies": 1,
        "failed": 0,
    }
    assert summary["data"] | counts == summary["data"]
    labelled = texts[~texts["copy"]].dropna(subset="label")
    cells = {(each["label"], each["prediction"]): each["texts"] for each in summary["confusion"]}
    assert cells == labelled.groupby(["label", "prediction"]).size().to_dict()
    by_chance = sum(
        (labelled["label"] == c).mean() * (labelled["prediction"] == c).mean() for c in (0, 1)
    )
    assert summary["chance"]["accuracy"] == pytest.approx(by_chance)
    trust = summary["trust"]
    assert (trust["tokens"], trust["unknown_tokens"]) == (len(run.tokens), 3)
    assert trust["truncated_texts"] == trust["training_texts"] == trust["padding_attention"] == 0
    assert trust["ig"] == pytest.approx(
        {
            "mean_nodes": texts["ig_nodes"].mean(),
            "most_nodes": texts["ig_nodes"].max(),
            "worst_error": texts["ig_error"].max(),
            "worst_residual": texts["ig_residual"].abs().max(),
            "unconverged_texts": 0,
        },
        rel=1e-4,
    )
    for text, start, end, token in run.tokens.join(texts["text"], on="example")[
        ["text", "start", "end", "token"]
    ].itertuples(index=False):
        assert text[start:end] == token


def test_agreement_by_group(run):
    texts = run.examples[~run.examples["copy"]]
    taus = run.tables.pair("attention", "ig")["kendall"][texts["example"]].to_numpy()
    splits = [
        each
        for each in run.summary["splits"]
        if (each["first"], each["second"]) == ("attention", "ig")
    ]
    edges = {
        "under 70%": (0, 0.7),
        "70–90%": (0.7, 0.9),
        "90–99%": (0.9, 0.99),
        "99% or more": (0.99, 2),
    }
    for each in splits:
        if each["by"] == "length":
            chosen = texts["length"].between(*map(int, each["group"].split()[0].split("–")))
        elif each["by"] == "confidence":
            chosen = texts["confidence"].between(*edges[each["group"]], inclusive="left")
        elif each["by"] == "correctness":
            chosen = texts["correct"] == (each["group"] == "correct")
        else:
            chosen = texts["prediction"] == (each["group"] == "positive")
        own = taus[chosen.fillna(False).to_numpy(bool)]
        assert (each["mean"], each["n"]) == pytest.approx((own.mean(), len(own)), abs=1e-5)
    by_length = [each["group"].split()[0].split("–") for each in splits if each["by"] == "length"]
    edges = np.quantile(texts["length"].astype(int), [0.25, 0.5, 0.75, 1], method="lower")
    assert [int(last) for _, last in by_length] == sorted(set(edges))
    assert [int(first) for first, _ in by_length] == [texts["length"].min(), *edges[:3] + 1]
    assert pd.DataFrame(splits).groupby("by")["n"].sum().tolist() == [31, 30, 31, 31]


def test_words_and_positions(run):
    tokens = run.tokens[~run.tokens["example"].map(run.examples["copy"]).astype(bool)]
    by_text, words = tokens.groupby("example"), run.summary["words"]
    lengths = by_text["token"].transform("size")
    shares = pd.DataFrame(
        {
            "attention": tokens["attention"] * lengths,
            "attribution": tokens["ig"].abs()
            / tokens["ig"].abs().groupby(tokens["example"]).transform("mean"),
        }
    )
    by_word = shares.groupby(tokens["token"]).mean()
    gaps = by_word["attention"] - by_word["attribution"]
    orders = {
        "most_attention": by_word["attention"],
        "most_attribution": by_word["attribution"],
        "attention_over_attribution": gaps[gaps > 0],
        "attribution_over_attention": -gaps[gaps < 0],
    }
    for key, values in orders.items():
        assert [each["token"] for each in words[key]] == values.nlargest(12).index.tolist()
    by_tenth = shares.groupby(((tokens["position"] + 0.5) / lengths * 10).astype(int)).mean()
    found = pd.DataFrame(words["positions"]).set_index("tenth")
    np.testing.assert_allclose(found, by_tenth, rtol=1e-4)
    kinds = {each["kind"]: each["tokens"] * len(tokens) for each in words["kinds"]}
    assert kinds == pytest.approx(
        {"punctuation": 1, "unknown words": 2, "other words": len(tokens) - 3}, 1e-4
    )
    assert (
        run.words.set_index("token")["texts"].to_dict()
        == tokens.groupby("token")["example"].nunique().to_dict()
    )


def test_influence_and_its_groups(run):
    table = run.table("influence").join(run.examples["label"], on="example")
    counted = table[table["counted"]]
    assert run.verdict["recall"]["mean"] == pytest.approx(counted["recall"].mean(), abs=1e-5)
    assert run.verdict["blind_spots"]["mean"] == pytest.approx(
        counted["blind_spot"].mean(), abs=1e-5
    )
    missed = {each["word"]: each["examples"] for each in run.summary["influence"]["missed"]}
    assert (
        missed == counted[counted["blind_spot"] == 1].groupby("word")["example"].agg(list).to_dict()
    )
    for label, name in enumerate(("negative", "positive")):
        group, own = find(run.summary["groups"], group=name), counted[counted["label"] == label]
        assert group["recall"]["mean"] == pytest.approx(own["recall"].mean(), abs=1e-5)
    for row, tokens, _ in sampled(run):
        own = table.set_index("example").loc[row["example"]]
        assert own["unevenness"] == pytest.approx(
            (tokens["attention"] - 1 / len(tokens)).abs().sum() / 2, 1e-4
        )
        assert own["word"] == tokens["token"].iloc[own["position"]]
        assert own["change"] >= tokens["loo"].abs().max() - 1e-5
