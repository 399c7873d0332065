"""Which texts an analysis takes, which of them are copies, and which the sample may take."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from interp.data.corpus import Corpus
from interp.errors import InterpError
from interp.models.model import Model


@dataclass(frozen=True)
class Selection:
    """Row numbers of the data. Texts are copies if the model reads the same in them."""

    rows: list[int]
    different: list[int]  # Readable too. The sample is the first of these.
    copies: set[int]  # Of an earlier text and its label.
    digest: str  # Of the texts and of what the tokenizer made of them.


def select(model: Model, corpus: Corpus, labels: Sequence[object], limit: int | None) -> Selection:
    rows, digest = corpus.fair_order(limit), hashlib.sha256()
    digest.update(corpus.columns_of(rows).to_csv().encode(errors="replace"))
    firsts: dict[bytes, int] = {}
    labelled, copies = set(), set()
    for row in rows:
        digest.update(repr((row, corpus.texts[row], labels[row])).encode(errors="replace"))
        try:
            encoded = model.encode(corpus, row)
        except InterpError:  # The run records it, with its cause.
            continue
        key = encoded.example.digest()
        digest.update(key + "\0".join(encoded.tokens).encode(errors="replace"))
        firsts.setdefault(key, row)
        if (key, labels[row]) in labelled:
            copies.add(row)
        labelled.add((key, labels[row]))
    return Selection(rows, list(firsts.values()), copies, digest.hexdigest())
