"""Everything that an analysis measures on one block of texts, as rows of the run's tables."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.data.dataset import Dataset
from interp.engine.backend import Backend
from interp.engine.frozen import double_head, freeze
from interp.engine.options import Options
from interp.errors import InterpError, Unsupported
from interp.measures import attention_tests
from interp.measures.agreement import MEASURES, agreement
from interp.measures.faithfulness import faithfulness
from interp.measures.randomisation import randomised_models
from interp.methods.protocol import Cases, Method
from interp.study.explanation import ScoredText
from interp.study.run import yardstick
from interp.study.scoring import classify, run_method, score_texts

Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Measurer:
    backend: Backend
    options: Options
    methods: Sequence[Method]
    data: Dataset
    labels: Sequence[int | None]

    def block(self, rows: Sequence[int], sampled: bool) -> Tables:
        """A text that fails is recorded with its cause, and the others go on."""
        examples = pd.DataFrame(
            {
                "example": rows,
                "text": [self.data.texts[row].encode(errors="replace").decode() for row in rows],
                "label": pd.array([self.labels[row] for row in rows], "Int64"),
            }
        )
        failures: dict[int, str] = {}
        encoded = {}
        for row in rows:
            try:
                encoded[row] = self.backend.model.encode(self.data.texts[row])
            except InterpError as error:
                failures[row] = str(error)
        parts = self._isolating(encoded, sampled, failures)
        tables = {name: pd.concat([part[name] for part in parts]) for name in (parts or [{}])[0]}
        examples["failure"] = pd.array([failures.get(row) for row in rows], "string")
        if parts:
            examples = examples.merge(_nullable(tables["examples"]), "left", on="example")
        return tables | {"examples": examples}

    def _isolating(self, encoded: dict, sampled: bool, failures: dict[int, str]) -> list[Tables]:
        """Halve a failing block until the texts at fault stand alone."""
        rows = list(encoded)
        try:
            return [self._measure(encoded, sampled)] if rows else []
        except Unsupported:
            raise
        except InterpError as error:
            if len(rows) == 1:
                failures[rows[0]] = str(error)
                return []
        halves = (rows[: len(rows) // 2], rows[len(rows) // 2 :])
        return [
            part
            for half in halves
            for part in self._isolating({row: encoded[row] for row in half}, sampled, failures)
        ]

    def _measure(self, encoded: dict, sampled: bool) -> Tables:
        rows, texts = np.array(list(encoded)), list(encoded.values())
        methods = [method for method in self.methods if sampled or not method.costly]
        cases = classify(self.backend, self.options, texts)
        scored = score_texts(cases, [self.data.texts[row] for row in rows], texts, methods)
        tables = {
            "examples": _examples(rows, scored).assign(sampled=sampled),
            "tokens": _tokens(rows, scored),
            "agreement": _agreement(rows, scored),
        }
        if sampled:
            tables["faithfulness"] = _faithfulness(rows, cases, scored)
        if sampled and self.backend.model.classifier:
            results, adversary = _attention_tests(cases)
            tables["examples"] = tables["examples"].join(results)
            tables["tokens"]["adversarial"] = adversary
            tables["randomisation"] = self._randomisation(rows, cases, scored)
        return tables

    def _randomisation(self, rows: NDArray, cases: Cases, scored: list[ScoredText]) -> pd.DataFrame:
        records = []
        methods = [each for each in self.methods if not each.costly and each.name != "random"]
        for stage, model in randomised_models(self.backend.model, self.options.seed):
            backend = self.options.backend(model)
            logits, attention = backend.forward(cases.ids)
            altered = replace(cases, backend=backend, logits=logits, attention=attention)
            for method in methods:
                for row, text, new in zip(rows, scored, run_method(method, altered), strict=True):
                    both = np.stack([text.scores[method.name], np.nan_to_num(new)])
                    spearman = agreement(both)[MEASURES.index("spearman"), 0, 1]
                    records.append((row, stage, method.name, spearman))
        return pd.DataFrame(records, columns=["example", "stage", "method", "spearman"])


def _nullable(frame: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers and flags keep their types beside the empty cells of a text that failed."""
    kinds = {"i": "Int64", "b": "boolean"}
    columns = frame.dtypes.drop("example").items()
    return frame.astype({name: kinds.get(dtype.kind, dtype) for name, dtype in columns})


