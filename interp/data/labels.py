"""From labels as people spell them to class indices."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from interp import limits
from interp.data.cells import as_label, is_empty, is_number
from interp.data.corpus import Corpus, Label
from interp.data.lazy import Lazy
from interp.errors import InterpError, blaming, listing


class Values(NamedTuple):
    """What a regressor should give, and what a naive forecast gives. NaN where it is unknown."""

    true: tuple[float, ...]
    naive: tuple[float, ...] | None


Truth = int | tuple[int, ...] | Values | None
"""An example's class, its classes for a multi-label model, or its values. None without a label."""

UNLABELLED = "-1"
LOOKED_AT = 10_000  # Of more values than this, each is read only when it is used.
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(?:[.,]0+)?")
_YES_OR_NO = {"false": 0, "no": 0, "true": 1, "yes": 1}
_FLAGS = dict.fromkeys(["0", "false", "no", "f", "n"], 0) | dict.fromkeys(
    ["1", "true", "yes", "t", "y", "x", "✓", "✔"], 1
)


def canonical(label: object) -> str:
    """Letter case, surrounding space and a spreadsheet's "1.0" make no difference."""
    text = str(label).strip().casefold()
    number = _WHOLE_NUMBER.fullmatch(text)
    return str(int(number[1])) if number else text


def _single_labels(corpus: Corpus) -> list[str | None]:
    labels = list(corpus.labels)
    different = dict.fromkeys(labels)
    lists = [label for label in different if isinstance(label, tuple)]
    are_flags = bool(lists) and _are_flags(lists, len(lists[0]))
    meaning = {label: _single_label(label, are_flags, corpus.name) for label in different}
    return [meaning[label] for label in labels]


def _single_label(label: Label, is_one_hot: bool, source: str) -> str | None:
    if not isinstance(label, tuple):
        return None if label is None else canonical(label)
    if is_one_hot:
        label = tuple(str(at) for at, flag in enumerate(label) if _FLAGS[canonical(flag)])
    if len(label) > 1:
        raise InterpError(
            f"A row of {source} has several labels, {listing(label)}, but the model chooses one "
            'class. If it is a multi-label model, pass `task="multi-label"`.'
        )
    return canonical(label[0]) if label else None


def find_classes(corpus: Corpus) -> tuple[str, ...]:
    """The classes to train on: numbers in numeric order, names in alphabetical order."""
    if corpus.classes:
        return corpus.classes
    found = set(filter(None, _single_labels(corpus)))
    if UNLABELLED in found and found != {UNLABELLED, "1"}:
        if found == {UNLABELLED, "0", "1"}:
            raise InterpError(
                f"In {corpus.name}, -1 could be a class or mean unlabelled. Pass "
                "`labels=[-1, 0, 1]` or `labels=[0, 1]`."
            )
        found.remove(UNLABELLED)
    if not 2 <= len(found) <= limits.CLASSES:
        raise InterpError(
            f"Training needs from 2 to {limits.CLASSES:,} different labels, and {corpus.name} has "
            f"{len(found):,}. Name the right column with `label_column=`, or for values pass "
            '`task="regression"`.'
        )
    numeric = all(_WHOLE_NUMBER.fullmatch(label) for label in found)
    return tuple(sorted(found, key=int) if numeric else sorted(found))


def class_indices(
    corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None = None
) -> list[int | None]:
    """Each text's class. `spellings` are the data's labels for the classes, in their order."""
    labels, names = _single_labels(corpus), _names(classes, spellings)
    found = set(filter(None, labels))
    if corpus.classes and not spellings and set(corpus.classes) <= set(names):
        meaning = {str(index): names.index(name) for index, name in enumerate(corpus.classes)}
    elif not spellings and found == {"-1", "0", "1"} and len(classes) == 3 and "-1" not in names:
        meaning = {"-1": 0, "0": 1, "1": 2}
    else:
        meaning = _meaning(found, names, by_index=not spellings)
        if not spellings:
            _require_plain_numbers(corpus.name, found, meaning, classes)
    _require_known(found - {UNLABELLED}, meaning, classes)
    return [None if label is None else meaning.get(label) for label in labels]


def _names(classes: Sequence[str], spellings: Sequence[object] | None) -> list[str]:
    names = [canonical(name) for name in spellings or classes]
    if len(set(names)) != len(classes):
        raise InterpError(
            f"`labels=` must give one label for each of {listing(classes)}, in order."
        )
    return names


