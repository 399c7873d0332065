"""Windows from arrays, loaders and long tables, against slices taken by hand."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import interp
from interp.data.signals.form import Form
from interp.data.signals.recordings import find_starts
from interp.data.sources import as_data
from tests.signal_models import NAMES, STEPS, Sensor, built, windows

X, Y = windows(30), torch.arange(30) % 4


@pytest.fixture(scope="module")
def sensor():
    return interp.wrap(built(Sensor), example=X, task="single-label", channels=NAMES)


def read(model, data):
    corpus = model.domain.read(as_data(data), "test")
    truths = model.task.truths(corpus, model.classes, None)
    return np.stack([each.values for each in corpus.items]), list(truths)


class Pairs(Dataset):
    def __init__(self, as_row=lambda x, y: (x.numpy(), int(y))):
        self.as_row = as_row

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return self.as_row(X[index], Y[index])


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


def saved(save, name, **arrays):
    def write(folder):
        save(folder / name, **arrays)
        return folder / name

    return write


CONTAINERS = {
    "tensors": lambda _: (X, Y),
    "float64": lambda _: (X.double().numpy(), Y.numpy()),
    "a column of labels": lambda _: [X, Y[:, None].float()],
    "lists": lambda _: (list(X.numpy()), Y.tolist()),
    "pairs": lambda _: list(zip(X, Y, strict=True)),
    "a dict": lambda _: {"inputs": X, "labels": pd.Series(Y)},
    "TensorDataset": lambda _: TensorDataset(X, Y),
    "Dataset": lambda _: Pairs(),
    "Dataset of dicts": lambda _: Pairs(lambda x, y: {"signal": x, "label": y}),
    "Subset": lambda _: torch.utils.data.Subset(Pairs(), range(30)),
    "IterableDataset": lambda _: Stream(),
    "DataLoader": lambda _: DataLoader(Pairs(), 7, shuffle=True, drop_last=True),
    "npz": saved(np.savez, "w.npz", X=X, y=Y),
    "npz with splits": saved(np.savez, "W.NPZ.npz", X_train=-X, y_train=-Y, X_test=X, y_test=Y),
    "npz without names": saved(lambda path: np.savez_compressed(path, X, Y), "w.npz"),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_windows(name, sensor, tmp_path):
    values, labels = read(sensor, CONTAINERS[name](tmp_path))
    np.testing.assert_array_equal(values, X)
    assert labels == Y.tolist()


def test_windows_and_labels_in_two_npy_files(sensor, tmp_path):
    np.save(tmp_path / "x.npy", X), np.save(tmp_path / "y.npy", Y)
    values, labels = read(sensor, interp.Data(tmp_path / "x.npy", label_column=f"{tmp_path}/y.npy"))
    np.testing.assert_array_equal(values, X)
    assert labels == Y.tolist()


def with_nan(x):
    x = x.clone()
    x[0, 3, 1] = torch.nan
    return x


@pytest.mark.parametrize(
    "data,message",
    [
        (with_nan(X)[:1], "NaN.* in 'heat'"),
        (X[..., :2], "reads 3 channels, and the data has 2"),
        (X.mT, "seem to be swapped"),
        (X[..., [2, 1, 0]], "another order.*'wind', 'heat', 'load'"),
        (X * 40 + 300, "not in the model's range.*Scale it as in training"),
        (X / 100 + torch.tensor([2, -1, 0.5]), "not in the model's range"),
        ((X, Y[:5]), "30 windows and 5 labels"),
        (X.to(torch.complex64), "complex"),
        (X[:0], "no windows"),
        (["a text"], "signals"),
        ("imdb", "for texts"),
        (pd.DataFrame(X[0].numpy(), columns=NAMES), "interp.Windows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_that_does_not_fit_names_its_cause(data, message, sensor):
    with pytest.raises(interp.InterpError, match=message):
        interp.explain(sensor, data, "attention")


def test_an_array_of_objects_runs_no_code(sensor, tmp_path):
    np.savez(tmp_path / "w.npz", x=np.array([{}], object))
    with pytest.raises(interp.InterpError, match="without running code"):
        interp.explain(sensor, tmp_path / "w.npz")


def test_a_window_with_a_gap_is_left_out_and_counted(sensor, tmp_path, no_report):
    run = interp.analyze(sensor, (with_nan(X), Y), tmp_path, methods="attention,ig", sample=0)
    assert (run.summary["data"]["failed"], run.summary["data"]["analysed"]) == (1, 29)
    assert "'heat'" in run.examples["failure"][0]


def plant_table(rows=40):
    """Each cell says which row it is in. The two units' rows are interleaved."""
    at = np.arange(rows)
    times = pd.date_range("2021-03-10", periods=rows, freq="12h").strftime("%Y-%m-%d %H:%M")
    columns = {"load": at + 0.5, "heat": 100.25 - at, "power": 1000.5 + at}
    return pd.DataFrame({"time": times, "unit": np.array(["a", "b"])[at % 2], **columns})


