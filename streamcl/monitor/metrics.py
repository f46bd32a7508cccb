"""A Prometheus collector over the service's view. A figure that is None is left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from streamcl.monitor import answers
from streamcl.monitor.view import LATENCY_BOUNDS_S, Latency, ModelView, ServiceView, label_texts
from streamcl.wire.replies import best_snapshot

# Of a model's classes, targets, layers and suspects, only the first this many of each get series.
PARTS_MAX = 50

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

_Series = tuple[dict[str, str], float | None]


class ServiceCollector(Collector):
    """A collector that renders a fresh view at each scrape, and so keeps no metric objects."""

    def __init__(self, view: Callable[[], ServiceView], shows_readings: bool = True) -> None:
        self._view, self._shows_readings = view, shows_readings

    def collect(self) -> Iterator[Metric]:
        view = self._view()
        yield from _service_families(view)
        yield from _model_families(view.models)
        yield from _alarm_families(view.models)
        yield from _part_families(view.models)
        if self._shows_readings:
            yield from _answer_families(view.models)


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


def _model_families(models: Sequence[ModelView]) -> Iterator[Metric]:
    yield from _families(_OF_MODEL, [({"model": m.name}, m) for m in models])
    yield from _families(_OF_REPORT, [({"model": m.name}, m.report) for m in models])
    events: Iterable[_Series] = (
        ({"model": model.name, "kind": kind}, count)
        for model in models
        for kind, count in model.events_total.items()
    )
    yield family("events_total", "Drift, novelty, boundaries and the like, by kind.", events)
    snapshots = (
        ({"model": model.name, "snapshot": best.name}, best.time)
        for model in models
        if (best := best_snapshot(model.snapshots))
    )
    yield family("best_snapshot_timestamp_seconds", "When the one to restore was taken.", snapshots)


def _part_families(models: Sequence[ModelView]) -> Iterator[Metric]:
    classes: list[tuple[dict[str, str], object]] = []
    targets: list[tuple[dict[str, str], object]] = []
    sigma: list[_Series] = []
    suspects: dict[tuple[str, ...], int] = {}
    for model, report in ((each.name, each.report) for each in models):
        scores = report.classes[:PARTS_MAX]
        for text, score in zip(label_texts([s.label for s in scores]), scores, strict=True):
            classes.append(({"model": model, "class": text}, score))
        for target in report.targets[:PARTS_MAX]:
            targets.append(({"model": model, "target": target.name}, target))
        for layer in report.sigma[:PARTS_MAX]:
            for rank, value in (("10", layer.p10), ("50", layer.p50), ("90", layer.p90)):
                sigma.append(({"model": model, "layer": layer.layer, "percentile": rank}, value))
        for each in report.suspects[:PARTS_MAX]:
            suspects[model, each.source, each.feature, each.reason] = each.readings
    yield from _families(_OF_CLASS, classes)
    yield from _families(_OF_TARGET, targets)
    yield family("sigma_ratio", "A layer's sigma as a share of the prior's.", sigma)
    counts = (({"model": model.name}, len(model.report.suspects)) for model in models)
    yield family("suspect_sensors", "Sensors that look stuck, absent or out of range.", counts)
    counts = (({"model": model.name}, len(model.report.saturated)) for model in models)
    yield family("saturated_features", "Features whose further categories are missing.", counts)
    labels = ("model", "source", "feature", "reason")
    series = ((dict(zip(labels, key, strict=True)), count) for key, count in suspects.items())
    yield family("suspect_readings", "For how many readings a sensor has looked broken.", series)


def _alarm_families(models: Sequence[ModelView]) -> Iterator[Metric]:
    causes = (
        ({"model": model.name, "source": alarm.source, "feature": feature}, rank)
        for model in models
        for alarm in model.report.alarms[:PARTS_MAX]
        for rank, feature in enumerate(dict.fromkeys(alarm.causes), start=1)
    )
    yield family("alarm_cause", "A feature's rank among an alarm's causes; 1 is worst.", causes)
    silent = (
        ({"model": model.name, "source": each.source}, 1)
        for model in models
        for each in model.report.silent[:PARTS_MAX]
    )
    yield family("source_silent", "1 for a source that has stopped sending readings.", silent)


def _answer_families(models: Sequence[ModelView]) -> Iterator[Metric]:
    amounts = chain.from_iterable(map(answers.amounts, models))
    yield family("prediction", "A source's latest answer, for one target.", amounts)
    classes = chain.from_iterable(map(answers.classes, models))
    yield family("predicted_class", "The probability of a source's latest answer.", classes)


def _latency_family(latency: Mapping[str, Latency]) -> Metric:
    metric = HistogramMetricFamily(
        "streamcl_request_duration_seconds", "Time taken to answer a request.", labels=["op"]
    )
    bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
    for op, timing in latency.items():
        buckets = list(zip(bounds, accumulate(timing.counts), strict=True))
        metric.add_metric([op], buckets, timing.total_s)
    return metric


def _families(
    table: Iterable[tuple[str, str, str]], sources: Sequence[tuple[dict[str, str], object]]
) -> Iterator[Metric]:
    for name, field, help_text in table:
        yield family(name, help_text, ((labels, getattr(of, field)) for labels, of in sources))


def family(name: str, help_text: str, series: Iterable[_Series]) -> Metric:
    """A gauge, or a counter if the name ends in `_total`. The name gets the prefix."""
    name = f"streamcl_{name}"
    form = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = form(name, help_text)
    for labels, value in series:
        if value is not None:
            metric.add_sample(name, labels, value)
    return metric
