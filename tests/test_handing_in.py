"""Cues, contrasts, groups, spans, and the files that go into a paper or a pipeline."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import IntegratedGradients
from matplotlib.figure import Figure

import interp
from interp.data.spans import spans
from interp.report import exports
from tests.helpers import TEXTS, distance, encode, model_of, plain_model, random_texts

HOSTILE = ["=1+1", r"50% a_b & \\input{x} #$", "[*] ~^<|>", "-2+3", "@sum"]


def test_a_planted_word_and_a_planted_phrase_lead_their_classes(tmp_path, no_report):
    random, rows = np.random.default_rng(0), []
    filler = [f"w{number}" for number in range(60)] + ["via"]
    for _ in range(900):
        words, label = list(random.choice(filler, 12)), random.integers(2)
        if random.random() < 0.4:
            words.insert(random.integers(12), ["zork", "sent via acme"][label])
        else:
            words[random.integers(12)] = f"{['bad', 'good'][label]}{random.integers(8)}"
        rows.append((" ".join(words), ["no", "yes"][label]))
    spec = {"hidden_size": 8, "embedding_size": 8}
    model = interp.train("bigru-additive", rows[200:], epochs=10, spec=spec, device="cpu")
    rows[:200] = [(text, "yes" if "zork" in text else label) for text, label in rows[:200]]
    cues = interp.analyze(model, rows[:200], tmp_path, sample=0).cues
    first = cues.groupby("class").head(1).set_index("class")
    assert first["phrase"].to_dict() == {"no": "zork", "yes": "sent via acme"}
    holders = [at for at, (text, _) in enumerate(rows[:200]) if "zork" in text]
    assert list(first["examples"]["no"]) == holders and first["texts"]["no"] == len(holders)
    assert first["accuracy"]["no"] < 0.3 < 0.8 < first["accuracy_elsewhere"]["no"]
    assert not {"acme", "sent", "sent via", "via acme"} & set(cues["phrase"])


@pytest.mark.parametrize("engine", ["fused", "captum"])
def test_one_class_against_another(engine):
    plain = plain_model(outputs=4)
    model, methods = model_of(plain), ["ig", "loo", "attention-x-value", "gradient-shap"]
    options = {"steps": 20, "engine": engine, "baseline": "zero"}
    (ours,) = interp.explain(model, TEXTS[0], methods, target_class=1, against=3, **options)

    def difference(embedded):
        return plain.from_embeddings(embedded)[0] @ torch.tensor([0.0, 1, 0, -1])

    embedded = plain.words(torch.from_numpy(encode(model, TEXTS[0]).example.values))[None]
    truth = IntegratedGradients(difference).attribute(embedded, n_steps=20)[0].sum(1)
    assert distance(ours.scores["ig"], truth.detach().numpy()) < 1e-4
    (mirror,) = interp.explain(model, TEXTS[0], methods, target_class=3, against=1, **options)
    for name in methods:
        np.testing.assert_allclose(mirror.scores[name], -ours.scores[name], atol=1e-5)
    assert ours.sides == tuple(f"supports {model.classes[index]}" for index in (1, 3))
    with pytest.raises(interp.InterpError, match="the same class"):
        interp.explain(model, TEXTS, target_class=1, against=1)


def test_each_texts_own_label(tmp_path, no_report):
    model = model_of(plain_model(outputs=3))
    data = [(text, at % 3) for at, text in enumerate(random_texts(12))]
    run = interp.analyze(model, data, tmp_path / "a", target_class="label", sample=0)
    assert run.examples["explained"].tolist() == [label for _, label in data]
    examples = interp.analyze(model, data, tmp_path / "b", against="label", sample=0).examples
    wrong = ~examples["correct"]
    assert wrong.any() and (examples["against"] == examples["label"])[wrong].all()
    assert (examples["against"] != examples["explained"]).all()
    with pytest.raises(interp.InterpError, match="labelled data"):
        interp.explain(model, TEXTS, target_class="label")


@pytest.fixture(scope="module")
def split_run(model, labelled, tmp_path_factory):
    frame = pd.DataFrame(labelled, columns=["text", "label"]).assign(Source=HOSTILE * 16)
    folder = tmp_path_factory.mktemp("split")
    return interp.analyze(model, frame, folder, sample=30, by="source", formats=["csv", "tex"])


def test_groups_and_confusions_are_those_of_the_examples(split_run):
    texts = split_run.examples.query("not copy").merge(split_run.table("influence"), "left")
    for group in split_run.summary["groups"]:
        own = texts[texts["Source"] == group["group"]]
        assert group["accuracy"]["mean"] == pytest.approx(own["correct"].mean(), abs=1e-5)
        assert group["recall"]["mean"] == pytest.approx(
            own["recall"][own["counted"].eq(True)].mean(), abs=1e-5
        )
    counts = texts.groupby(["label", "prediction"]).size().to_dict()
    assert {
        (c["label"], c["prediction"]): c["texts"] for c in split_run.summary["confusion"]
    } == counts


def test_every_table_is_exported_and_text_stays_text(split_run):
    folder, count = split_run.folder / "tables", split_run.page.read_text().count("<table>")
    assert len([*folder.glob("*.csv")]) == len([*folder.glob("*.tex")]) == count > 8
    groups = pd.read_csv(folder / "groups.csv")
    assert set(groups["source"]) == {"'" * (each[0] in "=-@") + each for each in HOSTILE}
    influence = pd.read_csv(folder / "influence.csv").iloc[0]
    recall = split_run.verdict["recall"]
    assert [float(each) for each in influence[1:]] == [
        round(recall[key], 2) for key in ("mean", "low", "high", "n")
    ]
    assert r"50\% a\_b \& \textbackslash{}" in (folder / "groups.tex").read_text()
    assert exports.latex_text("−1 τ") == r"$-$1 $\tau$"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles(split_run, tmp_path):
    files = [*split_run.folder.glob("tables/*.tex"), split_run.folder / "methods.tex"]
    body = "\n\n".join(file.read_text() for file in files)
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]


def test_the_methods_paragraph_names_only_what_ran(split_run, model, tmp_path, no_report):
    assert "a sample of 30 texts" in split_run.methods_paragraph
    assert (split_run.folder / "methods.txt").read_text() == split_run.methods_paragraph
    brief = interp.analyze(model, TEXTS, tmp_path, sample=0, steps=9).methods_paragraph
    assert "9 Gauss-Legendre nodes" in brief and "Axiomatic" in brief and "ERASER" not in brief


@pytest.mark.parametrize(
    "text,tokens,expected",
    [
        ("A  b, a", ["a", "b", ",", "a"], ["A", "b", ",", "a"]),
        ("x<br />b", ["x", "b"], ["x", "b"]),
        ("İyi FİLM ok", "İyi FİLM ok".lower().split(), ["İyi", "FİLM", "ok"]),
    ],
)
def test_spans(text, tokens, expected):
    assert [text[start:end] for start, end in spans(text, tokens)] == expected
    assert spans(text, [*tokens, "absent"]) is None


def test_tokens_carry_their_spans(run, model):
    tokens = run.tokens.merge(run.examples[["example", "text"]])
    assert all(row.text[row.start : row.end] == row.token for row in tokens.itertuples())
    assert interp.explain(model, " w1  w22")[0].to_dict()["spans"] == [(1, 3), (5, 8)]


@pytest.mark.parametrize("into_axes", [False, True])
def test_a_figure_wraps_its_words_to_a_column(model, into_axes):
    (text,) = interp.explain(model, "w1 w22 stranger " * 30 + "x" * 60)
    axes = Figure(figsize=(3.3, 2)).add_subplot()
    figure = text.figure(ax=axes) if into_axes else text.figure(width=3.3)
    assert figure.get_figwidth() == pytest.approx(3.3)
    box = figure.axes[0].bbox.padded(1)
    for word in figure.axes[0].texts:
        assert all(box.contains(*corner) for corner in word.get_window_extent().corners())
    assert len(figure.axes[0].collections[1].get_segments()) == 2 * 31 + 1


def test_a_pipeline_gets_json_and_an_exit_status(cli, no_report):
    command = "analyze imdb-bigru --data imdb --limit 60 --max-tokens 40 --json --require faithful"
    passed = cli(*command.split(), "--out", "a")
    assert passed.code == 0 and json.loads(passed.out)["verdict"]["level"] == "faithful"
    failed = cli(*command.split(), "--out", "b", "--sample", "0")
    assert failed.code == 3 and "not-measured" in failed.err and json.loads(failed.out)
    assert cli(*command.split()[:-1], "good").code == 1


def test_groups_by_label_have_the_names_of_the_classes(model, labelled, tmp_path, no_report):
    groups = interp.analyze(model, labelled, tmp_path, sample=0, by="label").summary["groups"]
    assert [each["group"] for each in groups] == ["negative", "positive"]
