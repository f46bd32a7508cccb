"""The learner predicts and learns rows of checked samples. Other packages use these names alone."""

from streamcl.learner.answers import Answers
from streamcl.learner.deferred import Deferred, Loop, Work, finished
from streamcl.learner.kernel.arrays import VALUE, Samples
from streamcl.learner.kernel.calibrator import FIRST_STRETCH
from streamcl.learner.kernel.prequential import ScoreBuffer
from streamcl.learner.kernel.scaling import TARGET_CLIP
from streamcl.learner.learner import RELAX_SAMPLES, Learner, Packed
from streamcl.learner.linear_model import ANCHORED_AT
from streamcl.learner.retraining import retrained

__all__ = [
    "ANCHORED_AT",
    "FIRST_STRETCH",
    "RELAX_SAMPLES",
    "TARGET_CLIP",
    "VALUE",
    "Answers",
    "Deferred",
    "Learner",
    "Loop",
    "Packed",
    "Samples",
    "ScoreBuffer",
    "Work",
    "finished",
    "retrained",
]
