"""From labels as people spell them to class indices."""

import re
from collections.abc import Sequence

from interp import limits
from interp.data.corpus import Corpus
from interp.errors import InterpError, listing

UNLABELLED = "-1"
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(?:[.,]0+)?")


def canonical(label: str) -> str:
    """Letter case, surrounding space and a spreadsheet's "1.0" make no difference."""
    label = label.strip().casefold()
    number = _WHOLE_NUMBER.fullmatch(label)
    return str(int(number[1])) if number else label


def _distinct(data: Corpus) -> set[str]:
    return {canonical(label) for label in set(data.labels) if label is not None}


def find_classes(data: Corpus) -> tuple[str, ...]:
    """The classes to train on: numbers in numeric order, names in alphabetical order."""
    if data.classes:
        return data.classes
    found = _distinct(data)
    if UNLABELLED in found and found != {UNLABELLED, "1"}:
        if found == {UNLABELLED, "0", "1"}:
            raise InterpError(
                f"In {data.name}, -1 could be a class or mean unlabelled. Pass "
                "`labels=[-1, 0, 1]` or `labels=[0, 1]`."
            )
        found.remove(UNLABELLED)
    if not 2 <= len(found) <= limits.CLASSES:
        raise InterpError(
            f"Training needs from 2 to {limits.CLASSES:,} different labels, and {data.name} has "
            f"{len(found):,}. Name the right column with `label_column=`."
        )
    numeric = all(_WHOLE_NUMBER.fullmatch(label) for label in found)
    return tuple(sorted(found, key=int) if numeric else sorted(found))


def class_indices(
    data: Corpus, classes: Sequence[str], spellings: Sequence[str] | None = None
) -> list[int | None]:
    """Each text's class. `spellings` are the data's labels for the classes, in their order."""
    names = [canonical(str(name)) for name in spellings or classes]
    if len(set(names)) != len(classes):
        raise InterpError(
            f"`labels=` must give one label for each of {listing(classes)}, in order."
        )
    found = _distinct(data)
    if data.classes and not spellings and set(data.classes) <= set(names):
        meaning = {str(index): names.index(name) for index, name in enumerate(data.classes)}
    else:
        meaning = _match(found, names, by_index=not spellings)
    lacking = found - meaning.keys()
    # Beside 1 alone, -1 is more likely the negative class than a missing label.
    if found != {UNLABELLED, "1"} or spellings:
        lacking.discard(UNLABELLED)
    if lacking:
        raise InterpError(
            f"The model has no class {listing(sorted(lacking))}; its classes are "
            f"{listing(classes)}. Pass `labels=` with the data's label for each, in that order."
        )
    return [None if label is None else meaning.get(canonical(label)) for label in data.labels]


def _match(found: set[str], names: list[str], by_index: bool) -> dict[str, int]:
    meaning = {name: index for index, name in enumerate(names)}
    # Where the classes are themselves numbers, a number is a name and never an index.
    if by_index and not any(_WHOLE_NUMBER.fullmatch(name) for name in names):
        meaning |= {str(index): index for index in range(len(names))}
    for label in found - meaning.keys():
        longer = [index for index, name in enumerate(names) if name.startswith(label)]
        if label.isalpha() and len(label) >= 3 and len(longer) == 1:
            meaning[label] = longer[0]
    return meaning
