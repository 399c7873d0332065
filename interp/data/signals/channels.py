"""What is usual for each channel, and the signs that data is not what a model was made for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from interp import limits
from interp.errors import InterpError, listing

FAR, MUCH = 6, 0.25  # Standard deviations beyond the usual range, and a share of the values.
SHRUNK, ENOUGH_WINDOWS = 20, 20
UNLIKE, ALIKE = 3, 1  # See `_distances`.


@dataclass(frozen=True)
class Channels:
    names: tuple[str, ...]
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    lowest: tuple[float, ...]
    highest: tuple[float, ...]

    def __post_init__(self) -> None:
        limits.require_range("The number of channels", len(self), 1, limits.LAYER_WIDTH)
        if len({name.casefold() for name in self.names}) < len(self):
            raise InterpError(f"The channels {listing(self.names)} repeat a name. Rename one.")
        numbers = np.array([self.means, self.deviations, self.lowest, self.highest], float)
        if numbers.shape[1] != len(self):
            raise InterpError(
                f"The windows have {numbers.shape[1]} channels, and the names are "
                f"{listing(self.names)}. Name each channel, in order."
            )

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(cls, windows: Sequence[NDArray], names: Sequence[str] | None = None) -> Channels:
        """From windows [steps, channels]. Steps with a missing value are passed over."""
        steps = _finite_steps(windows)
        if not len(steps):
            raise InterpError("Every step of these windows holds NaN. Fill the gaps first.")
        numbers = steps.mean(0), steps.std(0), steps.min(0), steps.max(0)
        names = names or [f"channel {number}" for number in range(steps.shape[1])]
        return cls(tuple(map(str, names)), *(tuple(each.tolist()) for each in numbers))

    def require_count(self, window: NDArray) -> None:
        steps, count = window.shape
        if count != len(self):
            swapped = " Its steps and channels seem to be swapped." if steps == len(self) else ""
            raise InterpError(
                f"The model reads {len(self)} channels, and the data has {count}, over {steps:,} "
                f"steps.{swapped}"
            )

    def require_names(self, names: Sequence[str]) -> None:
        own, given = ([name.casefold() for name in each] for each in (self.names, names))
        if any(name in own and own.index(name) != at for at, name in enumerate(given)):
            raise InterpError(
                f"The channels are in the order {listing(names)}, and the model reads "
                f"{listing(self.names)}. Give `channels=` in the model's order."
            )

    def require_alike(self, windows: Sequence[NDArray]) -> None:
        steps = _finite_steps(windows)
        varies, deviations = np.array(self.deviations) > 0, np.array(self.deviations)
        if not (len(steps) and varies.any()):
            return
        self._require_order(steps)
        low, high = self.lowest - FAR * deviations, self.highest + FAR * deviations
        is_far = varies & (((steps < low) | (steps > high)).mean(0) > MUCH)
        is_shrunk = varies & (SHRUNK * steps.std(0) < deviations)
        if is_far.any() or (len(windows) >= ENOUGH_WINDOWS and (is_shrunk == varies).all()):
            at = int((is_far if is_far.any() else is_shrunk).argmax())
            raise InterpError(
                f"The data is not in the model's range: {self.names[at]!r} runs from "
                f"{steps[:, at].min():.4g} to {steps[:, at].max():.4g}, and in the model's own "
                f"windows from {self.lowest[at]:.4g} to {self.highest[at]:.4g}. Scale it as in "
                "training (`scale=`). If it is right as it is, wrap the model with a `reference=` "
                "that covers it."
            )

    def _require_order(self, steps: NDArray) -> None:
        distances = self._distances(steps)
        _, order = scipy.optimize.linear_sum_assignment(distances)
        moved = np.flatnonzero(order != np.arange(len(self)))
        best = distances[moved, order[moved]]
        if len(moved) and best.max() < ALIKE and distances[moved, moved].max() > UNLIKE:
            raise InterpError(
                "The data's channels seem to be in another order than the model's: by their means "
                f"and spreads they are {listing(self.names[at] for at in order)}. Give them as "
                f"{listing(self.names)}."
            )

    def _distances(self, steps: NDArray) -> NDArray:
        """[data's, own]: the means' distance in deviations, plus that of the deviations' logs."""
        own, given = np.array(self.deviations) + 1e-12, steps.std(0)[:, None] + 1e-12
        return np.abs(steps.mean(0)[:, None] - self.means) / own + np.abs(np.log(given / own))


def _finite_steps(windows: Sequence[NDArray]) -> NDArray[np.float64]:
    steps = np.concatenate(windows, dtype=np.float64)
    return steps[np.isfinite(steps).all(1)]
