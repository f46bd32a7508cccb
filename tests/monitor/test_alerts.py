import pytest

from streamcl.monitor.alerts import alerts
from streamcl.results import Report


@pytest.mark.parametrize(
    ("report", "names"),
    [
        (Report(), []),
        (Report(forgetting=0.07, recent_accuracy=0.97, baseline_accuracy=0.99), []),
        (Report(forgetting=0.4, free_capacity=0.0), ["forgetting", "out of capacity"]),
        (Report(recent_accuracy=0.6, baseline_accuracy=0.8), ["below baseline"]),
        (Report(kind="regressor", recent_error=3.0, baseline_error=2.0), ["below baseline"]),
        (Report(kind="regressor", recent_error=1.0, baseline_error=2.0), []),
    ],
)
def test_concerns(report, names):
    assert [alert.name for alert in alerts(report)] == names
