"""Whatever holds the rows gives the clean list's result, and cells as programs write them."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import torch

import interp
from interp.data.labels import class_indices, class_sets, has_label_lists
from interp.data.sources import Data, read_corpus
from tests.helpers import random_texts

pytestmark = pytest.mark.usefixtures("no_report")


def read(source, **options):
    return read_corpus(Data(source, **options), "test")


def polars():
    return pytest.importorskip("polars")


def dataset(**columns):
    return pytest.importorskip("datasets").Dataset.from_dict(columns)


TABLES = {
    "pandas": lambda t, y: pd.DataFrame({"text": t, "label": y}, index=range(9, 9 + len(t))),
    "polars": lambda t, y: polars().DataFrame({"text": t, "label": y}),
    "lazy polars": lambda t, y: polars().LazyFrame({"text": t, "label": y}),
    "arrow": lambda t, y: pa.table({"text": t, "label": y}),
    "arrow batch": lambda t, y: pa.record_batch({"text": t, "label": y}),
    "arrow stream": lambda t, y: pa.table({"text": t, "label": y}).to_reader(),
    "dataset": lambda t, y: dataset(text=t, label=y),
    "dataset as pandas": lambda t, y: dataset(text=t, label=y).with_format("pandas"),
    "dataset as torch": lambda t, y: dataset(text=t, label=y).with_format("torch"),
    "dataset, reordered": lambda t, y: dataset(text=t[::-1], label=y[::-1]).select(
        range(len(t))[::-1]
    ),
    "array": lambda t, y: np.array([*zip(t, y, strict=True)], object),
    "array of strings": lambda t, y: np.array([*zip(t, y, strict=True)]),
    "records": lambda t, y: np.rec.fromarrays([t, y], names=["text", "label"]),
    "dict": lambda t, y: {"text": pd.Series(t, index=range(5, 5 + len(t))), "label": pd.Series(y)},
    "pair": lambda t, y: (t, y),
    "pair in a list": lambda t, y: [t, y],
    "pair of series": lambda t, y: (pd.Series(t, index=range(3, 3 + len(t))), pd.Series(y)),
    "pair of arrays": lambda t, y: (np.array(t)[:, None], np.array(y)),
    "pair with a tensor": lambda t, y: (t, torch.tensor(y)),
    "pair of polars": lambda t, y: (polars().Series(t), polars().Series(y)),
    "pair of arrow": lambda t, y: (pa.array(t), pa.chunked_array([y])),
    "pair with names": lambda t, y: (t, [("negative", "positive")[each] for each in y]),
    "pair with tokens": lambda t, y: ([each.split() for each in t], y),
    "tuple of pairs": lambda t, y: tuple(zip(t, y, strict=True)),
    "pairs with names": lambda t, y: [
        (text, ("neg", "pos")[each]) for text, each in zip(t, y, strict=True)
    ],
}
COLUMNS = {
    "series": pd.Series,
    "array": np.array,
    "array of one column": lambda t: np.array(t)[:, None],
    "lists of one": lambda t: [[each] for each in t],
    "polars": lambda t: polars().Series(t),
    "polars frame": lambda t: polars().DataFrame({"text": t}),
    "arrow": pa.array,
    "dataset column": lambda t: dataset(text=t)["text"],
    "generator": iter,
    "token lists": lambda t: [[*each.split(), "w1"][:-1] for each in t],
}


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_its_rows(kind, count):
    texts, labels = random_texts(count), [1, 0, 0, 1, 1][:count]
    corpus = read(TABLES[kind](texts, labels))
    assert list(corpus.texts) == texts and class_indices(corpus, ["negative", "positive"]) == labels


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_gives_its_texts(kind, count, model):
    texts = random_texts(count)
    assert list(read(COLUMNS[kind](texts)).texts) == texts
    explained = interp.explain(model, COLUMNS[kind](texts), "attention")
    assert [each.tokens for each in explained] == [text.split() for text in texts]


def test_the_run_is_that_of_the_clean_list(run, model, labelled, tmp_path):
    frame = TABLES["polars"](*map(list, zip(*labelled, strict=True)))
    other = interp.analyze(model, frame, tmp_path, sample=22)
    pd.testing.assert_frame_equal(other.examples, run.examples)
    assert other.verdict == run.verdict


def test_a_dataset_names_its_classes():
    data = dataset(text=["a b", "c d"], label=[0, 1])
    names = pytest.importorskip("datasets").ClassLabel(names=["Positive", "Negative"])
    corpus = read(data.cast_column("label", names))
    assert class_indices(corpus, ["negative", "positive"]) == [1, 0]
    assert class_indices(corpus, ["0", "1"]) == [0, 1]


REVIEWS = [f"a review of film {number}" for number in range(6)]


@pytest.mark.parametrize(
    "make,cause",
    [
        (lambda: (REVIEWS, [0, 1]), "6 texts and 2 labels"),
        (lambda: [(1, text) for text in REVIEWS], r"\(label, text\)"),
        (lambda: np.array([[7, text, 1] for text in REVIEWS], object), "text_column"),
        (lambda: torch.utils.data.DataLoader(REVIEWS, 4), "whole texts"),
        (lambda: {"train": dataset(text=REVIEWS)}, "whole tables, named 'train'"),
        (lambda: np.zeros((6, 9)), "other things than tokens"),
        (lambda: b"a review", "holds no rows"),
        (lambda: np.array("a review"), "holds no rows"),
        (lambda: 7, "holds no rows"),
    ],
)
def test_what_is_not_understood_is_an_error(make, cause):
    with pytest.raises(interp.InterpError, match=cause):
        read(make())


def test_wider_rows_take_column_numbers():
    corpus = read([[7, text, 1] for text in REVIEWS], text_column=2, label_column=3)
    assert corpus.texts == REVIEWS and corpus.labels == ["1"] * 6


@pytest.mark.parametrize(
    "make", [list, np.array, lambda tokens: list(np.array(tokens))], ids=["list", "array", "mixed"]
)
def test_tokens_as_pandas_writes_them(make, tmp_path):
    rows = [["dull", "and", "awful"], ["it's", 'a "10"', "...", "a, b"], ["long"] * 90]
    pd.DataFrame({"text": [*map(make, rows)]}).to_csv(tmp_path / "a.csv")
    assert [list(text.tokens) for text in read(tmp_path / "a.csv").texts] == rows


def test_an_array_that_was_saved_shortened_is_refused(tmp_path):
    pd.DataFrame({"text": [np.array(["word"] * 1_001)]}).to_csv(tmp_path / "a.csv")
    with pytest.raises(interp.InterpError, match="left out when it was saved"):
        read(tmp_path / "a.csv")


def saved_as(frame, path):
    """Or as a spreadsheet on Windows saves it."""
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    return path


@pytest.mark.parametrize("form", ["frame", "a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    "yes,no", [(1, 0), (True, False), ("Yes", "no"), ("TRUE", "FALSE"), ("x", ""), (1, None)]
)
def test_columns_of_flags(yes, no, form, tmp_path):
    flags = {"sport": [yes, no, yes, no], "Money": [yes, yes, no, no]}
    frame = pd.DataFrame({"text": REVIEWS[:4], **flags})
    corpus = read(frame if form == "frame" else saved_as(frame, tmp_path / form))
    assert class_sets(corpus, ["sport", "money"]) == [(0, 1), (1,), (0,), ()]
    assert has_label_lists(corpus, ["sport", "money"])


def test_flags_that_are_unknown_or_odd():
    frame = pd.DataFrame({"text": REVIEWS[:3], "a": [0, None, 1], "b": [1, 0, -1]})
    assert class_sets(read(frame), ["a", "b"]) == [(1,), None, None]
    with pytest.raises(interp.InterpError, match=r"column 'b' .* holds 'maybe'"):
        class_sets(read(frame.assign(b="maybe")), ["a", "b"])


@pytest.mark.parametrize("flags", [[1, 0], np.array([1.0, 0]), np.array([True, False])], ids=str)
def test_a_list_of_flags_as_pandas_writes_it(flags, tmp_path):
    pd.DataFrame({"text": ["a b"], "labels": [flags]}).to_csv(tmp_path / "a.csv")
    assert class_sets(read(tmp_path / "a.csv"), ["a", "b"]) == [(0,)]


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv"])
def test_a_failed_formula_is_an_empty_cell(name, tmp_path):
    rows = [["text", "label", "#N/A"], ["a b", "#N/A", 1], ["#DIV/0!", 1, 2], ["c d", 0, "#N/A"]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "a.csv").write_text("\r\n".join(",".join(map(str, row)) for row in rows))
    corpus = read(tmp_path / name)
    assert corpus.texts == ["a b", "", "c d"] and corpus.labels == [None, "1", "0"]


@pytest.mark.parametrize(
    "values,groups",
    [
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1.9", "1.10"], ["1.10", "1.9"]),
        ([f"1.{minor}" for minor in range(1, 21)], sorted(f"1.{n}" for n in range(1, 21))),
        (["1", "inf"], ["1", "inf"]),
        (
            [*map(str, range(17)), "inf", "-inf"],
            ["(-0.001, 4.0]", "(4.0, 8.0]", "(8.0, 12.0]", "(12.0, 16.0]", "inf", "-inf"],
        ),
    ],
)
def test_groups_that_look_like_numbers(values, groups, model, tmp_path):
    pd.DataFrame({"text": random_texts(len(values)), "v": values}).to_csv(tmp_path / "a.csv")
    run = interp.analyze(model, tmp_path / "a.csv", tmp_path / "run", by="v", sample=0)
    assert [each["group"] for each in run.summary["groups"]] == groups


def test_training_labels_are_64_bit_where_numpy_defaults_to_32(labelled, monkeypatch):
    class OnWindows:
        def __getattr__(self, name):
            return getattr(np, name)

        def array(self, values, dtype=np.int32):
            found = np.array(values)
            return found.astype(dtype) if found.dtype.kind == "i" else found

    monkeypatch.setattr("interp.training.fitting.np", OnWindows())
    model = interp.train("bilstm-dot", labelled, epochs=1, spec={"hidden_size": 4})
    assert model.classes == ("0", "1")
