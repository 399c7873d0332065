"""From typed options to the API's arguments."""

import ast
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


def assignments(items: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE, where a value that is no Python literal is text."""
    values = {}
    for item in items or ():
        key, equals, text = item.partition("=")
        if not equals:
            raise InterpError(f"{item!r} must have the form KEY=VALUE.")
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


def model_of(
    source: str, own: OwnModelOptions, encoding: str = defaults.ENCODING
) -> "interp.Model":
    if own.module is None:
        if stray := [name for name, value in vars(own).items() if value and name != "max_tokens"]:
            flag = "set" if stray[0] == "settings" else stray[0].replace("_", "-")
            raise InterpError(f"--{flag} goes with --module, or with `interp import`.")
        return interp.load(source, max_tokens=own.max_tokens)
    from interp.cli.user_code import build_module, find_object
    from interp.data.tokenizers import Tokenizer

    vocabulary = vocabulary_of(own, encoding)
    if own.tokenizer is None:
        raise InterpError("Pass --tokenizer whitespace, words, characters or FILE.py:FUNCTION.")
    if ":" in own.tokenizer and own.lowercase:
        raise InterpError(
            "--lowercase goes with a built-in tokenizer. Lower-case in your function."
        )
    return interp.wrap(
        build_module(own.module, assignments(own.arg), Path(source)),
        vocab=vocabulary,
        tokenizer=find_object(own.tokenizer)
        if ":" in own.tokenizer
        else Tokenizer(own.tokenizer, own.lowercase),
        classes=listed(own.classes),
        max_tokens=own.max_tokens,
        **assignments(own.settings),
    )
