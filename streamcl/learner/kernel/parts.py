"""The parts of a learner, as the one tuple that the kernels are given."""

from typing import Annotated, NamedTuple

from streamcl.learner.kernel.arrays import (
    Config,
    Encoding,
    Late,
    Network,
    Pass,
    ReplayBuffer,
    Samples,
    Scaler,
    Work,
)
from streamcl.learner.kernel.blend import Blend
from streamcl.learner.kernel.calibrator import Calibrator
from streamcl.learner.kernel.corrector import Corrector
from streamcl.learner.kernel.level_shift import LevelShift
from streamcl.learner.kernel.linear import Linear
from streamcl.learner.kernel.prequential import ScoreBuffer
from streamcl.numerics.arrays import Integers


class Arrays(NamedTuple):
    """All that a kernel may read or write. From `inputs` to `level_shift` is an answer's order."""

    config: Config
    encoding: Encoding
    inputs: Scaler
    network: Network
    linear: Linear
    blend: Blend
    corrector: Corrector
    calibrator: Calibrator
    targets: Scaler
    level_shift: LevelShift
    replay: ReplayBuffer
    latest: Samples  # A ring of the samples that were learned last.
    scores: ScoreBuffer
    learned: Annotated[Integers, 1]
    path: Pass
    work: Work
    late: Late
