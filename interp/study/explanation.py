"""One text's prediction and token scores."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class Convergence:
    """How far to trust one text's integrated gradients; see `engine.quadrature.Integral`."""

    nodes: int
    error: float
    residual: float
    converged: bool


@dataclass(frozen=True, eq=False, repr=False)
class ScoredText:
    """`prediction` and `explained` index `classes`. Methods in `signed` have signed scores."""

    text: str
    tokens: list[str]
    unknown: NDArray[np.bool_]
    truncated: int
    classes: tuple[str, ...]
    logits: NDArray[np.float32]
    probabilities: NDArray[np.float64]
    prediction: int
    explained: int
    scores: dict[str, NDArray[np.float32]]
    signed: frozenset[str]
    padding_attention: float
    convergence: Convergence | None

    def __repr__(self) -> str:
        outcome = f"{self.classes[self.prediction]} ({self.probabilities[self.prediction]:.1%})"
        return f"<Explanation: {len(self.tokens)} tokens, {outcome}, by {', '.join(self.scores)}>"

    def to_frame(self) -> pd.DataFrame:
        """A row a token, and a column a method."""
        columns = {"token": self.tokens, "unknown": self.unknown, **self.scores}
        return pd.DataFrame(columns).rename_axis("position")

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        fields = {name: value for name, value in asdict(self).items() if name != "signed"}
        fields["scores"] = {name: scores.tolist() for name, scores in self.scores.items()}
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in fields.items()
        }
