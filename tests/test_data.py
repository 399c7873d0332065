import gzip
import hashlib
import http.server
import io
import json
import tarfile
import threading
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest

import interp
from interp.data import builtin, downloads
from interp.data.corpus import Corpus
from interp.data.embeddings import read_vectors
from interp.data.labels import class_indices, find_classes
from interp.data.sources import Data, read_corpus
from interp.data.tokenizers import Tokenizer

CLASSES = ("negative", "positive")
ROWS = [
    ('Great, "really"; great', 1),
    ("NA", 0),
    ("two\nlines<br />and\x85more", 1),
    ("null", 0),
    ("好看 007", 1),
]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
CSV = FRAME.to_csv(index=False)


def read(source, **options):
    data = read_corpus(Data(source, **options), "test")
    return list(zip(data.texts, class_indices(data, CLASSES, options.get("labels")), strict=True))


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Notes"]]).to_excel(book, sheet_name="About", header=False, index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)


FORMS = {
    "plain.csv": CSV,
    "mark-and-crlf.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.CSV": FRAME.to_csv(index=False, sep=";"),
    "hint.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "index.csv": FRAME.to_csv(),
    "title.csv": "Reviews\nExported, for the team\n\n" + CSV,
    "empty-rows.csv": CSV.replace("NA,0\n", "\n,\nNA,0\n") + "\n\n",
    "kaggle.csv": pd.DataFrame(
        {" Review": FRAME["text"], "SENTIMENT": ["Positive", "NEGATIVE", "positive ", "neg", "pos"]}
    ).to_csv(index=False),
    "floats.csv": FRAME.astype({"label": float}).to_csv(index=False),
    "table.tsv": FRAME.to_csv(index=False, sep="\t"),
    "spreadsheet.txt": FRAME.to_csv(index=False, sep="\t"),
    "commas.txt": CSV,
    "lines.jsonl": "".join(
        json.dumps(row, ensure_ascii=False) + "\n\n" for row in FRAME.to_dict("records")
    ),
    "list.json": FRAME.to_json(orient="records"),
    "table.parquet": FRAME.to_parquet,
    "book.xlsx": workbook,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_one_table_gives_the_same_texts(name, tmp_path):
    path, content = tmp_path / name, FORMS[name]
    content(path) if callable(content) else path.write_bytes(content.encode())
    assert read(path) == ROWS


def test_lists_frames_lines_and_folders(tmp_path):
    assert read(ROWS) == read(FRAME) == read(FRAME.to_dict("list")) == ROWS
    assert read(FRAME["text"]) == [(text, None) for text, _ in ROWS]
    (tmp_path / "lines.txt").write_text("NA\n\none\x85text, whole\n", encoding="utf-8-sig")
    assert read(tmp_path / "lines.txt") == [("NA", None), ("one\x85text, whole", None)]
    for number, (text, label) in enumerate(ROWS):
        folder = tmp_path / "classes" / ("Neg", "Pos")[label]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
        (folder / ".DS_Store").write_bytes(b"\xff")
    assert sorted(read(tmp_path / "classes")) == sorted(ROWS)


def test_quotation_marks_in_an_unquoted_tsv_swallow_no_rows(tmp_path):
    texts = ['"A start', "a middle", 'an end"', '"Jaws" is fine']
    for chosen in (texts, texts[:3]):
        (tmp_path / "a.tsv").write_text(
            "sentence\tlabel\n" + "".join(f"{text}\t1\n" for text in chosen)
        )
        assert read(tmp_path / "a.tsv") == [(text, 1) for text in chosen]


@pytest.mark.parametrize(
    "content", ["Reviews\n\ntext\nfine\nreview\n", ",text\n0,fine\n1,review\n"]
)
def test_the_header_of_a_single_column(content, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    assert read(tmp_path / "a.csv") == [("fine", None), ("review", None)]


def test_no_row_is_dropped_uncounted(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\ngood,1\n\n,0\nunsure,\n")
    data = read_corpus(Data(tmp_path / "a.csv"), "test")
    assert (data.texts, data.labels, data.blank_rows) == (
        ["good", "", "unsure"],
        ["1", "0", None],
        1,
    )


@pytest.mark.parametrize(
    "content,options,message",
    [
        ("text,review\na,b\n", {}, "'text', 'review' could each be the text"),
        ("text,label,class\na,0,1\n", {}, "label_column="),
        ("blurb,stars\na,1\n", {}, "'blurb', 'stars'"),
        ("text\na\n", {"label_column": "stars"}, "no column 'stars'"),
        ("text,label\nwell, no,1\n", {}, "Row 2 .* 3 cells"),
        ('text,label\n"open,1\nb,0\n', {}, "stray quotation mark"),
        ("text,label\na,neutral\n", {}, "no class 'neutral'.*'negative', 'positive'"),
        ("text,label\na,1\nb,2\n", {}, "no class '2'"),
        ("text,label\na,1\nb,-1\n", {}, "no class '-1'"),
        ("text,label\n", {}, "no texts"),
        ("", {}, "empty"),
        ("text\ncafé\n".encode("cp1252"), {}, "encoding="),
        ("text\na\n".encode("utf-16-le"), {}, "encoding="),
    ],
)
def test_doubtful_tables_name_the_cause(content, options, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(interp.InterpError, match=message):
        read(tmp_path / "a.csv", **options)


def test_options_settle_what_is_doubtful(tmp_path):
    (tmp_path / "a.csv").write_bytes("Blurb,stars\ncafé,2\nb,1\nc,-1\n".encode("cp1252"))
    options = {
        "text_column": "blurb",
        "label_column": "stars",
        "labels": ["1", "2"],
        "encoding": "cp1252",
    }
    assert read(tmp_path / "a.csv", **options) == [("café", 1), ("b", 0), ("c", None)]


@pytest.mark.parametrize(
    "labels,classes",
    [
        (["10", "2", "1.0"], ("1", "2", "10")),
        (["Dog", "cat", "DOG"], ("cat", "dog")),
        (["-1", "1"], ("-1", "1")),
    ],
)
def test_classes_for_training(labels, classes):
    data = Corpus("x", ["t"] * len(labels), labels)
    assert find_classes(data) == classes
    assert sorted(set(class_indices(data, classes))) == list(range(len(classes)))


def test_named_classes_follow_the_models_order():
    assert class_indices(builtin.toy(), ("Positive", "Negative")) == [0, 0, 0, 1, 1, 1]


def test_tokenizers():
    assert Tokenizer("words")("Don't<br />STOP, <unk>") == ["don", "'", "t", "stop", ",", "<unk>"]
    assert Tokenizer("whitespace", lowercase=True)("Don't  go") == ["don't", "go"]
    assert Tokenizer("characters")(" 好 看\n") == ["好", " ", "看"]


def test_imdb_is_split_by_hash():
    train, test = builtin.imdb("train"), builtin.imdb("test")
    assert (len(train), len(test)) == (20_000, 5_000) and not set(train.texts) & set(test.texts)
    hashes = [hashlib.sha256(text.encode()).hexdigest() for text in (*train.texts, *test.texts)]
    assert hashes == sorted(hashes)
    assert 0.4 < np.mean(np.array(test.labels[:200], int)) < 0.6


@pytest.fixture
def archive(tmp_path):
    files = {
        "test/pos/0_9.txt": "fine",
        "test/neg/1_2.txt": "poor",
        "train/pos/0_8.txt": "good",
        "train/neg/3_1.txt": "bad",
        "train/unsup/0_0.txt": "?",
    }
    with tarfile.open(tmp_path / "aclImdb_v1.tar.gz", "w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"aclImdb/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return tmp_path / "aclImdb_v1.tar.gz"


def test_aclimdb_as_an_archive_and_as_a_folder(archive, tmp_path):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path, filter="data")
    assert sorted(read(archive)) == sorted(read(tmp_path / "aclImdb")) == [("fine", 1), ("poor", 0)]
    assert (
        sorted(read(archive, split="train"))
        == sorted(read(tmp_path / "aclImdb" / "train"))
        == [("bad", 0), ("good", 1)]
    )


def test_a_download_is_checked_before_it_is_kept(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        monkeypatch.setattr(downloads, "ACLIMDB", downloads.Download(url, "0" * 64))
        with pytest.raises(interp.InterpError, match="Could not download"):
            read("aclimdb")
        assert not list((tmp_path / "cache").iterdir())
        monkeypatch.setattr(
            downloads,
            "ACLIMDB",
            downloads.Download(url, hashlib.sha256(archive.read_bytes()).hexdigest()),
        )
        assert len(read("aclimdb")) == 2
        server.shutdown()


@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz", "v.zip", "word2vec.vec", "glove.6B.100d"])
def test_word_vectors(name, tmp_path, monkeypatch):
    content = b"the 1 2\r\nskipped 0 0\nat name@example 5 5\nat 3 -4e-1\n"
    path = tmp_path / ("official.zip" if name.startswith("glove") else name)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("glove.6B.50d.txt", "the 9\n")
            archive.writestr("glove.6B.100d.txt", content)
    else:
        path.write_bytes(
            {".gz": gzip.compress(content), ".vec": b"4 2\n" + content}.get(path.suffix, content)
        )
    monkeypatch.setattr(downloads, "fetch", lambda download: path)
    vectors = read_vectors(name if name.startswith("glove") else path, {"the", "at", "absent"}, 100)
    assert {word: vector.tolist() for word, vector in vectors.items()} == {
        "the": [1, 2],
        "at": [3, pytest.approx(-0.4)],
    }
