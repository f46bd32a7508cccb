import numpy as np
import pytest


@pytest.fixture
def tones():
    """Makes readings of two channels whose classes differ in frequency alone."""

    def make(seed, stretches=24, length=200):
        random = np.random.default_rng(seed)
        xs, ys = [], []
        for stretch in range(stretches):
            name, cycles = [("slow", 0.05), ("brisk", 0.08), ("fast", 0.2)][stretch % 3]
            angles = 2 * np.pi * cycles * np.arange(length)[:, None] + random.uniform(0, 7, 2)
            signal = np.sin(angles) + 0.3 * random.standard_normal((length, 2))
            xs += [{"ax": ax, "ay": ay} for ax, ay in signal.tolist()]
            ys += [name] * length
        return xs, ys

    return make
