"""From typed options to the API's arguments."""

import ast
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import interp
from interp import defaults
from interp.cli.groups import DataOptions, OwnModelOptions, RecipeOptions, WindowOptions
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
        except ValueError, SyntaxError:
            value = text
        values[key.replace("-", "_")] = value
    return values


def whole_numbers(flag: str, text: str | None) -> list[int] | None:
    parts = listed(text)
    if parts and not all(part.removeprefix("+").isdecimal() for part in parts):
        raise InterpError(f"{flag} takes whole numbers, such as 1,32, not {text!r}.")
    return [int(part) for part in parts] if parts else None


def data_of(options: DataOptions, windows: WindowOptions) -> interp.Data:
    values: dict[str, Any] = vars(options) | {"labels": listed(options.labels)}
    if windows.window is None:
        for name, value in vars(windows).items():
            if value is not None and name != "channels":
                raise InterpError(f"--{name.replace('_', '-')} goes with --window.")
        return interp.Data(values.pop("data"), **values)
    from interp.cli.user_code import find_object

    for name in ("text_column", "split", "shorter_than"):
        if values[name] is not None:
            raise InterpError(f"--{name.replace('_', '-')} does not go with --window.")
    ahead = whole_numbers("--horizon", windows.horizon)
    cut = interp.Windows(
        options.data,
        length=windows.window,
        stride=windows.stride,
        channels=listed(windows.channels),
        label_column=listed(options.label_column),
        horizon=ahead[0] if ahead and str(windows.horizon).isdecimal() else ahead,
        group_column=windows.group_column,
        time_column=windows.time_column,
        scale=find_object(windows.scale) if windows.scale else None,
        encoding=options.encoding,
    )
    return interp.Data(cut, labels=values["labels"])


def with_source(data: interp.Data, source: str) -> interp.Data:
    """Another file, read with the same options."""
    if isinstance(data.source, interp.Windows):
        return replace(data, source=replace(data.source, source=source))
    return replace(data, source=source, split=None)


def recipe_of(options: RecipeOptions) -> dict[str, Any]:
    return given(**vars(options) | {"spec": assignments(options.spec)})


def vocabulary_of(own: OwnModelOptions, encoding: str = defaults.ENCODING) -> Any:
    if own.vocab is None:
        raise InterpError(
            "Weights need the vocabulary used in training. Pass --vocab FILE; or for "
            "signals, data in a .npz file or with --window."
        )
    special = {role: getattr(own, f"{role}_token") for role in ("pad", "unknown", "start", "end")}
    return interp.vocabulary(own.vocab, encoding=encoding, **special)


def tokenizer_of(own: OwnModelOptions) -> Any:
    """A built-in tokenizer, the user's function, or None."""
    from interp.cli.user_code import find_object
    from interp.data.hugging_face import load_tokenizer
    from interp.data.tokenizers import TOKENIZERS, Tokenizer

    if own.tokenizer is None or own.tokenizer in TOKENIZERS:
        return own.tokenizer and Tokenizer(own.tokenizer, own.lowercase)
    if own.lowercase:
        raise InterpError(
            "--lowercase goes with a built-in tokenizer. Lower-case in your function."
        )
    is_code = ":" in own.tokenizer and not Path(own.tokenizer).is_dir()
    return find_object(own.tokenizer) if is_code else load_tokenizer(own.tokenizer)


def require_only(own: OwnModelOptions, allowed: Collection[str], remedy: str) -> None:
    for name, value in vars(own).items():
        if value and name not in allowed:
            flag = {"settings": "set", "inputs": "input"}.get(name, name.replace("_", "-"))
            raise InterpError(f"--{flag} goes with {remedy}.")


def with_task_of(data: interp.Data, own: OwnModelOptions) -> OwnModelOptions:
    """Lists of labels settle the task of a module, which may ask for it as it is wrapped."""
    from interp.data.labels import has_label_lists
    from interp.data.signals.sources import holds_signals
    from interp.data.sources import read_corpus

    if (
        own.module is None
        or own.task
        or holds_signals(data)
        or not has_label_lists(read_corpus(data, "test"), listed(own.classes) or ())
    ):
        return own
    return replace(own, task="multi-label")


def model_of(
    source: str,
    own: OwnModelOptions,
    windows: WindowOptions,
    data: interp.Data | None = None,
    encoding: str = defaults.ENCODING,
) -> interp.Model:
    """A module of signals is tried on the `data`, unless it has an example or a reference."""
    is_keras = Path(source).suffix.lower() == ".keras"
    if own.module is None and not is_keras:
        require_only(own, ("max_tokens", "tokenizer"), "--module, or with `interp import`")
        return interp.load(source, max_tokens=own.max_tokens, tokenizer=tokenizer_of(own))
    from interp.cli.user_code import find_object
    from interp.data.hugging_face import is_hugging_face
    from interp.data.signals.sources import holds_signals

    has_words = own.vocab or own.tokenizer
    if not has_words and (own.reference or own.example if data is None else holds_signals(data)):
        return _signal_model(source, own, windows, data)
    tokenizer = tokenizer_of(own)
    brings_own = own.vocab is None and is_hugging_face(tokenizer)
    vocabulary = None if brings_own else vocabulary_of(own, encoding)
    if tokenizer is None and not is_keras:
        raise InterpError("Pass --tokenizer whitespace, words, characters or FILE.py:FUNCTION.")
    sentences = own.sentences and find_object(own.sentences)
    letters = find_object(own.letters) if own.letters and ".py:" in own.letters else own.letters
    text = {"vocab": vocabulary, "tokenizer": tokenizer, "sentences": sentences, "letters": letters}
    return _wrapped(source, own, **text)


def _signal_model(
    source: str, own: OwnModelOptions, windows: WindowOptions, data: interp.Data | None
) -> interp.Model:
    if own.task is None:
        raise InterpError(
            "A model of signals needs --task single-label, multi-label or regression."
        )
    if own.reference:
        data = with_source(data or data_of(DataOptions(own.reference), windows), own.reference)
    shown = {"reference": data if own.reference else None} if own.example else {"example": data}
    names = listed(windows.channels)
    return _wrapped(source, own, channels=names, **shown)


def _wrapped(source: str, own: OwnModelOptions, **further: Any) -> interp.Model:
    from interp.adopt.keras.models import is_keras
    from interp.adopt.repair_mark import has_mark
    from interp.cli.user_code import build_module, find_object, load_keras

    if Path(source).suffix.lower() == ".keras":
        module = load_keras(Path(source), own.module)
    else:
        module = build_module(str(own.module), assignments(own.arg), Path(source))
    example = own.example and find_object(own.example)
    options: dict[str, Any] = {
        "classes": listed(own.classes),
        "outputs": listed(own.outputs),
        "unit": own.unit,
        "max_tokens": own.max_tokens,
        "example": example() if callable(example) else example,
        "vectors": own.vectors,
        "inputs": {
            name: listed(columns) for name, columns in map(split_assignment, own.inputs or ())
        },
        "task": own.task,
    }
    model = interp.wrap(module, **options | further | assignments(own.settings))
    model = model.marked_as_repaired() if has_mark(Path(source)) else model
    return replace(model, name=Path(source).stem) if is_keras(module) else model
