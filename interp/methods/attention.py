"""The attention weights themselves, averaged over hops."""

from numpy.typing import NDArray

from interp.methods.protocol import Cases


class Attention:
    name, signed, costly = "attention", False, False

    def __call__(self, cases: Cases) -> list[NDArray]:
        return list(cases.attention)
