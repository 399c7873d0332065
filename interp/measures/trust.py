"""How each text was read, and whether its integrated gradients converged."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from interp.data.corpus import short_hashes
from interp.measures.protocol import Block, Measure, Setup, TableRows, Totals
from interp.measures.tables import Tables
from interp.records import IgTrust, Trust
from interp.stats.intervals import rounded


class Trustworthiness(Measure):
    name, title, costly = "trust", "Trust", False
    about = "How far can the numbers be relied on?"

    def rows(self, block: Block) -> TableRows:
        readings = pd.DataFrame(block.readings).drop(columns="convergence")
        ig = pd.DataFrame(asdict(each.convergence) for each in block.readings if each.convergence)
        return {"examples": readings.join(ig.add_prefix("ig_"))}

    def summarise(self, tables: Tables, setup: Setup) -> Totals:
        texts = tables.analysed
        hashes = texts["hash"] if "hash" in texts else short_hashes(texts["text"])
        trust = Trust(
            tokens=int(texts["length"].sum()),
            unknown_tokens=int(texts["unknown"].sum()),
            known_in_lower_case=setup.model.domain.count_miscased(_unknown_units(tables)),
            training_texts=int(np.isin(hashes, setup.model.training_hashes()).sum()),
            truncated_texts=int((texts["truncated"] > 0).sum()),
            padding_attention=rounded(texts["padding_attention"].mean()) or 0.0,
            ig=_convergence(texts) if "ig_nodes" in texts else None,
            captum_check=setup.captum_check,
        )
        if setup.module_check:
            trust["module_check"] = setup.module_check
        return Totals({self.name: trust})


def _unknown_units(tables: Tables) -> Iterator[str]:
    for block in tables.blocks("tokens", ["token", "unknown"]):
        yield from block["token"][block["unknown"]]


def _convergence(texts: pd.DataFrame) -> IgTrust:
    return IgTrust(
        mean_nodes=rounded(texts["ig_nodes"].mean()),
        most_nodes=int(texts["ig_nodes"].max()),
        worst_error=rounded(texts["ig_error"].max()),
        worst_residual=rounded(texts["ig_residual"].abs().max()),
        unconverged_texts=int((~texts["ig_converged"]).sum()),
    )
