"""How far the target falls when one unit is removed and the rest is read again.

Where units are removed in spans, a unit gets the mean over the spans that cover it.
"""

from numpy.typing import NDArray

from interp.methods.protocol import Cases


class LeaveOneOut:
    name, signed, costly = "loo", True, True

    def __call__(self, cases: Cases) -> list[NDArray]:
        wholes = cases.targets.values(cases.logits)
        return [
            cases.spans[index].means(wholes[index] - cases.targets[index].values(logits))
            for index, logits in enumerate(cases.without_each)
        ]
