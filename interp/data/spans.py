"""Where each token stands in its text."""

import re
from collections.abc import Sequence

_SKIPPED = re.compile(r"(?:\s|<br\s*/?>)*")


def spans(text: str, tokens: Sequence[str]) -> list[tuple[int, int]] | None:
    """Each token's start and end. None if the tokenizer changed more than letter case."""
    folded, found, end = text.lower().replace("ς", "σ"), [], 0
    for token in tokens:
        token = token.lower().replace("ς", "σ")
        start = folded.find(token, end)
        if start > end and "<" in folded[end:start] and (skipped := _SKIPPED.match(folded, end)):
            start = max(start, folded.find(token, skipped.end()))  # Not the b of a dropped <br />.
        if start < 0:
            return None
        end = start + len(token)
        found.append((start, end))
    if len(folded) == len(text):
        return found
    # İ becomes two characters. It goes to the token that has the first of them.
    places = [at + (part > 0) for at, own in enumerate(text) for part in range(len(own.lower()))]
    places.append(len(text))
    return [(places[start], places[end]) for start, end in found]