def cut(source, has_values=True, **options):
    options = {"length": 4, "channels": ["load", "heat"], "label_column": "power"} | options
    return interp.Windows(source, **options).read(Form(has_values=has_values))


def firsts(corpus):
    return [each.values[0, 0] - 0.5 for each in corpus.items]


def numbers(labels):
    return np.array([np.atleast_1d(each) for each in labels], float).tolist()


def test_windows_follow_each_other_by_default():
    corpus = cut(plant_table(14))
    assert firsts(corpus) == [0, 4, 8] and numbers(corpus.labels) == [[1003.5], [1007.5], [1011.5]]
    np.testing.assert_array_equal(corpus.items[1].values, plant_table()[["load", "heat"]][4:8])


@pytest.mark.parametrize("horizon,ahead", [(2, [1, 2]), ([3], [3]), ([1, 4], [1, 4])])
def test_no_window_crosses_a_group_or_reads_its_target(horizon, ahead):
    table = plant_table()
    corpus = cut(table, stride=3, horizon=horizon, group_column="unit")
    expected = [
        (rows[start : start + 4], rows[start + 3 + np.array(ahead)])
        for rows in (np.arange(0, 40, 2), np.arange(1, 40, 2))
        for start in range(0, 20 - 3 - ahead[-1], 3)
    ]
    assert len(corpus) == len(expected)
    for item, label, (read_rows, later) in zip(corpus.items, corpus.labels, expected, strict=True):
        assert item.values[:, 0].tolist() == (read_rows + 0.5).tolist()
        assert numbers([label]) == [(later + 1000.5).tolist()]


def test_a_channel_as_the_label_lies_ahead():
    corpus = cut(plant_table(), label_column="load")
    assert numbers(corpus.labels)[0] == [4.5] and numbers(corpus.naive)[0] == [3.5]
    with pytest.raises(interp.InterpError, match="would read its own label"):
        cut(plant_table(), label_column="load", horizon=0)


def test_a_class_lies_as_far_ahead_as_the_horizon():
    assert list(cut(plant_table(12), False, label_column="unit", horizon=1).labels) == ["a", "a"]


SAVED_FORMS = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "index.csv": lambda table, path: table.to_csv(path),
    "german.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "windows.CSV": lambda table, path: table.rename(columns=str.upper).to_csv(
        path, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "titled.tsv": lambda table, path: path.write_text(
        "Plant 4, March\n\n" + table.to_csv(sep="\t", index=False).replace("\n", "\n\n", 3)
    ),
    "thousands.csv": lambda table, path: table.assign(power=table.power.map("{:,}".format)).to_csv(
        path, index=False
    ),
    "joined.csv": lambda table, path: path.write_text(
        table[:9].to_csv(index=False) + table[9:].to_csv(index=False) + ",,,,\n"
    ),
    "summed.csv": lambda table, path: path.write_text(table.to_csv(index=False) + "Total,,8,9,7"),
    "rows.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "packed.csv.gz": lambda table, path: table.to_csv(path, index=False),
    "table.parquet": lambda table, path: table.to_parquet(path),
    "book.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2),
}


@pytest.mark.parametrize("name", SAVED_FORMS)
def test_a_table_as_people_save_it(name, tmp_path):
    SAVED_FORMS[name](plant_table(), tmp_path / name)
    found, clean = (cut(each, group_column="unit") for each in (tmp_path / name, plant_table()))
    assert numbers(found.labels) == numbers(clean.labels)
    np.testing.assert_array_equal(*([x.values for x in each.items] for each in (found, clean)))


