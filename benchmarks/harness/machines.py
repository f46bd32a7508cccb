"""A simulated machine with operating modes, autocorrelated noise and staged faults."""

import numpy as np
from numpy.typing import NDArray

CHANNELS = 6
RELATED = 3  # The first channels follow one hidden quantity, each with noise of its own.
FAULTS = ("shift", "noise", "relation")
SHIFT_SIGMAS, NOISE_FACTOR = 6.0, 3.0
NORMAL_READINGS = 400  # Every mode is visited twice in these.


def machine(
    readings: int,
    seed: int,
    modes: int = 1,
    persistence: float = 0.8,
    fault: str | None = None,
    channel: int = 0,
    span: slice = slice(0),
) -> NDArray[np.float64]:
    """[readings, CHANNELS], with a spread of 1 about each mode's levels.

    A broken relation keeps the channel's own distribution, so it needs a related channel.
    """
    random = np.random.default_rng(seed)
    noise = random.standard_normal((readings, CHANNELS + 2))
    noise[1:] *= np.sqrt(1 - persistence**2)
    for step in range(1, readings):
        noise[step] += persistence * noise[step - 1]
    xs, hidden, stranger = noise[:, :CHANNELS].copy(), noise[:, [-2]], noise[:, -1]
    xs[:, :RELATED] = 0.98 * hidden + 0.2 * xs[:, :RELATED]
    if fault == "shift":
        xs[span, channel] += SHIFT_SIGMAS
    elif fault == "noise":
        xs[span, channel] *= NOISE_FACTOR
    elif fault == "relation":
        xs[span, channel] = stranger[span]
    first = np.arange(NORMAL_READINGS) * 2 * modes // NORMAL_READINGS % modes
    visits = readings // 50
    later = np.repeat(random.integers(modes, size=visits), random.integers(50, 500, visits))
    levels = random.normal(0, 10, (modes, CHANNELS)) * (modes > 1)
    return xs + levels[np.concatenate([first, later])[:readings]]
