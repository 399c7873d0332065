"""The built-in data sets, their downloads, and word vectors."""

import gzip
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile
from functools import partial

import numpy as np
import pytest

import interp
from interp.data import builtin, downloads
from interp.data.embeddings import read_vectors
from tests.test_data import read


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
        tar.extractall(tmp_path)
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
