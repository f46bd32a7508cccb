import pytest

from streamcl.monitor.alerts import alerts
from streamcl.results import ClassScore, Report


@pytest.mark.parametrize(
    ("report", "names"),
    [
        (Report(), []),
        (Report(forgetting=0.07, recent_accuracy=0.97, baseline_accuracy=0.99), []),
        (Report(forgetting=0.4, free_capacity=0.0), ["forgetting", "out of capacity"]),
        (Report(recent_accuracy=0.6, baseline_accuracy=0.8), ["below baseline"]),
        (Report(kind="regressor", recent_error=3.0, baseline_error=2.0), ["below baseline"]),
        (Report(kind="regressor", recent_error=1.0, baseline_error=2.0), []),
        (Report(kind="regressor", recent_error=3.0, baseline_error=1.0, relative_error=0.04), []),
    ],
)
def test_concerns(report, names):
    assert [alert.name for alert in alerts(report)] == names


def test_the_forgetting_alert_names_the_class_that_lost_most():
    recent = {"count": 60, "recall": None, "precision": None}
    classes = [
        ClassScore(label=label, retained_recall=recall, forgetting=0.7 - recall, **recent)
        for label, recall in (("worn", 0.5), ("cracked", 0.2))
    ]
    (alert,) = alerts(Report(forgetting=0.5, classes=classes))
    assert "recall of 'cracked' is down to 20%" in alert.advice
