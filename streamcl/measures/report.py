"""Putting the Report together."""

import numpy as np

from streamcl.learner.allocation import lasting, rows_in_use
from streamcl.learner.boundaries import free_capacity
from streamcl.learner.learner import Learner
from streamcl.learner.tasks import Tasks
from streamcl.measures.probes import Probes
from streamcl.measures.recent import CALIBRATION_MIN, SCORED_MIN, class_figures, target_figures
from streamcl.measures.retention import Retention
from streamcl.measures.shifts import Shifts
from streamcl.results import LayerSigma, Report

SIGMAS_MAX = 4096  # For each layer's quantiles; a larger layer is sampled evenly.


def report_on(learner: Learner, tasks: Tasks, probes: Probes, shifts: Shifts) -> Report:
    core, names, retention = learner.core, learner.labels.names, Retention(probes, learner)
    if core.rule.regression:
        figures = target_figures(core.board, names, retention.target_errors())
        measure, calibration = "error", "interval_coverage"
    else:
        figures = class_figures(core.board, names)
        measure, calibration = "accuracy", "calibration_error"
    figures[f"retained_{measure}"] = retention.retained()
    figures |= retention.figures(tasks.names, tasks.known(), tasks.current)

    few_probes, none_closed = retention.reasons()
    few_answers = "it needs {} labelled samples that the model could answer"
    reasons = {
        f"recent_{measure}": few_answers.format(SCORED_MIN),
        f"baseline_{measure}": few_answers.format(SCORED_MIN),
        "recent_loss": few_answers.format(SCORED_MIN),
        calibration: few_answers.format(CALIBRATION_MIN),
        f"retained_{measure}": few_probes,
        "backward_transfer": none_closed,
        "forgetting": none_closed,
    }
    return Report(
        kind="regressor" if core.rule.regression else "classifier",
        samples=int(core.board.samples[0]),
        reasons={name: why for name, why in reasons.items() if figures.get(name) is None},
        task=tasks.names[tasks.current],
        sigma=_sigmas(learner, learner.slot_of(tasks.current)),
        free_capacity=free_capacity(learner.posterior),
        remembered=int(core.memory.span[1]),
        memory_bytes=_bytes(learner, probes),
        drift_events=shifts.drift.fired,
        novelty_events=shifts.novelty.fired,
        **figures,
    )


def _sigmas(learner: Learner, slot: int) -> list[LayerSigma]:
    layers = []
    for name in [*learner.posterior.body(), f"head/{slot}"]:
        sigma = learner.posterior.view("sigma", name)
        if sigma.size:
            picked = np.sort(sigma.flat[:: sigma.size // SIGMAS_MAX | 1])
            p10, p50, p90 = (float(picked[len(picked) * tenths // 10]) for tenths in (1, 5, 9))
            layers.append(LayerSigma(layer=name.partition("/")[0], p10=p10, p50=p50, p90=p90))
    return layers


def _bytes(learner: Learner, probes: Probes) -> int:
    arrays = [array for _, array in lasting(learner.core, rows_in_use(learner.core))]
    arrays += [*learner.posterior.arrays.values(), *(period.xs for period in probes.periods)]
    return sum(array.nbytes for array in arrays)
