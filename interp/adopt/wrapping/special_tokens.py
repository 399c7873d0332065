"""Completes a vocabulary's special tokens from what the module and its example show."""

from contextlib import suppress
from dataclasses import replace

from torch import Tensor, nn

from interp.data.tokenizers import Tokenize, sample_tokens
from interp.data.vocabulary import Vocabulary, is_spelled_like
from interp.errors import InterpError


def with_padding(vocabulary: Vocabulary, module: nn.Module) -> Vocabulary:
    """The embedding's padding_idx must be the padding token, unless the user has named another."""
    tables = [part for part in module.modules() if isinstance(part, nn.Embedding)]
    ids = {table.padding_idx for table in tables if len(table.weight) == len(vocabulary)} - {None}
    if "pad" in vocabulary.stated or not ids or vocabulary.pad in ids:
        return vocabulary
    index = min(filter(lambda each: each is not None, ids))  # type: ignore[type-var]
    if vocabulary.pad is None:
        return replace(vocabulary, pad=index)
    raise InterpError(
        f"The module's embedding has its padding at id {index}, but the vocabulary has it at id "
        f"{vocabulary.pad}. Give the vocabulary used in training. If this is it, name the token "
        "that texts were padded with, as in `pad=` of `interp.vocabulary()`."
    )


def padding_in(ids: Tensor) -> int | None:
    """The id that fills the rows [batch, time] up at one end, in runs of different lengths."""
    for rows in (ids.flip(1), ids):
        for filler in rows[:, 0].unique().tolist():
            is_filler = rows == filler
            runs = is_filler.cumprod(1).sum(1)
            if runs.max() > 1 and runs.min() < runs.max() and runs.sum() == is_filler.sum():
                return int(filler)
    return None


def with_markers(vocabulary: Vocabulary, texts: list[list[int]], tokenizer: Tokenize) -> Vocabulary:
    """With the start and end tokens that stand around every text of the example.

    Not those that the tokenizer gives among its own, nor ordinary words such as a full stop.
    """
    found: dict[str, int | None] = {}
    own: list[str] = []
    with suppress(InterpError):  # It may know only its own kind of text.
        own = sample_tokens(tokenizer)
    for role, at in (("start", 0), ("end", -1)):
        if role not in vocabulary.stated and all(texts):
            index, token = texts[0][at], vocabulary.tokens[texts[0][at]]
            is_bracketed = len(token) > 2 and token[0] + token[-1] in ("<>", "[]")
            is_marker = is_spelled_like(token, role) or (is_bracketed and len(texts) > 2)
            is_everywhere = all(text[at] == index for text in texts) and index != vocabulary.unknown
            is_added = is_marker and is_everywhere and token not in own
            found[role] = index if is_added else None
    return replace(vocabulary, **found)  # type: ignore[arg-type]
