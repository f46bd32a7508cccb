"""Putting the Report together."""

from streamcl.learner import Learner
from streamcl.measures.drift import DriftMonitor
from streamcl.measures.prequential import CALIBRATION_MIN, SCORED_MIN, class_figures, target_figures
from streamcl.measures.retention import Retention
from streamcl.results import Report
from streamcl.schema.tasks import Tasks


def report_on(learner: Learner, tasks: Tasks, retention: Retention, drift: DriftMonitor) -> Report:
    names = learner.labels.names
    if learner.regression:
        scales = learner.target_scales(tasks.current)
        figures = target_figures(learner.scores, names, retention.target_errors(), scales)
        measure, calibration = "error", "interval_coverage"
    else:
        figures = class_figures(learner.scores, names, retention.class_figures())
        measure, calibration = "accuracy", "calibration_error"
    figures[f"retained_{measure}"] = retention.retained()
    figures |= retention.figures(tasks.names, tasks.known(), tasks.current)

    few_probes, none_closed = retention.reasons()
    few_answers = "it needs {} labelled samples that the model could answer"
    recent = f"recent_{measure}", f"baseline_{measure}", "recent_loss"
    reasons = dict.fromkeys(recent, few_answers.format(SCORED_MIN)) | {
        calibration: few_answers.format(CALIBRATION_MIN),
        f"retained_{measure}": few_probes,
        "backward_transfer": none_closed,
        "forgetting": none_closed,
        "collapse": none_closed,
    }
    return Report(
        kind="regressor" if learner.regression else "classifier",
        samples=learner.samples,
        reasons={name: why for name, why in reasons.items() if figures.get(name) is None},
        task=tasks.name,
        relies_on=learner.reliance(tasks.current),
        sigma=learner.sigmas(tasks.current),
        free_capacity=learner.free_capacity(),
        remembered=learner.remembered,
        memory_bytes=learner.nbytes + retention.nbytes,
        drift_events=drift.loss.fired,
        novelty_events=drift.distance.fired,
        **figures,
    )
