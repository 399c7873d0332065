"""How far the target falls when a token is deleted and the shorter text is read again."""

from numpy.typing import NDArray

from interp.methods.protocol import Cases


class LeaveOneOut:
    name, signed, costly = "loo", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        return cases.deletion_effects(cases.backend.target)
