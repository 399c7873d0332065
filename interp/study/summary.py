"""A run's tables as means with intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from interp.measures.agreement import MEASURES
from interp.measures.intervals import estimates, rounded
from interp.study.run import RunTables

FAITHFULNESS = ("comprehensiveness", "sufficiency", "tokens_to_flip")
Records = list[dict[str, Any]]


def summarise(run: RunTables, classes: Sequence[str], seed: int) -> dict[str, Any]:
    texts = run.analysed
    correct = (texts["label"] == texts["prediction"]).astype("Float64")
    return {
        "accuracy": estimates(correct.to_frame("accuracy"), seed)["accuracy"],
        "agreement": _records(
            _wide(run.agreement, ["first", "second"], MEASURES),
            ("measure", "first", "second"),
            seed,
        ),
        "splits": _splits(run, classes, seed),
        **_faithfulness(run.faithfulness, seed),
        "attention_tests": _attention_tests(texts, seed),
        "randomisation": _records(
            _wide(run.randomisation, ["stage", "method"], ["spearman"]),
            ("measure", "stage", "method"),
            seed,
        ),
        "trust": _trust(texts),
    }


def _wide(table: pd.DataFrame, keys: list[str], values: Sequence[str]) -> pd.DataFrame:
    """A row a text, and a column for each value and combination of keys, in the table's order."""
    if table.empty:
        return pd.DataFrame()
    groups = [(key, rows.set_index("example")) for key, rows in table.groupby(keys, sort=False)]
    return pd.DataFrame({(value, *key): rows[value] for value in values for key, rows in groups})


def _records(wide: pd.DataFrame, names: Sequence[str], seed: int) -> Records:
    found = estimates(wide, seed) if len(wide.columns) else {}
    return [dict(zip(names, key, strict=True)) | estimate for key, estimate in found.items()]


def _splits(run: RunTables, classes: Sequence[str], seed: int) -> Records:
    texts, kendall = run.analysed, _wide(run.agreement, ["first", "second"], ["kendall"])
    length = texts["length"].astype(int)
    edges = np.unique(np.quantile(length, [0.25, 0.5, 0.75, 1], method="lower"))
    starts = [length.min(), *(edges[:-1] + 1)]
    right = (texts["label"] == texts["prediction"]).dropna()
    groupings = {
        "predicted class": pd.Series(
            pd.Categorical.from_codes(texts["prediction"].astype(int), classes), texts.index
        ),
        "correctness": right.map({True: "correct", False: "wrong"}),
        "confidence": pd.cut(
            texts["confidence"].astype(float),
            [0, 0.7, 0.9, 0.99, np.inf],
            right=False,
            labels=["under 70%", "70–90%", "90–99%", "99% or more"],
        ),
        "length": pd.cut(
            length,
            [0, *edges],
            labels=[f"{a}–{b} tokens" for a, b in zip(starts, edges, strict=True)],
        ),
    }
    return [
        {"by": by, "group": str(group), **record}
        for by, groups in groupings.items()
        for group, rows in kendall.groupby(groups.reindex(kendall.index), observed=True)
        for record in _records(rows, ("measure", "first", "second"), seed)
    ]


def _faithfulness(table: pd.DataFrame, seed: int) -> dict[str, Records]:
    if table.empty:
        return {"faithfulness": [], "deletion_curves": []}
    never = table["tokens_to_flip"].isna().groupby(table["method"]).sum()
    # Leaving out the texts that never flip would flatter the worst rankings.
    wide = _wide(table.fillna({"tokens_to_flip": 1.0}), ["method"], FAITHFULNESS)
    floor = wide[[(measure, "random") for measure, _ in wide.columns]].to_numpy()
    over_random = estimates(wide - floor, seed)
    records = _records(wide, ("measure", "method"), seed)
    for record in records:
        record["minus_random"] = over_random[record["measure"], record["method"]]
        if record["measure"] == "tokens_to_flip":
            record["never_flipped"] = int(never[record["method"]])
    points = [column for column in table if column.startswith("without_")]
    curves = _records(_wide(table, ["method"], points), ("percent", "method"), seed)
    for point in curves:
        point["percent"] = int(point["percent"].removeprefix("without_"))
    return {"faithfulness": records, "deletion_curves": curves}


def _attention_tests(texts: pd.DataFrame, seed: int) -> dict[str, Any]:
    if "permutation_change" not in texts:
        return {}
    texts = texts[texts["sampled"]]
    names = ["permutation_change", "adversarial_jsd", "erasure", "erasure_random", "uniform_change"]
    tests = texts[names].assign(
        erasure_minus_random=texts["erasure"].fillna(1) - texts["erasure_random"].fillna(1),
        uniform_flips=texts["uniform_prediction"] != texts["prediction"],
        uniform_accuracy=texts["uniform_prediction"] == texts["label"],
        sample_accuracy=texts["prediction"] == texts["label"],
    )
    return estimates(tests.astype("Float64"), seed)


def _trust(texts: pd.DataFrame) -> dict[str, Any]:
    trust: dict[str, Any] = {
        "tokens": int(texts["length"].sum()),
        "unknown_tokens": int(texts["unknown"].sum()),
        "truncated_texts": int((texts["truncated"] > 0).sum()),
        "padding_attention": rounded(texts["padding_attention"].mean()),
    }
    if "ig_nodes" in texts:
        trust["ig"] = {
            "mean_nodes": rounded(texts["ig_nodes"].mean()),
            "most_nodes": int(texts["ig_nodes"].max()),
            "worst_error": rounded(texts["ig_error"].max()),
            "worst_residual": rounded(texts["ig_residual"].abs().max()),
            "unconverged_texts": int((~texts["ig_converged"]).sum()),
        }
    return trust
