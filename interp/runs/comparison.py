"""Several runs, on the texts that they share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, Protocol

import numpy as np
import pandas as pd

from interp.errors import InterpError, listing
from interp.files import distinct_names
from interp.measures.tables import Tables
from interp.records import UNMEASURED
from interp.runs.conclusion import conclude, named_cautions
from interp.runs.pairs import MEASURES, Pairs, compare_scores
from interp.runs.pooling import pool_seeds
from interp.runs.summary import Summary
from interp.runs.wording import counted, has_values, joined, nouns_of
from interp.stats.errors import forecast_errors
from interp.stats.intervals import estimates

_TEXTS_AT_ONCE = 5_000
ALIKE_VALUES = 0.5  # In standard deviations of the first model's values.


class Compared(Protocol):
    """What a comparison reads of a run."""

    @property
    def summary(self) -> Summary: ...

    @property
    def tables(self) -> Tables: ...


class Comparison:
    """Texts are matched by content, and go by their numbers in the first run."""

    def __init__(self, runs: Sequence[Compared], names: Sequence[str] = ()) -> None:
        self.runs = dict(zip(names or _names(runs), runs, strict=True))
        self.nouns, self.has_values = nouns_of(runs[0].summary), has_values(runs[0].summary)
        if len({nouns_of(run.summary).example for run in runs}) > 1:
            raise InterpError("Only some of these models read signals. Report each alone.")
        if len({has_values(run.summary) for run in runs}) > 1:
            raise InterpError("Only some of these models predict values. Report each alone.")
        if len({len(run.summary["model"]["classes"]) for run in runs}) > 1:
            raise InterpError("These models have different numbers of outputs. Report each alone.")
        if len({run.summary["model"]["task"] for run in runs}) > 1:
            raise InterpError("Only some of these models are multi-label. Report each alone.")
        _require_same_classes(self.runs)
        common = [
            name
            for name in runs[0].summary["methods"]
            if name not in ("attention", "random")
            and all(name in r.summary["methods"] for r in runs)
        ]
        if not common:
            raise InterpError("These runs share no method but attention. Run each with ig.")
        self.reference = common[0]
        key = "hash" if "hash" in runs[0].tables.analysed else "text"
        by_text = [
            run.tables.analysed.reset_index().drop_duplicates(key).set_index(key) for run in runs
        ]
        shared = by_text[0].index[
            np.all([by_text[0].index.isin(own.index) for own in by_text], axis=0)
        ]
        if shared.empty:
            raise InterpError(
                f"These runs share no {self.nouns.example}. Analyse the models on the same data."
            )
        self.unshared = {
            name: len(own) - len(shared) for name, own in zip(self.runs, by_text, strict=True)
        }
        numbers = pd.Index(by_text[0]["example"][shared].to_numpy())
        self.texts = {
            name: self._with_measures(run, own.loc[shared].reset_index()).set_axis(numbers)
            for (name, run), own in zip(self.runs.items(), by_text, strict=True)
        }

    def _with_measures(self, run: Compared, texts: pd.DataFrame) -> pd.DataFrame:
        measures = run.tables.pair("attention", self.reference)[["kendall"]].set_axis(
            ["agreement"], axis=1
        )
        if "faithfulness" in run.summary["tables"]:
            drops = run.tables["faithfulness"].pivot(
                index="example", columns="method", values="comprehensiveness"
            )
            measures["attention_gain"] = drops["attention"] - drops["random"]
            if run.summary["reference"] == self.reference:
                measures["reference_gain"] = drops[run.summary["yardstick"]] - drops["random"]
        return texts.join(measures, on="example")

    def tokens_of(self, examples: Sequence[int], names: Iterable[str]) -> pd.DataFrame:
        """With the columns "<method> <run>" and "unknown <run>"; NaN where the tokens differ."""
        merged = None
        for name in names:
            own = self.texts[name]["example"][examples]
            tokens = self.runs[name].tables.tokens_of(own)
            tokens["example"] = tokens["example"].map(pd.Series(own.index, own.to_numpy()))
            scores = {key: f"{key} {name}" for key in ("attention", self.reference, "unknown")}
            keys = ["example", "position", "token"]
            if merged is None:
                merged = tokens.filter([*keys, "sentence"])
            merged = merged.merge(tokens[[*keys, *scores]].rename(columns=scores), "outer", on=keys)
        assert merged is not None
        return merged.sort_values(["example", "position"], ignore_index=True)

    @cached_property
    def pairs(self) -> Pairs:
        names, index = list(self.runs), next(iter(self.texts.values())).index
        found = np.full((len(index), len(MEASURES), len(names), len(names)), np.nan)
        for start in range(0, len(index), _TEXTS_AT_ONCE):
            tokens = self.tokens_of(index[start : start + _TEXTS_AT_ONCE], names)
            attention, reference = (
                tokens[[f"{method} {name}" for name in names]].to_numpy().T
                for method in ("attention", self.reference)
            )
            for example, rows in tokens.groupby("example").indices.items():
                found[index.get_loc(example)] = compare_scores(
                    attention[:, rows], reference[:, rows]
                )
        pairs = {}
        for (a, first), (b, second) in combinations(enumerate(names), 2):
            table = pd.DataFrame(found[:, :, a, b], index, MEASURES)
            same = self._predict_alike(first, second)
            pairs[first, second] = table.assign(same_prediction=same, aligned=table["aligned"] == 1)
        return pairs

    def _predict_alike(self, first: str, second: str) -> pd.Series:
        one, other = self.texts[first], self.texts[second]
        if not self.has_values:
            return _predicted(one) == _predicted(other)
        apart = np.abs(np.stack(one["values"]) - np.stack(other["values"]))
        allowed = ALIKE_VALUES * np.array(self.runs[first].summary["model"]["deviations"])
        return pd.Series((apart <= allowed).all(1), one.index)

    def _estimates(self, frame: pd.DataFrame) -> dict[str, Any]:
        return estimates(frame, 0, clusters=next(iter(self.texts.values())).get("cluster"))

    @cached_property
    def summary(self) -> dict[str, Any]:
        samples = [texts["sampled"].astype(bool) for texts in self.texts.values()]
        sampled = np.all([each for each in samples if each.any()] or samples, axis=0)
        costly = ["attention_gain", "reference_gain", "permutation_change", "adversarial_jsd"]

        def model_estimates(texts: pd.DataFrame) -> dict[str, Any]:
            cheap = texts[["agreement"]].assign(accuracy=texts["correct"].astype("boolean"))
            found = self._estimates(cheap) | self._estimates(texts[sampled].reindex(columns=costly))
            if self.has_values:
                classes = next(iter(self.runs.values())).summary["model"]["classes"]
                errors = forecast_errors(texts, classes, texts.get("cluster"))
                found["rmse"] = errors[texts["explained"].iloc[0]]["rmse"] if errors else UNMEASURED
            return found

        aligned = np.all([table["aligned"] for table in self.pairs.values()], axis=0)
        found: dict[str, Any] = {
            "pooled": pool_seeds({name: run.summary for name, run in self.runs.items()}),
            "reference": self.reference,
            "shared_texts": len(sampled),
            "shared_sample": int(sampled.sum()),
            "aligned_texts": int(aligned.sum()),
            "differences": [*self._differences(), *self._left_out()],
            "models": {name: model_estimates(texts) for name, texts in self.texts.items()},
            "pairs": [
                {"first": first, "second": second} | self._estimates(table.drop(columns="aligned"))
                for (first, second), table in self.pairs.items()
            ],
        }
        summaries = {name: run.summary for name, run in self.runs.items()}
        return found | {
            "conclusion": conclude(summaries, found["pairs"], self._correct(), self._estimates),
            "cautions": named_cautions(summaries),
        }

    def _differences(self) -> list[str]:
        settings = {
            name: run.summary["settings"] | {"max_tokens": run.summary["model"]["max_tokens"]}
            for name, run in self.runs.items()
        }
        return [
            f"The runs differ in {key}: "
            + ", ".join(f"{name} has {own[key]}" for name, own in settings.items())
            + "."
            for key in (
                "target",
                "target_class",
                "against",
                "baseline",
                "steps",
                "max_tokens",
                "span",
                "fill",
            )
            if len({own[key] for own in settings.values()}) > 1
        ]

    def _left_out(self) -> list[str]:
        found = []
        unshared = [
            f"{counted(n, self.nouns.example)} of {name}" for name, n in self.unshared.items() if n
        ]
        if unshared:
            found.append(f"Left out, since another run lacks them: {joined(unshared)}.")
        misaligned = [
            f"{first} and {second} read the same tokens in {table['aligned'].sum():,} of the "
            f"{len(table):,} shared texts"
            for (first, second), table in self.pairs.items()
            if not table["aligned"].all()
        ]
        if misaligned:
            found.append(f"{'; '.join(misaligned)}. Their scores are compared on those alone.")
        return found

    def _correct(self) -> pd.DataFrame:
        """A column a run, on the shared texts that have labels. Higher is better."""
        if self.has_values:
            return -pd.DataFrame(
                {n: _squared_errors(own) for n, own in self.texts.items()}
            ).dropna()
        return pd.DataFrame({name: own["correct"] for name, own in self.texts.items()}).dropna()


def _require_same_classes(runs: Mapping[str, Compared]) -> None:
    """Classes are matched by their places, so their names must agree where a model has any."""
    named = {}
    for name, run in runs.items():
        classes = [each.casefold() for each in run.summary["model"]["classes"]]
        if classes != [str(index) for index in range(len(classes))]:
            named[tuple(classes)] = name
    if len(named) > 1:
        found = "; ".join(f"{name} has {listing(classes)}" for classes, name in named.items())
        raise InterpError(
            f"These models name or order their classes differently: {found}. Give them the same "
            "`classes=`, or report each alone."
        )


def _squared_errors(texts: pd.DataFrame) -> pd.Series:
    """The mean over the outputs."""
    known = texts.dropna(subset="true_values")
    return (known["values"] - known["true_values"]).map(lambda each: np.square(each).mean())


def _predicted(texts: pd.DataFrame) -> pd.Series:
    return texts["predictions"].map(frozenset) if "predictions" in texts else texts["prediction"]


def _names(runs: Sequence[Compared]) -> list[str]:
    """The models' names, or where those repeat, the folders'."""
    models = [run.summary["model"]["name"] for run in runs]
    if len(set(models)) == len(runs):
        return models
    return distinct_names([run.tables.folder for run in runs])
