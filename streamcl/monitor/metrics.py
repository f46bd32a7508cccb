"""A Prometheus collector over the service's view. A figure that is None is left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, chain

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from streamcl.monitor.answers import Series, answer_series
from streamcl.monitor.view import LATENCY_BOUNDS_S, Latency, ModelView, ServiceView, label_texts
from streamcl.wire.replies import best_snapshot

# Of a model's classes, targets, layers and suspects, only the first this many of each get series.
PARTS_MAX = 50
_PREFIX = "streamcl_"

# Each row is a metric's name, the field that it reads, and its help.
_OF_MODEL = (
    ("samples_total", "samples_total", "Labelled samples accepted. Rollback never lowers it."),
    ("predictions_total", "predictions_total", "Predictions answered."),
    ("unknown_inputs_total", "unknown_inputs_total", "Inputs with an unknown key, or no value."),
    ("pending_labels", "pending_labels", "Predictions that wait for a late label."),
    ("expired_labels_total", "expired_labels_total", "Predictions dropped before a label came."),
    ("frozen", "frozen", "1 while learning is paused."),
    ("idle", "idle", "1 while the model is kept on disk alone, until its next request."),
    ("last_sample_timestamp_seconds", "last_sample_time", "When the last labelled sample came."),
    ("checkpoint_timestamp_seconds", "checkpoint_time", "When the last checkpoint was written."),
)
_OF_REPORT = (
    ("recent_accuracy_ratio", "recent_accuracy", "Accuracy of the latest answers, as served."),
    ("baseline_accuracy_ratio", "baseline_accuracy", "Accuracy of repeating the last label."),
    ("retained_accuracy_ratio", "retained_accuracy", "Accuracy on probes from the whole past."),
    ("recent_error", "recent_error", "Mean absolute error of the latest answers, as served."),
    ("baseline_error", "baseline_error", "Mean absolute error of repeating the last label."),
    ("retained_error", "retained_error", "Mean absolute error on probes from the whole past."),
    ("relative_error_ratio", "relative_error", "Recent error, in standard deviations."),
    ("error_over_naive_ratio", "error_over_naive", "Over the best naive forecast's error."),
    ("backward_transfer_ratio", "backward_transfer", "Mean change in periods since they closed."),
    ("forgetting_ratio", "forgetting", "Worst fall on the past, a period or a class."),
    ("collapse_ratio", "collapse", "Worst fall of the latest answers, in all or for a class."),
    ("recent_loss", "recent_loss", "Mean loss of the latest answers."),
    ("calibration_error_ratio", "calibration_error", "Gap between confidence and accuracy."),
    ("interval_coverage_ratio", "interval_coverage", "Share of targets in their 90% interval."),
    ("free_capacity_ratio", "free_capacity", "Share of the fullest layer that is free."),
    ("readings_total", "readings", "Raw readings taken, with a label or without."),
    ("refused_readings_total", "readings_refused", "Readings of sources that had no room."),
    ("observed_readings", "observed", "Observed readings that wait for a label."),
    ("expired_readings_total", "observed_expired", "Readings dropped before a label came."),
    ("alarms", "sources_in_alarm", "Sources that are in alarm."),
    ("silent_sources", "sources_silent", "Sources that have stopped sending readings."),
    ("anomaly", "anomaly", "The highest anomaly score of any source. An alarm starts at 1."),
    ("learning_sources", "sources_learning", "Sources whose normal running is being learned."),
    ("probes", "probes", "Samples held out to measure forgetting."),
    ("remembered_samples", "remembered", "Samples in the replay buffer."),
    ("model_memory_bytes", "memory_bytes", "Memory that the model's arrays take."),
)
_OF_CLASS = (
    ("class_samples", "count", "Labelled samples of the class."),
    ("class_recall_ratio", "recall", "Share of the class's latest samples answered rightly."),
    ("class_retained_recall_ratio", "retained_recall", "Recall on the class's probes."),
    ("class_precision_ratio", "precision", "Share of the latest answers of the class that held."),
)
_OF_TARGET = (
    ("target_recent_error", "recent_error", "One target's recent mean absolute error."),
    ("target_baseline_error", "baseline_error", "One target's error when repeating its last."),
    ("target_retained_error", "retained_error", "One target's error on probes."),
)

_HELP = {name: help_text for name, _, help_text in _OF_MODEL + _OF_REPORT + _OF_CLASS + _OF_TARGET}
_HELP |= {
    "events_total": "Drift, novelty, boundaries and the like, by kind.",
    "best_snapshot_timestamp_seconds": "When the one to restore was taken.",
    "sigma_ratio": "A layer's sigma as a share of the prior's.",
    "saturated_features": "Features whose further categories are missing.",
    "suspect_sensors": "Sensors that look stuck, absent or out of range.",
    "suspect_readings": "For how many readings a sensor has looked broken.",
    "alarm_cause": "A feature's rank among an alarm's causes; 1 is worst.",
    "source_silent": "1 for a source that has stopped sending readings.",
    "prediction": "A source's latest answer, for one target.",
    "predicted_class": "The probability of a source's latest answer.",
}


class ServiceCollector(Collector):
    """A collector that renders a fresh view at each scrape, and so keeps no metric objects."""

    def __init__(self, view: Callable[[], ServiceView], shows_readings: bool = True) -> None:
        self._view, self._shows_readings = view, shows_readings

    def collect(self) -> Iterator[Metric]:
        view = self._view()
        yield from _service_families(view)
        families = {name: family(name, help_text, ()) for name, help_text in _HELP.items()}
        for model in view.models:
            answers = answer_series(model) if self._shows_readings else ()
            for name, labels, value in chain(_model_series(model), answers):
                if value is not None:
                    families[name].add_sample(_PREFIX + name, labels, value)
        yield from families.values()


def _service_families(view: ServiceView) -> Iterator[Metric]:
    for name, value, help_text in (
        ("ready", view.ready, "1 once recovery is done."),
        ("models", len(view.models), "Models being served."),
        ("failed_models", len(view.failed_models), "Models set aside after a failure."),
        ("storage_failing", view.storage_failing, "1 while the state folder cannot be written."),
        ("checkpoint_errors_total", view.checkpoint_errors_total, "Checkpoints that failed."),
    ):
        yield family(name, help_text, [({}, value)])
    rejected = (({"code": code}, count) for code, count in view.rejected_total.items())
    yield family("rejected_total", "Requests refused, by error code.", rejected)
    yield _latency_family(view.latency)


def _model_series(model: ModelView) -> Iterator[Series]:
    report, own = model.report, {"model": model.name}
    yield from _fields(_OF_MODEL, own, model)
    yield from _fields(_OF_REPORT, own, report)
    for kind, count in model.events_total.items():
        yield "events_total", own | {"kind": kind}, count
    if best := best_snapshot(model.snapshots):
        yield "best_snapshot_timestamp_seconds", own | {"snapshot": best.name}, best.time
    classes = report.classes[:PARTS_MAX]
    for text, score in zip(label_texts([each.label for each in classes]), classes, strict=True):
        yield from _fields(_OF_CLASS, own | {"class": text}, score)
    for target in report.targets[:PARTS_MAX]:
        yield from _fields(_OF_TARGET, own | {"target": target.name}, target)
    for layer in report.sigma[:PARTS_MAX]:
        for percentile, sigma in (("10", layer.p10), ("50", layer.p50), ("90", layer.p90)):
            yield "sigma_ratio", own | {"layer": layer.layer, "percentile": percentile}, sigma
    yield "saturated_features", own, len(report.saturated)
    yield "suspect_sensors", own, len(report.suspects)
    suspects = {(s.source, s.feature, s.reason): s.readings for s in report.suspects[:PARTS_MAX]}
    for (source, feature, reason), count in suspects.items():
        labels = own | {"source": source, "feature": feature, "reason": reason}
        yield "suspect_readings", labels, count
    for alarm in report.alarms[:PARTS_MAX]:
        for rank, feature in enumerate(dict.fromkeys(alarm.causes), start=1):
            yield "alarm_cause", own | {"source": alarm.source, "feature": feature}, rank
    for silence in report.silent[:PARTS_MAX]:
        yield "source_silent", own | {"source": silence.source}, 1


def _fields(
    table: Iterable[tuple[str, str, str]], labels: dict[str, str], part: object
) -> list[Series]:
    return [(name, labels, getattr(part, field)) for name, field, _ in table]


def _latency_family(latency: Mapping[str, Latency]) -> Metric:
    metric = HistogramMetricFamily(
        f"{_PREFIX}request_duration_seconds", "Time taken to answer a request.", labels=["op"]
    )
    bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
    for op, timing in latency.items():
        buckets = list(zip(bounds, accumulate(timing.counts), strict=True))
        metric.add_metric([op], buckets, timing.total_s)
    return metric


def family(name: str, help_text: str, series: Iterable[tuple[dict[str, str], float]]) -> Metric:
    """Make a gauge, or a counter if the name ends in `_total`. The name gets the prefix."""
    form = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = form(_PREFIX + name, help_text)
    for labels, value in series:
        metric.add_sample(_PREFIX + name, labels, value)
    return metric
