"""Reading text files, and writing files so that an interruption loses nothing."""

import bz2
import gzip
import lzma
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from interp import limits
from interp.errors import InterpError, first_line

PathLike = str | os.PathLike[str]
UNFINISHED = ".unfinished"
_PIECE = 2**20
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is completely written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def require_vacant(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InterpError(f"{path} is a folder. Give a file name.")
    if path.exists() and not overwrite:
        raise InterpError(f"{path} exists. Choose another name, or pass `overwrite=True`.")


def require_apart(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """An output never replaces an input, under any of its names."""
    sources = [Path(each) for each in inputs if each and Path(each).exists()]
    for output in (Path(each) for each in outputs if each and Path(each).exists()):
        if any(map(output.samefile, sources)):
            raise InterpError(f"{output} is an input too, and would be lost. Write somewhere else.")


def require_file(path: Path, what: str) -> None:
    if not path.is_file():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InterpError(f"The {what} {path} {found}. Check the path.")


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each path's last part, with as many of the folders above it as tell the paths apart."""
    whole = [path.resolve().parts[1:] for path in paths]
    for depth in range(1, max(map(len, whole)) + 1):
        names = ["/".join(parts[-depth:]) for parts in whole]
        if len(set(names)) == len(set(whole)):
            break
    return [f"{name} {at}" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]


def kind_of(path: Path) -> str:
    """The suffix in lower case; of a compressed file, the one before it."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextmanager
def decoding(path: Path, encoding: str) -> Iterator[None]:
    """Names the cause if reading a user's file as text fails."""
    try:
        yield
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise InterpError(f"{path} is damaged ({first_line(error)}). Copy it again.") from error
    except UnicodeError as error:
        raise InterpError(
            f"{path} is not {encoding} text. Name its encoding, such as "
            '`encoding="cp1252"` or `encoding="utf-16"`.'
        ) from error
    except LookupError as error:
        raise InterpError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from error


def _opened(path: Path, encoding: str) -> Any:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding)


def first_lines(path: Path, encoding: str, count: int) -> list[str]:
    with decoding(path, encoding), _opened(path, encoding) as file:
        lines = list(islice(iter(lambda: file.readline(_PIECE), ""), count))
    return _checked("".join(lines), path).removesuffix("\n").split("\n")


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """Decode a user's file, without its byte-order mark."""
    with decoding(path, encoding), _opened(path, encoding) as file:
        most = limits.UNPACKED_BYTES // _PIECE + 1
        pieces = list(islice(iter(lambda: file.read(_PIECE), ""), most))
    if len(pieces) * _PIECE > limits.UNPACKED_BYTES:
        raise InterpError(f"{path} has over {limits.UNPACKED_BYTES:,} characters. Split it.")
    return _checked("".join(pieces), path)


def _checked(text: str, path: Path) -> str:
    if "\0" in text:
        raise InterpError(
            f'{path} holds NUL characters. Remove them or, for UTF-16, pass `encoding="utf-16-le"`.'
        )
    return text.removeprefix("\ufeff")
