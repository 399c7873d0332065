"""Tokens and their ids."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from interp import limits
from interp.errors import InterpError, listing

Ids = NDArray[np.int64]

PAD, UNKNOWN = "<pad>", "<unk>"
# A bare lower-case "pad" or "unknown" is an ordinary word.
_SPECIAL = r"(?i:[<\[_@]+(?:{0})[>\]_@]*|xx(?:{0}))|{1}"
_USUAL_NAMES = {
    "pad": re.compile(_SPECIAL.format("pad|padding", "PAD")),
    "unknown": re.compile(_SPECIAL.format("unk|unknown|oov", "UNK|OOV")),
    "start": re.compile(_SPECIAL.format("sos|bos|s|start|cls", "SOS|BOS")),
    "end": re.compile(_SPECIAL.format("eos|/s|end|sep", "EOS")),
}


@dataclass(frozen=True)
class Vocabulary:
    """`tokens[i]` has id i. `start` and `end`, if set, are put around every text."""

    tokens: tuple[str, ...]
    pad: int | None = None
    unknown: int | None = None
    start: int | None = None
    end: int | None = None
    stated: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """The roles, such as "pad", for which the user named a token or said that there is none."""

    def __post_init__(self) -> None:
        limits.require_range("The size of the vocabulary", len(self), 1, limits.VOCABULARY)
        if not all(isinstance(token, str) for token in self.tokens):
            raise InterpError("The vocabulary must hold strings. Give the tokens in id order.")
        if len(self.ids) < len(self):
            repeated = (token for token, count in Counter(self.tokens).items() if count > 1)
            raise InterpError(
                f"The vocabulary repeats {listing(repeated)}. Give the one saved in training."
            )
        for role in _USUAL_NAMES:
            if getattr(self, role) is not None:
                limits.require_range(f"The {role} id", getattr(self, role), 0, len(self) - 1)

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @property
    def special(self) -> set[int]:
        return {index for role in _USUAL_NAMES if (index := getattr(self, role)) is not None}

    @property
    def markers(self) -> int:
        """How many tokens are added to every text."""
        return (self.start is not None) + (self.end is not None)

    def name_of(self, index: int | None) -> str | None:
        return None if index is None else self.tokens[index]

    def encode(self, tokens: Sequence[str]) -> Ids:
        ids = self.ids
        if self.unknown is None and (missing := [token for token in tokens if token not in ids]):
            if all(token.lower() in ids for token in missing):
                raise InterpError(
                    f"The vocabulary has {listing(dict.fromkeys(missing), 5)} only in lower case. "
                    "Lower-case the texts, as in training."
                )
            raise InterpError(
                f"The vocabulary lacks {listing(dict.fromkeys(missing), 5)} and has no unknown "
                f"token. Use only its words, such as {listing(self.tokens[-20:], 6)}"
            )
        return np.array([ids.get(token, self.unknown) for token in tokens], dtype=np.int64)


def is_spelled_like(token: str, role: str) -> bool:
    return bool(_USUAL_NAMES[role].fullmatch(token))


def usual_token(tokens: Sequence[str], role: str) -> str | None:
    """The entry that is spelled the way a pad, unknown, start or end token usually is."""
    found = [token for token in tokens if is_spelled_like(token, role)]
    found = [token for token in found if not token.isalpha()] or found
    if role == "pad" and not found:
        # In the middle of a vocabulary, two apostrophes are a closing quotation mark.
        found = [token for token in {tokens[0], tokens[-1]} if token in ("", "''")]
    if len(found) > 1:
        raise InterpError(
            f"{listing(found)} could each be the {role} token. Name it with `{role}=`."
        )
    return found[0] if found else None


def make_vocabulary(entries: Iterable[str] | Mapping[str, int], **named: str | None) -> Vocabulary:
    """From tokens in id order, or a map from token to id.

    `named` gives the pad, unknown, start and end tokens, or "none". The first two are otherwise
    found by their spelling.
    """
    if isinstance(entries, set | frozenset):
        raise InterpError("A set has no order, so its ids would change. Give a list or a dict.")
    if not isinstance(entries, Iterable):
        raise InterpError(
            f"The vocabulary is {'missing' if entries is None else 'a ' + type(entries).__name__}. "
            "Give `vocab=`: a file, the tokens in id order, or a dict from token to id."
        )
    tokens = _in_id_order(entries) if isinstance(entries, Mapping) else tuple(entries)
    plain = Vocabulary(tokens)
    special = {}
    for role in _USUAL_NAMES:
        token = named.get(role)
        if token == "none":
            continue
        if token is None and role in ("pad", "unknown"):
            token = usual_token(tokens, role)
        if token is not None:
            if token not in plain.ids:
                raise InterpError(f"The vocabulary lacks the {role} token {token!r}. Check it.")
            special[role] = plain.ids[token]
    stated = frozenset(role for role, token in named.items() if token is not None)
    return Vocabulary(tokens, **special, stated=stated)


def _in_id_order(ids: Mapping[str, int]) -> tuple[str, ...]:
    if not all(isinstance(index, Integral) for index in ids.values()):
        raise InterpError("The vocabulary must map each token to a whole number, its id.")
    if missing := sorted(set(range(len(ids))) - set(ids.values())):
        raise InterpError(
            f"The vocabulary's ids must run from 0 without gaps, but {missing[0]} is missing. "
            'Add the tokens that it leaves out, such as "<pad>": 0.'
        )
    return tuple(sorted(ids, key=ids.__getitem__))


def count_vocabulary(texts: Iterable[Sequence[str]], size: int, unknown: bool) -> Vocabulary:
    """The most frequent tokens, after a padding token and, if asked for, an unknown token."""
    special = [PAD, UNKNOWN] if unknown else [PAD]
    counts = Counter(chain.from_iterable(texts))
    common = [token for token, _ in counts.most_common() if token not in special]
    return Vocabulary(tuple(special + common)[:size], pad=0, unknown=1 if unknown else None)