@pytest.mark.parametrize(
    "change,options,message",
    [
        (lambda table: table[::-1], {}, "not in the order of time.*Sort the table"),
        (lambda table: pd.concat([table, table]), {}, "`group_column=`"),
        (lambda table: table.astype({"heat": object}).replace(97.25, "off"), {}, "'off' in row 4"),
        (lambda table: table[:5], {"horizon": 2}, "take 6 rows, and the table has 5"),
        (lambda table: table, {"channels": ["lode"]}, "no column 'lode'.*'load'"),
        (lambda table: table, {"scale": lambda rows: rows[:, 0]}, "gave the shape"),
        (lambda table: table, {"scale": lambda rows: 1 / 0}, "`scale=` failed"),
        (lambda table: table.replace("b", None), {"group_column": "unit"}, "empty in row 2"),
    ],
)
def test_a_table_that_cannot_be_cut(change, options, message):
    with pytest.raises(interp.InterpError, match=message):
        cut(change(plant_table()), **options)


def test_dates_with_the_day_first_are_in_order():
    table = plant_table()
    table["time"] = pd.date_range("2021-01-08", periods=40).strftime("%d/%m/%Y")
    assert len(cut(table)) == 10


def test_columns_are_taken_by_the_models_names(sensor):
    table = pd.DataFrame(X.reshape(-1, 3).numpy(), columns=NAMES)[NAMES[::-1]]
    np.testing.assert_array_equal(read(sensor, interp.Windows(table, STEPS))[0], X)
    with pytest.raises(interp.InterpError, match="in the model's order"):
        read(sensor, interp.Windows(table, STEPS, channels=NAMES[::-1]))


@pytest.mark.parametrize("in_raw_units", [False, True])
def test_labels_are_scaled_only_if_the_model_gives_scaled_values(in_raw_units, tmp_path, no_report):
    module, raw = built(Sensor, outputs=1), X.reshape(-1, 3).numpy() * 10 + 500
    module.out.bias.data.fill_(520 if in_raw_units else 2)
    table = pd.DataFrame(raw, columns=NAMES)
    data = interp.Windows(table, STEPS, None, NAMES, "load", scale=lambda rows: (rows - 500) / 10)
    model = interp.wrap(module, example=data, task="regression")
    run = interp.analyze(model, data, tmp_path, methods="attention,ig", sample=0)
    following = X[1:, 0, 0].numpy() * (10 if in_raw_units else 1) + (500 if in_raw_units else 0)
    np.testing.assert_allclose(np.concatenate(run.examples["true_values"]), following, atol=1e-4)
    own = module(X[:-1]).detach()[:, 0]
    np.testing.assert_allclose(np.concatenate(run.examples["values"]), own, atol=1e-3)
    with pytest.raises(interp.InterpError, match="Scale it as in training"):
        interp.explain(model, replace(data, scale=None))


def test_windows_are_not_copied():
    rows = np.random.default_rng(0).normal(size=(200_000, 2)).astype(np.float32)
    tracemalloc.start()
    corpus = interp.Windows(rows, 500, stride=1).read(Form())
    corpus.fair_order(50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(corpus) == 199_501 and peak < 20 * rows.nbytes  # Copies would take 500 times.
    np.testing.assert_array_equal(corpus.items[199_500].values, rows[-500:])


def test_windows_that_do_not_overlap_are_sampled_first():
    corpus = cut(plant_table(1_000), length=10, stride=1)
    starts = np.sort(np.array(firsts(corpus))[corpus.fair_order(50)])
    assert np.diff(starts).min() >= 10 and len(set(starts % 10)) > 5
    assert sorted(corpus.fair_order()) == list(range(len(corpus)))


def test_overlap_is_found_in_windows_that_the_user_slid():
    slid = X.reshape(-1, 3).unfold(0, STEPS, 3).mT.numpy()
    assert find_starts(slid).tolist() == list(range(0, 3 * len(slid), 3))
    assert find_starts(X.numpy()) is None and find_starts(np.zeros((9, STEPS, 3))) is None
