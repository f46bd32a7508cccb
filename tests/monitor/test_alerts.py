import pytest

from streamcl.monitor.alerts import alerts
from streamcl.results import Fall, Report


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


def test_an_alert_quotes_the_figure_that_raised_it():
    fall = Fall(figure="recall of 'cracked'", before=0.96, now=0.2, size=0.5)
    figures = {"forgetting": 0.5, "forgetting_fall": fall, "collapse": 0.5, "collapse_fall": fall}
    found = alerts(Report(retained_accuracy=0.95, **figures))
    assert [alert.name for alert in found] == ["forgetting", "collapse"]
    assert all("recall of 'cracked' has fallen from 96% to 20%" in each.advice for each in found)
