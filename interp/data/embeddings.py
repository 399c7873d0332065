"""Word vectors in the GloVe text format."""

import gzip
import io
import zipfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from interp.data import downloads
from interp.errors import InterpError, blaming, listing
from interp.files import PathLike, require_file

GLOVE_NAMES = tuple(f"glove.6B.{size}d" for size in (50, 100, 200, 300))


def read_vectors(
    source: PathLike, wanted: Container[str], size: int
) -> dict[str, NDArray[np.float32]]:
    """The vectors of the wanted words, from an official name or a file, zipped or not.

    `size` chooses among the members of an archive that holds several sizes.
    """
    if source in GLOVE_NAMES:
        path, member = downloads.fetch(downloads.GLOVE), f"{source}.txt"
    else:
        path, member = Path(source), f".{size}d.txt"
        require_file(path, "embeddings file")
    remedy = "Give UTF-8 text with a word and its numbers on each line."
    with blaming(f"Could not read word vectors from {path}", remedy), _open(path, member) as lines:
        vectors = dict(_parse(lines, wanted))
    if not vectors:
        raise InterpError(f"{path} has a vector for none of the model's words. {remedy}")
    return vectors


@contextmanager
def _open(path: Path, member: str) -> Iterator[Iterator[str]]:
    if path.suffix.lower() != ".zip":
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as lines:
            yield iter(lines)
        return
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in files if not name.startswith("__MACOSX")]
        chosen = names if len(names) == 1 else [name for name in names if name.endswith(member)]
        if len(chosen) != 1:
            raise InterpError(f"{path} holds {listing(names)}. Unpack the one that you want.")
        yield io.TextIOWrapper(archive.open(chosen[0]), encoding="utf-8-sig")


def _parse(lines: Iterator[str], wanted: Container[str]) -> Iterator[tuple[str, NDArray]]:
    size = None
    for number, line in enumerate(lines, 1):
        word, _, rest = line.replace("\t", " ").strip(" \n").partition(" ")
        if size is None and rest and not (word.isdigit() and rest.isdigit()):
            size = len(rest.split())  # Taken after the counts that head a word2vec file.
        if size is None or word not in wanted:
            continue
        fields = rest.split()
        if len(fields) > size:  # A phrase that begins with the word, as in glove.840B.
            continue
        vector = np.array(fields, dtype=np.float32)
        if len(vector) < size or not np.isfinite(vector).all():
            raise ValueError(f"line {number} does not hold {size} finite numbers")
        yield word, vector
