"""A snapshot's merit, by which the one to restore is chosen."""

import math

from streamcl.learner import Learner
from streamcl.measures.prequential import latest_errors
from streamcl.measures.reference import Comparison
from streamcl.measures.scores import column_means, mean_of, score_of
from streamcl.numerics.arrays import Doubles
from streamcl.results import Report

LATEST_SAMPLES = 200  # Few enough that wrong labels show at once.
DOUBLED_SAMPLES_MERIT = 0.07
HALVED_ERROR_MERIT = 0.1
MERIT_BASE = 10  # Above the merits in stored snapshots of format 2, which have another scale.


def merit(report: Report, compared: Comparison, learner: Learner) -> float | None:
    """Score a model by how much it has learned, less what it has lost. An unsound one has none.

    Only falls count, as a high score may mean no more than an easy first condition. They are its
    fall from the references, that of its latest answers, and what the short-term correction costs
    on the reference probes. The correction is the first to learn wrong labels.
    """
    answered = latest_errors(learner, LATEST_SAMPLES)[1]
    if not (len(answered) and learner.options.probe_share and compared.is_sound()):
        return None

    def worth(score: float) -> float:
        if learner.regression:
            return -HALVED_ERROR_MERIT * math.log2(min(max(score, 1e-300), 1e300))
        return score

    def worth_of(errors: Doubles) -> float:
        return worth(score_of(mean_of(column_means(errors)) or 0.0, learner))

    lost = max([0, *(worth(f.before) - worth(f.now) for key, f in compared.on_own if key is None)])
    if compared.newest_errors:
        plain, corrected = map(worth_of, compared.newest_errors)
        lost += max(plain - corrected, 0) + max(plain - worth_of(answered), 0) / 2
    credit = MERIT_BASE + DOUBLED_SAMPLES_MERIT * math.log2(learner.samples)
    return credit - lost - (report.forgetting or 0)
