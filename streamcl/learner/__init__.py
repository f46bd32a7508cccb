"""The predictor, and all that it learns. Other packages reach it through `Learner` alone."""

from streamcl.learner.answers import Answers
from streamcl.learner.kernel.arrays import HALF_WIDTH, VALUE, ScoreBuffer
from streamcl.learner.learner import RELAX_SAMPLES, Learner, Packed

__all__ = ["HALF_WIDTH", "RELAX_SAMPLES", "VALUE", "Answers", "Learner", "Packed", "ScoreBuffer"]