def _examples(rows: NDArray, scored: Sequence[ScoredText]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "example": row,
            "prediction": text.prediction,
            "confidence": text.probabilities[text.prediction],
            "explained": text.explained,
            "length": len(text.tokens),
            "truncated": text.truncated,
            "unknown": int(text.unknown.sum()),
            "padding_attention": text.padding_attention,
            **{
                f"ig_{k}": v
                for k, v in (asdict(text.convergence) if text.convergence else {}).items()
            },
        }
        for row, text in zip(rows, scored, strict=True)
    )


def _tokens(rows: NDArray, scored: Sequence[ScoredText]) -> pd.DataFrame:
    lengths = [len(text.tokens) for text in scored]
    return pd.DataFrame(
        {
            "example": np.repeat(rows, lengths),
            "position": np.concatenate([np.arange(length, dtype=np.int32) for length in lengths]),
            "token": list(chain.from_iterable(text.tokens for text in scored)),
            "unknown": np.concatenate([text.unknown for text in scored]),
            **{name: np.concatenate([t.scores[name] for t in scored]) for name in scored[0].scores},
        }
    )


def _agreement(rows: NDArray, scored: Sequence[ScoredText]) -> pd.DataFrame:
    names = np.array(list(scored[0].scores))
    first, second = np.triu_indices(len(names), 1)
    values = [
        agreement(np.stack(list(text.scores.values())))[:, first, second].T for text in scored
    ]
    keys = {
        "example": np.repeat(rows, len(first)),
        "first": np.tile(names[first], len(rows)),
        "second": np.tile(names[second], len(rows)),
    }
    return pd.DataFrame(keys | dict(zip(MEASURES, np.concatenate(values).T, strict=True)))


def _rankings(text: ScoredText) -> dict[str, NDArray]:
    """Signed scores rank by support for the prediction, also where another class was explained.

    Attention has no sign, so the yardstick that is fair to it is the reference method's size.
    """
    rankings = {}
    for index, (name, values) in enumerate(text.scores.items()):
        against = name in text.signed and text.explained != text.prediction
        rankings[name] = -values if against else values
        if index == 1 and name in text.signed:
            rankings[yardstick(name, True)] = np.abs(values)
    return rankings


def _faithfulness(rows: NDArray, cases: Cases, scored: Sequence[ScoredText]) -> pd.DataFrame:
    rankings = [_rankings(text) for text in scored]
    names = list(rankings[0])
    owners = np.repeat(np.arange(len(rows)), len(names))
    scores = [values for each in rankings for values in each.values()]
    texts = [ids for ids in cases.ids for _ in names]
    measured = faithfulness(cases.backend.logits, texts, scores, cases.logits[owners])
    return pd.DataFrame({"example": rows[owners], "method": names * len(rows)}).join(measured)


def _attention_tests(cases: Cases) -> tuple[pd.DataFrame, NDArray]:
    """A row a text, and the adversarial attention of all their tokens."""
    head, pooled = double_head(cases.backend.model), cases.backend.pooled(cases.ids)
    records = []
    for index, text in enumerate(pooled):
        frozen, random = freeze(head, [text]), cases.random(index, "attention tests")
        by_attention = np.argsort(-cases.attention[index], kind="stable")
        change, prediction = attention_tests.uniform_swap(frozen)
        records.append(
            {
                "permutation_change": attention_tests.permutation(frozen, random),
                "erasure": attention_tests.erasure(frozen, by_attention),
                "erasure_random": attention_tests.erasure(frozen, random.permutation(by_attention)),
                "uniform_change": change,
                "uniform_prediction": prediction,
            }
        )
    randoms = [cases.random(index, "adversarial") for index in range(len(pooled))]
    divergences, changes, found = attention_tests.adversarial(freeze(head, pooled), randoms)
    adversary = [
        row[: len(own)] * own.sum() for row, own in zip(found, cases.attention, strict=True)
    ]
    results = pd.DataFrame(records).assign(adversarial_jsd=divergences, adversarial_change=changes)
    return results, np.concatenate(adversary).astype(np.float32)