def _meaning(found: set[str], names: list[str], by_index: bool) -> dict[str, int]:
    meaning = {name: index for index, name in enumerate(names)}
    # Where the classes are themselves numbers, a number is a name and never an index.
    if by_index and not any(_WHOLE_NUMBER.fullmatch(name) for name in names):
        meaning |= {str(index): index for index in range(len(names))}
    if by_index and len(names) == 2 and not _YES_OR_NO.keys() & set(names):
        meaning |= _YES_OR_NO
    for label in found - meaning.keys():
        longer = [index for index, name in enumerate(names) if name.startswith(label)]
        if label.isalpha() and len(label) >= 3 and len(longer) == 1:
            meaning[label] = longer[0]
    return meaning


def _require_plain_numbers(
    source: str, found: set[str], meaning: Mapping[str, int], classes: Sequence[str]
) -> None:
    """Numbers that do not start at 0 may well be shifted against the classes."""
    numbers = sorted(int(label) for label in found if _WHOLE_NUMBER.fullmatch(label))
    if len(numbers) < 2 or meaning.get("0") != 0 or UNLABELLED in meaning or numbers[0] == 0:
        return
    from_zero = list(range(len(classes)))
    shifted = (
        [-1, 1] if (numbers[0], len(classes)) == (-1, 2) else [numbers[0] + n for n in from_zero]
    )
    if numbers[0] in (-1, 1):
        doubt = "-1 could be a class or mean unlabelled" if numbers[0] < 0 else "no label is 0"
        raise InterpError(
            f"In {source}, {doubt}. Give the labels of {listing(classes)} in that order, such as "
            f"`labels={shifted[:12]}` or `labels={from_zero[:12]}`."
        )


def _require_known(found: set[str], meaning: Mapping[str, int], classes: Sequence[str]) -> None:
    if lacking := found - meaning.keys():
        raise InterpError(
            f"The model has no class {listing(sorted(lacking))}; its classes are "
            f"{listing(classes)}. Pass `labels=` with the data's label for each, in that order, "
            'or `label_column="none"`. A module\'s classes are named with `classes=`.'
        )


def _flag_table(corpus: Corpus, names: Sequence[str]) -> NDArray | None:
    """[texts, classes] of 1, 0 or NaN, if the data has a column for each class and no labels."""
    columns = {canonical(name): name for name in corpus.columns}
    if any(corpus.labels) or not all(name in columns for name in names):
        return None
    return np.array([_flags(corpus, columns[name]) for name in names]).T


def _flags(corpus: Corpus, column: str) -> list[float]:
    """A blank means no, unless the column spells that out. A number such as -1 means unknown."""
    cells = ["" if is_empty(cell) else canonical(cell) for cell in corpus.columns[column]]
    if odd := {cell for cell in cells if cell and cell not in _FLAGS and not is_number(cell)}:
        raise InterpError(
            f"The column {column!r} of {corpus.name} holds {listing(sorted(odd))}. Say whether "
            "each label applies with 1 and 0, true and false, yes and no, or x and a blank."
        )
    spells_out_no = any(_FLAGS.get(cell) == 0 for cell in cells)
    meaning = _FLAGS if spells_out_no else _FLAGS | {"": 0}
    return [meaning.get(cell, np.nan) for cell in cells]


def real_valued_label(corpus: Corpus, classes: Sequence[str], has_one_output: bool) -> str | None:
    """One that suggests a regressor: it has a fraction, or is among many numbers for one output."""
    labels = {
        canonical(each)
        for label in set(corpus.labels)
        for each in ([label] if isinstance(label, str) else label or ())
    }
    unknown = labels - {*map(canonical, classes), UNLABELLED}
    numbers = sorted(filter(is_number, unknown))
    fractions = [each for each in numbers if "." in each]
    return next(iter(fractions or (numbers if has_one_output and len(numbers) > 2 else [])), None)


def has_label_lists(corpus: Corpus, classes: Sequence[str] = ()) -> bool:
    """Whether any text has several labels."""
    if classes and (flags := _flag_table(corpus, [*map(canonical, classes)])) is not None:
        return bool((np.nansum(flags, 1) > 1).any())
    lists = [label for label in corpus.labels if isinstance(label, tuple)]
    if _are_flags(lists, len(lists[0]) if lists else 0):
        return any(sum(_FLAGS[canonical(each)] for each in label) > 1 for label in lists)
    return any(len(label) > 1 for label in lists)


