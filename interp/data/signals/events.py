"""The built-in data set `events`: a short event in the pressure sets each window's class."""

import numpy as np
from numpy.typing import NDArray

from interp.data.builtin import Split

CHANNELS = ("temperature", "pressure", "flow", "vibration")
CLASSES = ("surge", "drop", "ripple")
STEPS, EVENT_STEPS, DRIFT_STEPS = 96, 12, 16
WINDOWS = {"train": 4_000, "test": 1_000}
_MEANS, _SCALES = np.array([20.0, 300.0, 5.0, 0.0]), np.array([2.0, 15.0, 0.5, 1.0])


def generate(split: Split) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Windows [windows, steps, channels] and their classes.

    Every channel drifts. Half of the windows have a second event, in the vibration, that means
    nothing.
    """
    # NumPy keeps this generator's numbers the same in every version.
    random, count = np.random.RandomState(list(WINDOWS).index(split)), WINDOWS[split]
    noise = random.normal(size=(count, STEPS + DRIFT_STEPS, len(CHANNELS)))
    sums = noise.cumsum(1)
    drift = (sums[:, DRIFT_STEPS:] - sums[:, :-DRIFT_STEPS]) / DRIFT_STEPS
    windows = 2 * drift + 0.1 * noise[:, :STEPS]
    phase = np.linspace(0, np.pi, EVENT_STEPS)
    shapes = np.stack([np.sin(phase), -np.sin(phase), np.sin(4 * phase)])
    classes, idle = random.randint(len(CLASSES), size=(2, count))
    events = {
        "pressure": random.uniform(1.5, 4, (count, 1)) * shapes[classes],
        "vibration": 3 * random.randint(2, size=(count, 1)) * shapes[idle],
    }
    for channel, event in events.items():
        steps = random.randint(STEPS - EVENT_STEPS, size=(count, 1)) + np.arange(EVENT_STEPS)
        windows[np.arange(count)[:, None], steps, CHANNELS.index(channel)] += event
    return (windows * _SCALES + _MEANS).astype(np.float32), classes.astype(np.int64)
