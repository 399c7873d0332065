"""How each text was read, and whether its integrated gradients converged."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp.data import builtin
from interp.data.corpus import short_hashes
from interp.measures.protocol import Block, Measure, Rows, Setup, Totals
from interp.measures.tables import Tables
from interp.models.model import Model
from interp.records import IgTrust, Trust
from interp.stats.intervals import rounded

CASED = 0.05  # The share of a vocabulary's words that start with a capital letter.


class Trustworthiness(Measure):
    name, title, costly = "trust", "Trust", False
    about = "How far can the numbers be relied on?"

    def rows(self, block: Block) -> Rows:
        readings = pd.DataFrame(block.readings).drop(columns="convergence")
        ig = pd.DataFrame(asdict(each.convergence) for each in block.readings if each.convergence)
        return {"examples": readings.join(ig.add_prefix("ig_"))}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        texts = tables.analysed
        trust = Trust(
            tokens=int(texts["length"].sum()),
            unknown_tokens=int(texts["unknown"].sum()),
            known_in_lower_case=_known_in_lower_case(tables, setup.model),
            training_texts=int(
                np.isin(short_hashes(texts["text"]), _trained_on(setup.model)).sum()
            ),
            truncated_texts=int((texts["truncated"] > 0).sum()),
            padding_attention=rounded(texts["padding_attention"].mean()) or 0.0,
            ig=_convergence(texts) if "ig_nodes" in texts else None,
            captum_check=setup.captum_check,
        )
        if setup.module_check:
            trust["module_check"] = setup.module_check
        return Totals({self.name: trust})


def _known_in_lower_case(tables: Tables, model: Model) -> int:
    """0 for a model that was plainly trained with capital letters."""
    words = model.vocabulary.tokens
    if sum(word.istitle() for word in words) > CASED * len(words):
        return 0
    blocks = tables.token_blocks(["token", "unknown"])
    unknown = (token for block in blocks for token in block["token"][block["unknown"]])
    return sum(
        token != token.lower() and token.lower() in model.vocabulary.ids for token in unknown
    )


def _trained_on(model: Model) -> NDArray:
    """The first format kept no hashes, but it names its data, which may be built in."""
    if model.trained_on is not None:
        return model.trained_on
    name = model.origin.get("data")
    corpus = builtin.toy() if name == "toy" else builtin.imdb("train") if name == "imdb" else None
    return short_hashes(corpus.texts if corpus else ())


def _convergence(texts: pd.DataFrame) -> IgTrust:
    return IgTrust(
        mean_nodes=rounded(texts["ig_nodes"].mean()),
        most_nodes=int(texts["ig_nodes"].max()),
        worst_error=rounded(texts["ig_error"].max()),
        worst_residual=rounded(texts["ig_residual"].abs().max()),
        unconverged_texts=int((~texts["ig_converged"]).sum()),
    )
