"""Tokenizers of Hugging Face's `transformers` and `tokenizers`, which bring their vocabulary."""

from dataclasses import replace
from typing import Any

from interp.data.tokenizers import SAMPLE
from interp.data.vocabulary import Vocabulary, make_vocabulary
from interp.errors import InterpError, listing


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
