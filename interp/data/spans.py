"""Where each token stands in its text."""

import re
from collections.abc import Sequence

_SKIPPED = re.compile(r"(?:\s|<br\s*/?>)*")


def spans(text: str, tokens: Sequence[str]) -> list[tuple[int, int]] | None:
    """Each token's start and end. None if the tokenizer changed more than letter case.

    Tokens that lie closer together at the text's end are those of a text that was cut in front.
    """
    found = _from_the_start(text, tokens)
    if not found or not text[found[-1][1] :].strip():
        return found
    mirrored = _from_the_start(text[::-1], [token[::-1] for token in reversed(tokens)])
    if not mirrored or mirrored[-1][1] >= found[-1][1]:
        return found
    return [(len(text) - end, len(text) - start) for start, end in reversed(mirrored)]


def _from_the_start(text: str, tokens: Sequence[str]) -> list[tuple[int, int]] | None:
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
