"""Views to show to a real monitor, and ways to read what it serves."""

import re
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from streamcl.monitor.view import ModelView
from streamcl.results import ClassScore, LayerSigma, Period, Report

FLEET_METRIC = re.compile(r"streamcl_(?:shard|gateway|nats)_\w+")


def fetch(url: str) -> str:
    with urlopen(url, timeout=30) as reply:
        return reply.read().decode()


def series(exposition: str, name: str, **labels: str) -> list[float]:
    """The value of each series that has this name and these labels."""
    return [
        sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


def period(start: int, end: int, score: float | None, task: str = "default", probes: int = 20):
    return Period(
        task=task,
        start=start,
        end=end,
        closed=True,
        probes=probes,
        score=score,
        reference=0.9,
        drop=None if score is None else 0.9 - score,
        drop_error=0.02,
    )


def classifier_view(name="arm", samples=1000, labels=("healthy", "worn"), **figures) -> ModelView:
    usual = {
        "recent_accuracy": 0.9,
        "baseline_accuracy": 0.5,
        "retained_accuracy": 0.8,
        "forgetting": 0.0,
        "periods": [period(0, 500, 0.85), period(500, 1000, 0.75)],
        "classes": [
            ClassScore(label=c, count=500, recall=0.7, precision=0.6, retained_recall=0.5)
            for c in labels
        ],
        "sigma": [LayerSigma(layer="dense0", p10=0.1, p50=0.3, p90=0.8)],
    }
    report = Report(kind="classifier", samples=samples, **(usual | figures))
    return ModelView(name=name, report=report, samples_total=samples)
