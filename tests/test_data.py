import gzip
import json

import pandas as pd
import pytest

import interp
from interp.data import builtin
from interp.data.corpus import Corpus
from interp.data.labels import class_indices, class_sets, find_classes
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
        ("text,label\na,1\nb,2\n", {}, "no label is 0.*labels=.1, 2."),
        ("text,label\na,1\nb,-1\n", {}, "-1 could be a class.*labels=.-1, 1."),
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


FILMS = [("a warm and funny film", 1), ("dull from start to end", 0), ("worth the ticket", 1)]
UNLABELLED = [(text, None) for text, _ in FILMS]


def lines(form, names=("0", "1")):
    return "".join(form.format(text=text, label=names[label]) + "\n" for text, label in FILMS)


AS_PEOPLE_SAVE_THEM = {
    "titled.csv": ("Reviews, March\n\ntext,label\n" + lines("{text},{label}"), FILMS),
    "titled-unlabelled.csv": ("Reviews, March\n\nid,text\n" + lines("7,{text}"), UNLABELLED),
    "titled-headerless.csv": ("Reviews\n" + lines("{text},{label}"), FILMS),
    "headerless.csv": (lines("{text},{label}"), FILMS),
    "headerless-names.csv": (lines("{text};{label}", CLASSES), FILMS),
    "headerless.tsv": (lines("{label}\t{text}"), FILMS),
    "headerless-short.csv": ("Dull,0\n" + lines("{text},{label}"), [("Dull", 0), *FILMS]),
    "headerless-word.csv": (lines("{text},{label}") + "review,0\n", [*FILMS, ("review", 0)]),
    "only-texts.csv": (lines("{text}"), UNLABELLED),
    "unnamed.csv": (pd.DataFrame(FILMS).to_csv(index=False), FILMS),
    "fasttext.txt": (lines("__label__{label} {text}", CLASSES), FILMS),
    "label-first.txt": (lines("{label} {text}"), FILMS),
    "label-last.txt": (lines("{text};{label}", CLASSES), FILMS),
    "label-after-a-space.txt": (lines("{text} {label}"), FILMS),
    "label-after-a-tab.txt": (lines("{text}\t{label}"), FILMS),
    "commas.txt": ("Well, fine\nNo, dull\n", [("Well, fine", None), ("No, dull", None)]),
    "true-false.csv": ("text,label\n" + lines("{text},{label}", ("False", "TRUE")), FILMS),
    "one-column.csv": ("text\nWarm, funny.\nDull\n", [("Warm, funny.", None), ("Dull", None)]),
    "one-column-semicolon.csv": ("text\na; b\nc, d\n", [("a; b", None), ("c, d", None)]),
    **{
        f"{form}.json": (pd.DataFrame(FILMS, columns=["text", "label"]).to_json(orient=form), FILMS)
        for form in ("columns", "index", "split", "table", "values")
    },
}


@pytest.mark.parametrize("name", AS_PEOPLE_SAVE_THEM)
def test_files_as_people_save_them(name, tmp_path):
    content, expected = AS_PEOPLE_SAVE_THEM[name]
    (tmp_path / name).write_text(content)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content.encode()))
    assert read(tmp_path / name) == read(tmp_path / f"{name}.gz") == expected


@pytest.mark.parametrize(
    "name,content,message",
    [
        ("a.csv", "text,label\ngood,1\nso so,0\nbad,-1\n", "-1 could be a class"),
        ("a.csv", "label,text,\n1,A warm, funny film.\n0,Dull,\n", "Row 2 .* 3 cells"),
        ("a.csv", 'text,label\n"so good,1\nbad,0\nends here",1\n', "quotation mark in line 2"),
        ("a.tsv", 'sentence\n"so good\nbad\nends here"\nfine\n', "quotation mark in line 2"),
        (
            "a.csv",
            "3,Shares rise,Markets closed higher\n4,New probe,A rocket left\n",
            "column 2 .*column 3 .*joined",
        ),
        ("a.jsonl", '{"text": {"en": "good"}}\n', "row 1 .* holds a dict"),
        ("a.jsonl", '{"text": [4, 8]}\n', "other things than tokens"),
        ("a.csv.gz", "not packed", "damaged"),
    ],
)
def test_files_that_leave_a_doubt(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(interp.InterpError, match=message):
        read(tmp_path / name)


def test_numbers_that_may_be_shifted():
    def corpus(*labels):
        return Corpus("x", ["t"] * len(labels), labels)

    assert class_indices(corpus("1", "0", "-1"), ("bad", "fair", "good")) == [2, 1, 0]
    assert class_indices(corpus("1", "0", "-1"), CLASSES, [0, 1]) == [1, 0, None]
    for classes in ("abcd", "0123"):
        with pytest.raises(interp.InterpError, match=r"no label is 0.*labels=\[1, 2, 3, 4\]"):
            class_indices(corpus("1", "2", "3"), classes)
    assert class_indices(corpus("1", "2", "3"), "1234") == [0, 1, 2]


@pytest.mark.parametrize("header", ["", "kind,title,story\n"])
@pytest.mark.parametrize("chosen", [[2, 3], "2,3"])
def test_columns_by_position_are_joined(header, chosen, tmp_path):
    (tmp_path / "a.csv").write_text(
        header + '"1","Late goal","The home side won"\n"0","Talks end","Both signed"\n'
    )
    assert read(tmp_path / "a.csv", text_column=chosen, label_column=1) == [
        ("Late goal The home side won", 1),
        ("Talks end Both signed", 0),
    ]


def test_no_cell_becomes_its_repr(tmp_path):
    frame = pd.DataFrame({"text": [["new york", "film"], ["bad"]], "label": [1, 0]})
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    for source in (
        *tmp_path.iterdir(),
        frame,
        frame.to_numpy(),
        frame["text"],
        frame["text"].tolist(),
    ):
        assert [text.tokens for text, _ in read(source)] == [("new york", "film"), ("bad",)]
    FRAME.assign(text=FRAME["text"].str.encode("utf-8")).to_parquet(tmp_path / "bytes.parquet")
    assert read(tmp_path / "bytes.parquet") == read(FRAME.to_numpy()) == ROWS
    assert read(FRAME.to_dict("records")) == ROWS


@pytest.mark.parametrize(
    "source,option",
    [
        ("a.csv", {"split": "train"}),
        ("imdb", {"text_column": "x"}),
        ("toy", {"split": "test"}),
        (FRAME, {"encoding": "cp1252"}),
    ],
)
def test_an_option_that_cannot_apply_is_an_error(source, option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(CSV)
    with pytest.raises(interp.InterpError, match=f"`{next(iter(option))}=` does not apply"):
        read(source, **option)


@pytest.mark.parametrize(
    "content",
    [
        'text,label\nx,"a,c"\ny,\nz,B\n',
        "text,labels\nx,a|c\ny,\nz,1\n",
        "text,labels\nx,\"['a', 'c']\"\ny,[]\nz,['b']\n",
        'text,labels\nx,"[1, 0, 1]"\ny,"[0, 0, 0]"\nz,"[0, 1, 0]"\n',
        "text,C,A,B\nx,1,1,0\ny,0,0,0\nz,0,0,1\n",
    ],
)
def test_several_labels_for_a_text(content, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    assert class_sets(read_corpus(Data(tmp_path / "a.csv"), "test"), "abc") == [(0, 2), (), (1,)]
