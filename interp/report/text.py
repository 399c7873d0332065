"""Users' text, made safe to show and matched up with its tokens."""

import re
from collections.abc import Sequence

import pandas as pd

from interp.data.spans import spans

# Control characters, and the marks that would reorder whatever follows them.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"-\d[\d.]*%?")
TAIL = 2_000


def visible(text: str) -> str:
    """Spell out the characters that would act on a terminal or a page."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return re.sub(r"[\t\n]", " ", visible(text))


def pieces(text: str, tokens: Sequence[str], tail: int = TAIL) -> list[str]:
    """The text as typed, cut into gap, token, gap, ..., gap.

    The last gap, which the model did not read, is cut to `tail` characters.
    Where the tokenizer changed more than letter case, the tokens stand for the text.
    """
    places, cut, end = spans(text, tokens), [], 0
    if places is None:
        cut = [piece for each in tokens for piece in (" ", each)]
        return [visible(piece) for piece in ("", *cut[1:], "")]
    for start, stop in places:
        cut += (text[end:start], text[start:stop])
        end = stop
    if cut and re.search(r"\w", re.sub(r"<br\s*/?>", "", cut[0])):
        cut[0] = "… "  # The text was cut in front.
    cut.append(text[end : end + tail] + ("…" if len(text) > end + tail else ""))
    return [visible(piece) for piece in cut] if _ACTIVE.search(text) else cut


def as_csv(table: pd.DataFrame) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
            return cell
        is_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{one_line(cell)}" if is_formula else one_line(cell)

    return str(table.map(inert).rename(columns=inert).to_csv(index=False, float_format="%.6g"))
