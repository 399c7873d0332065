"""From typed options to the API's arguments."""

import ast
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import interp
from interp import defaults
from interp.cli.groups import DataOptions, OwnModelOptions, RecipeOptions
from interp.errors import InterpError


def given(**values: Any) -> dict[str, Any]:
    """What the user typed, so that every default stands once, in the API."""
    return {name: value for name, value in values.items() if value is not None}


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]


def split_assignment(item: str) -> tuple[str, str]:
    key, equals, text = item.partition("=")
    if not equals:
        raise InterpError(f"{item!r} must have the form KEY=VALUE.")
    return key, text


def assignments(items: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE, where a value that is no Python literal is text."""
    values = {}
    for key, text in map(split_assignment, items or ()):
        try:
            value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError):
            value = text
        values[key.replace("-", "_")] = value
    return values


def data_of(options: DataOptions) -> "interp.Data":
    values: dict[str, Any] = vars(options) | {"labels": listed(options.labels)}
    return interp.Data(values.pop("data"), **values)


def recipe_of(options: RecipeOptions) -> dict[str, Any]:
    return given(**vars(options) | {"spec": assignments(options.spec)})


def vocabulary_of(own: OwnModelOptions, encoding: str = defaults.ENCODING) -> Any:
    if own.vocab is None:
        raise InterpError("Weights need the vocabulary used in training. Pass --vocab FILE.")
    special = {role: getattr(own, f"{role}_token") for role in ("pad", "unknown", "start", "end")}
    return interp.vocabulary(own.vocab, encoding=encoding, **special)


def tokenizer_of(own: OwnModelOptions) -> Any:
    """A built-in tokenizer, the user's function, or None."""
    from interp.cli.user_code import find_object
    from interp.data.tokenizers import Tokenizer

    if own.tokenizer is None or ":" not in own.tokenizer:
        return own.tokenizer and Tokenizer(own.tokenizer, own.lowercase)
    if own.lowercase:
        raise InterpError(
            "--lowercase goes with a built-in tokenizer. Lower-case in your function."
        )
    return find_object(own.tokenizer)


def require_only(own: OwnModelOptions, allowed: Collection[str], remedy: str) -> None:
    for name, value in vars(own).items():
        if value and name not in allowed:
            flag = {"settings": "set", "inputs": "input"}.get(name, name.replace("_", "-"))
            raise InterpError(f"--{flag} goes with {remedy}.")


def with_task_of(data: "interp.Data", own: OwnModelOptions) -> OwnModelOptions:
    """Lists of labels settle the task of a module, which may ask for it as it is wrapped."""
    from interp.data.labels import has_label_lists
    from interp.data.sources import read_corpus

    if (
        own.module is None
        or own.task
        or not has_label_lists(read_corpus(data, "test"), listed(own.classes) or ())
    ):
        return own
    return replace(own, task="multi-label")


def model_of(
    source: str, own: OwnModelOptions, encoding: str = defaults.ENCODING
) -> "interp.Model":
    if own.module is None:
        require_only(own, ("max_tokens", "tokenizer"), "--module, or with `interp import`")
        return interp.load(source, max_tokens=own.max_tokens, tokenizer=tokenizer_of(own))
    from interp.cli.user_code import build_module, find_object
    from interp.data.hugging_face import is_hugging_face

    tokenizer = tokenizer_of(own)
    brings_own = own.vocab is None and is_hugging_face(tokenizer)
    vocabulary = None if brings_own else vocabulary_of(own, encoding)
    if tokenizer is None:
        raise InterpError("Pass --tokenizer whitespace, words, characters or FILE.py:FUNCTION.")
    module = build_module(own.module, assignments(own.arg), Path(source))
    example = own.example and find_object(own.example)
    options = {
        "vocab": vocabulary,
        "tokenizer": tokenizer,
        "classes": listed(own.classes),
        "max_tokens": own.max_tokens,
        "example": example() if callable(example) else example,
        "vectors": own.vectors,
        "inputs": {
            name: listed(columns) for name, columns in map(split_assignment, own.inputs or ())
        },
        "sentences": own.sentences and find_object(own.sentences),
        "task": own.task,
    }
    return interp.wrap(module, **options | assignments(own.settings))
