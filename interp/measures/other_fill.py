"""The verdict's measure again, with steps replaced in the other way."""

from dataclasses import replace

from interp.measures.influence import Influence
from interp.measures.protocol import Block, TableRows
from interp.models.signals import SignalDomain


class OtherFill(Influence):
    """It has no section of its own: that of `Influence` sets the two side by side."""

    name, title, about = "other_fill", "", ""

    def rows(self, block: Block) -> TableRows:
        domain = block.cases.backend.model.domain
        assert isinstance(domain, SignalDomain)
        other = replace(block, cases=block.cases.with_removal(domain.with_other_fill))
        return {self.name: super().rows(other)[self.name]}
