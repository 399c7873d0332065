"""Completes a vocabulary's special tokens from what the module and its example show."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from torch import Tensor, nn

from interp.adopt.wrapping.examples import ExampleBatch
from interp.data.tokenizers import Tokenize, sample_tokens
from interp.data.vocabulary import Vocabulary, is_spelled_like
from interp.errors import InterpError
from interp.models.text import require_vocabulary


def with_padding(vocabulary: Vocabulary, module: nn.Module) -> Vocabulary:
    """The embedding's padding_idx must be the padding token, unless the user has named another."""
    tables = [part for part in module.modules() if isinstance(part, nn.Embedding)]
    ids = [table.padding_idx for table in tables if len(table.weight) == len(vocabulary)]
    index = next((each for each in ids if each is not None), None)
    if "pad" in vocabulary.stated or index is None or vocabulary.pad in set(ids) - {None}:
        return vocabulary
    if vocabulary.pad is None:
        return replace(vocabulary, pad=index)
    raise InterpError(
        f"The module's embedding has its padding at id {index}, but the vocabulary has it at id "
        f"{vocabulary.pad}. Give the vocabulary used in training. If this is it, name the token "
        "that texts were padded with, as in `pad=` of `interp.vocabulary()`."
    )


def padding_in(readings: Sequence[Tensor]) -> int | None:
    """The id that fills the example's rows up at one end, in runs of different lengths."""
    for ids in (each.flatten(0, -2) for each in readings):
        for rows, filler in product((ids.flip(1), ids), ids[:, [0, -1]].unique().tolist()):
            runs = (rows == filler).cumprod(1).sum(1)
            if runs.max() > max(1, runs.min()) and runs.sum() == (rows == filler).sum():
                return int(filler)
    return None


def with_markers(vocabulary: Vocabulary, batch: ExampleBatch, tokenizer: Tokenize) -> Vocabulary:
    """With the start and end tokens that stand around every text of the example.

    Not those that the tokenizer gives among its own, nor ordinary words such as a full stop.
    """
    require_vocabulary(vocabulary, max(len(vocabulary), int(batch.words.max()) + 1), 0)
    texts = [ids[own].long().tolist() for ids, own in zip(batch.words, batch.present, strict=True)]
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
