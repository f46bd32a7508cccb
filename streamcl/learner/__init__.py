"""The predictor, and all that it learns. Other packages reach it through `Learner` alone."""

from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE, Doubles, Integers, ScoreBuffer
from streamcl.learner.kernel.scaling import LARGEST
from streamcl.learner.learner import Learner, Packed
from streamcl.learner.relabelling import renumbered
from streamcl.learner.replay_buffer import evenly, survivors
from streamcl.learner.state import State, widened

__all__ = [
    "HALF_WIDTH",
    "LARGEST",
    "VALUE",
    "Doubles",
    "Integers",
    "Learner",
    "Packed",
    "ScoreBuffer",
    "State",
    "evenly",
    "renumbered",
    "survivors",
    "widened",
]