def _are_flags(lists: Sequence[tuple[str, ...]], count: int) -> bool:
    """Whether each list has a 0 or a 1 for every class, rather than the classes themselves."""
    flags = {canonical(each) for label in lists for each in label} <= {"0", "1", "true", "false"}
    return flags and count > 1 and all(len(label) == count for label in lists)


def class_sets(
    corpus: Corpus, classes: Sequence[str], spellings: Sequence[object] | None = None
) -> list[Truth]:
    """Each text's classes, for a multi-label model."""
    names = _names(classes, spellings)
    labels: Sequence[Label] = corpus.labels
    if (flags := _flag_table(corpus, names)) is not None:
        return [None if np.isnan(row).any() else tuple(row.nonzero()[0].tolist()) for row in flags]
    if any(labels) and () not in labels:  # Then an empty cell is how the data says "none".
        labels = [label or () for label in labels]
    lists = [_split(label, names) if isinstance(label, str) else label for label in labels]
    filled = [label for label in lists if label]
    if filled and _are_flags(filled, len(classes)):
        lists = [
            label and tuple(n for n, on in zip(names, label, strict=True) if _FLAGS[canonical(on)])
            for label in lists
        ]
    found = {canonical(each) for label in lists for each in label or ()}
    meaning = _meaning(found, names, by_index=not spellings)
    _require_known(found, meaning, classes)
    return [
        None if label is None else tuple(sorted({meaning[canonical(each)] for each in label}))
        for label in lists
    ]


def _split(cell: str, names: Sequence[str]) -> tuple[str, ...]:
    if canonical(cell) in names:
        return (cell,)
    return tuple(re.split(r"\s*[,;|]\s*", cell) if re.search("[,;|]", cell) else cell.split())


def values_of(corpus: Corpus, outputs: Sequence[str]) -> Sequence[Values | None]:
    """For a regressor: from the labels, or else from a column named after each output."""
    labels, columns = corpus.labels, {canonical(name): name for name in corpus.columns}
    if not any(labels[:LOOKED_AT]) and all(canonical(name) in columns for name in outputs):
        cells = corpus.columns[[columns[canonical(name)] for name in outputs]].to_numpy()
        labels = [as_label(row) for row in cells]

    def numbers(label: Label) -> tuple[float, ...]:
        parts = [label] if isinstance(label, str) else label or [""] * len(outputs)
        if len(parts) != len(outputs):
            raise InterpError(
                f"The model has {len(outputs)} outputs, and a row of {corpus.name} has "
                f"{len(parts)} labels. For a table, `horizon=` is the number of rows ahead, or a "
                "list of them such as `horizon=[24]`."
            )
        with blaming(f"A label of {corpus.name} is no number", "A regressor's labels must be."):
            return tuple(float(part.replace(",", ".") or "nan") for part in parts)

    def values(row: int) -> Values | None:
        true = numbers(labels[row])
        naive = numbers(corpus.naive[row]) if corpus.naive else None
        return Values(true, naive) if np.isfinite(true).any() else None

    found = Lazy(len(corpus), values)
    return found if len(found) > LOOKED_AT else list(found)


def describe_classes(corpus: Corpus, truths: Sequence[Truth], classes: Sequence[str]) -> str:
    """What each label was taken to mean. Empty if there are none."""
    counts: Counter[tuple[int, str]] = Counter()
    for (label, truth), count in Counter(zip(corpus.labels, truths, strict=True)).items():
        if isinstance(truth, int):
            own = label[0] if isinstance(label, tuple) and len(label) == 1 else label
            counts[truth, canonical(own) if isinstance(own, str) else classes[truth]] += count
        elif truth and not isinstance(truth, Values):
            counts.update({(index, classes[index]): count for index in truth})
    meanings = []
    for (index, label), count in sorted(counts.items()):
        is_spelled_so = canonical(label) == canonical(classes[index])
        name = classes[index] if is_spelled_so else f"{label} → {classes[index]}"
        meanings.append(f"{name} ({count:,})")
    meanings = [*meanings[:12], "..."] if len(meanings) > 12 else meanings
    if meanings and (unlabelled := truths.count(None)):
        meanings.append(f"unlabelled ({unlabelled:,})")
    return ", ".join(meanings)
