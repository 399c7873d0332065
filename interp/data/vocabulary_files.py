"""Vocabularies as training scripts save them."""

import io
import json
import pickle
import re
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

from interp.errors import InterpError, blaming
from interp.files import kind_of, read_text, require_file

_REMEDY = "Give a token a line, a JSON list, or a JSON or pickled dict from token to id."
_NUMBERED_LINES = (
    re.compile(r" *(?P<id>\d{1,9})[\t ,;](?P<token>.+?) *"),
    re.compile(r" *(?P<token>.+)[\t ,;](?P<id>\d{1,9}) *"),
)


class _PlainDataUnpickler(pickle.Unpickler):
    """A pickle can run code only through the classes and functions that it names."""

    def find_class(self, module: str, name: str) -> Any:
        return (
            dict if (module, name) == ("collections", "OrderedDict") else self._refuse(module, name)
        )

    def _refuse(self, module: str, name: str) -> NoReturn:
        raise InterpError(
            f"The vocabulary is a pickle of {module}.{name}, and opening it could run code. Export "
            "it where you trained: json.dump(dict(token_to_id), open('vocab.json', 'w'))"
        )


def read_vocabulary(path: Path, encoding: str = "utf-8") -> list[str] | dict[str, int]:
    require_file(path, "vocabulary")
    suffix = kind_of(path)
    if suffix not in (".json", ".pkl", ".pickle", ".p"):
        return _from_lines(read_text(path, encoding), path)
    with blaming(f"Could not read the vocabulary {path}", _REMEDY):
        if suffix == ".json":
            entries = json.loads(read_text(path, encoding))
        else:
            entries = _PlainDataUnpickler(io.BytesIO(path.read_bytes())).load()
    if not isinstance(entries, list | tuple | dict):
        raise InterpError(f"{path} holds a {type(entries).__name__}. {_REMEDY}")
    if isinstance(entries, dict) and all(isinstance(value, str) for value in entries.values()):
        with blaming(f"The keys of {path} are not ids", _REMEDY):
            return {token: int(index) for index, token in entries.items()}
    return entries if isinstance(entries, dict) else list(entries)


def _numbered(lines: list[str]) -> dict[str, int] | None:
    """From lines that have an id before or after each token, perhaps under a header."""
    for form, body in product(_NUMBERED_LINES, (lines, lines[1:])):
        matches = [form.fullmatch(line) for line in body]
        ids = {match["token"]: int(match["id"]) for match in matches if match}
        if len(ids) > 1 and sorted(ids.values()) == list(range(len(body))):
            return ids
    return None


def _from_lines(text: str, path: Path) -> list[str] | dict[str, int]:
    # Not splitlines(): U+0085 and a form feed can be tokens.
    lines = text.split("\n")
    while lines and not lines[-1].strip() and len(lines[-1]) != 1:  # One space may be a token.
        lines.pop()
    filled = [line for line in lines if line.strip()]
    if ids := _numbered(filled):
        return ids
    if filled and all(len(line.split()) > 1 for line in filled):
        raise InterpError(f"Every line of {path} holds more than a token. {_REMEDY}")
    return [line.strip(" \t") or line for line in lines]
