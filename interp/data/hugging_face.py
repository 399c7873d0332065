"""Tokenizers of Hugging Face's `transformers` and `tokenizers`, which bring their vocabulary."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from interp import limits
from interp.data.tokenizers import SAMPLE, TOKENIZERS
from interp.data.vocabulary import Ids, Vocabulary, make_vocabulary
from interp.errors import InterpError, blaming, listing


def is_hugging_face(tokenizer: object) -> bool:
    return hasattr(tokenizer, "get_vocab") and hasattr(tokenizer, "encode")


class HuggingFaceTokenizer:
    """Gives the tokens of the ids that the tokenizer gives, without those around the text."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self.__name__ = tokenizer, type(tokenizer).__name__
        named = {
            "pad": getattr(tokenizer, "pad_token", None),
            "unknown": getattr(tokenizer, "unk_token", None),
        }
        self._plain = make_vocabulary(tokenizer.get_vocab(), **named)

    def __call__(self, text: str) -> list[str]:
        return [self._plain.tokens[index] for index in self._ids(text, False)]

    @property
    def most_tokens(self) -> int | None:
        """With those around the text. One that has no limit says 10 to the power of 30."""
        most = getattr(self._tokenizer, "model_max_length", limits.TEXT_TOKENS)
        return most if most < limits.TEXT_TOKENS else None

    @property
    def cut_side(self) -> Any:
        return getattr(self._tokenizer, "truncation_side", "right")

    @cached_property
    def _folds_case(self) -> bool:
        return self("A") == self("a")

    def words(self, text: str) -> tuple[list[str], list[str], Ids]:
        """The pieces, the words as they stand in the text, and each piece's word."""
        text = text.encode(errors="replace").decode()
        with blaming("The tokenizer failed", "Give one of the fast kind, which has offsets."):
            if hasattr(self._tokenizer, "encode_batch"):
                found = self._tokenizer.encode(text, add_special_tokens=False)
            else:
                (found,) = self._tokenizer(text, add_special_tokens=False, verbose=False).encodings
        own = np.flatnonzero(found.attention_mask)
        spans: list[list[int]] = []
        word_of, numbers, offsets, earlier = [], found.word_ids, found.offsets, None
        for at in own:
            start, end = offsets[at]
            # A piece that is only a space goes with the word after it.
            if text[start:end].strip():
                is_after_space = spans and text[spans[-1][1] : end][:1].isspace()
                if not spans or numbers[at] != earlier or is_after_space:
                    spans.append([start, end])
                spans[-1][1], earlier = end, numbers[at]
            word_of.append(len(spans) - bool(text[start:end].strip()))
        words = [text[start:end].strip() for start, end in spans]
        pieces = [self._plain.tokens[index] for index in np.array(found.ids, int)[own]]
        words = [word.lower() for word in words] if self._folds_case else words
        return pieces if words else [], words, np.array(word_of).clip(max=len(words) - 1)

    def _ids(self, text: str, with_markers: bool) -> list[int]:
        encoded = self._tokenizer.encode(text, add_special_tokens=with_markers)
        if isinstance(encoded, list):
            return encoded
        return [
            at for at, is_own in zip(encoded.ids, encoded.attention_mask, strict=True) if is_own
        ]

    def vocabulary(self, given: Vocabulary | None) -> Vocabulary:
        """With the tokens that it puts around a text, unless `given` names others."""
        if given is not None and given.tokens != self._plain.tokens:
            raise InterpError(
                "The tokenizer has another vocabulary of its own. Leave `vocab=` out."
            )
        bare, whole = self._ids(SAMPLE, False), self._ids(SAMPLE, True)
        leading = int(whole[: len(bare)] != bare)
        if whole[leading:][: len(bare)] != bare or len(whole) > leading + len(bare) + 1:
            added = (self._plain.tokens[index] for index in whole if index not in bare)
            raise InterpError(
                f"The tokenizer adds {listing(added)} to a text, and only one token on each side "
                "can be added here. Give a function that returns all tokens, and `vocab=`."
            )
        special: dict[str, Any] = {
            "start": whole[0] if leading else None,
            "end": whole[-1] if len(whole) > leading + len(bare) else None,
        }
        if given is not None:
            special |= {role: getattr(given, role) for role in given.stated}
            special["stated"] = given.stated | self._plain.stated
        return replace(self._plain, **special)


def load_tokenizer(name: str) -> Any:
    """From the Hugging Face hub or a folder. No code of its own is run."""
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise InterpError(
            f"{name!r} is no built-in tokenizer ({listing(TOKENIZERS)}). For one of Hugging "
            "Face's, install the extra: pip install '.[transformers]' in attn-interp's folder."
        ) from None
    remedy = f"Give a Hugging Face name or folder, FILE.py:NAME, or one of {listing(TOKENIZERS)}."
    with blaming(f"Could not load the tokenizer {name!r}", remedy):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
