"""The predictor, and all that it learns. Other packages reach it through `Learner` alone."""

from streamcl.learner.answers import Answers
from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE, ScoreBuffer
from streamcl.learner.learner import Learner, Packed

__all__ = ["HALF_WIDTH", "VALUE", "Answers", "Learner", "Packed", "ScoreBuffer"]
