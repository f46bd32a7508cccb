import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from prometheus_client import generate_latest

from streamcl.monitor.metrics import PARTS_MAX, ServiceCollector
from streamcl.monitor.view import LATENCY_BOUNDS_S, Latency, ModelView, ServiceView, label_texts
from streamcl.results import Report, Suspect, TargetScore
from streamcl.wire.replies import SnapshotInfo
from tests.support.monitor import classifier_view, series
from tests.support.programs import program

AWKWARD = 'a "quoted"\\name}\n# with é'


def rendered(*models, **service) -> str:
    view = ServiceView(ready=True, models=models, **service)
    return generate_latest(ServiceCollector(lambda: view)).decode()


@pytest.fixture(scope="module")
def everything():
    """An exposition in which every family has a series."""
    arm = classifier_view(
        AWKWARD,
        labels=(1, "1", AWKWARD),
        backward_transfer=-0.1,
        recent_loss=0.3,
        calibration_error=0.02,
        free_capacity=0.5,
        observed=7,
        suspects=[Suspect(source=AWKWARD, feature=AWKWARD, reason="stuck", readings=90)],
    )
    arm = replace(arm, last_sample_time=1e9, checkpoint_time=1e9, events_total={"drift": 2})
    taken = {"reason": "schedule", "time": 1e9, "samples": 9, "task": "default", "retained": 0.9}
    arm = replace(arm, snapshots=[SnapshotInfo(name=AWKWARD, merit=1.0, **taken)])
    errors = {"recent_error": 1.0, "baseline_error": 2.0, "retained_error": 3.0}
    targets = [TargetScore(name="knee", count=9, **errors)]
    report = Report(
        kind="regressor", interval_coverage=0.9, relative_error=0.04, targets=targets, **errors
    )
    return rendered(
        arm,
        ModelView(name="torque", report=report),
        rejected_total={"bad_sample": 4},
        latency={"learn": Latency(counts=[1] * (len(LATENCY_BOUNDS_S) + 1), total_s=20.0)},
    )


@pytest.mark.parametrize(
    ("name", "labels", "value"),
    [
        ("samples_total", {"model": AWKWARD}, 1000),
        ("predictions_total", {"model": AWKWARD}, 0),
        ("recent_accuracy_ratio", {"model": AWKWARD}, 0.9),
        ("baseline_accuracy_ratio", {"model": AWKWARD}, 0.5),
        ("retained_accuracy_ratio", {"model": AWKWARD}, 0.8),
        ("backward_transfer_ratio", {"model": AWKWARD}, -0.1),
        ("forgetting_ratio", {"model": AWKWARD}, 0),
        ("recent_error", {"model": "torque"}, 1),
        ("baseline_error", {"model": "torque"}, 2),
        ("retained_error", {"model": "torque"}, 3),
        ("target_retained_error", {"target": "knee"}, 3),
        ("class_recall_ratio", {"class": "1"}, 0.7),
        ("sigma_ratio", {"layer": "dense0", "percentile": "90"}, 0.8),
        ("observed_readings", {"model": AWKWARD}, 7),
        ("suspect_sensors", {"model": "torque"}, 0),
        ("suspect_readings", {"source": AWKWARD, "feature": AWKWARD, "reason": "stuck"}, 90),
        ("best_snapshot_timestamp_seconds", {"snapshot": AWKWARD}, 1e9),
        ("class_retained_recall_ratio", {"class": "1"}, 0.5),
        ("relative_error_ratio", {"model": "torque"}, 0.04),
        ("events_total", {"kind": "drift"}, 2),
        ("rejected_total", {"code": "bad_sample"}, 4),
        ("request_duration_seconds_bucket", {"op": "learn", "le": "0.00025"}, 3),
        ("request_duration_seconds_count", {"op": "learn"}, len(LATENCY_BOUNDS_S) + 1),
    ],
)
def test_each_series_carries_its_figure(everything, name, labels, value):
    assert series(everything, f"streamcl_{name}", **labels) == [value]


def test_promtool_finds_no_fault(everything):
    command = [program("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=everything, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


def test_a_figure_that_is_none_is_left_out():
    text = rendered(ModelView(name="new", report=Report(kind="classifier")))
    assert series(text, "streamcl_samples_total") == [0]
    assert series(text, "streamcl_retained_accuracy_ratio") == []
    assert series(text, "streamcl_last_sample_timestamp_seconds") == []


def test_series_for_classes_are_bounded():
    text = rendered(classifier_view(labels=range(10 * PARTS_MAX)))
    assert len(series(text, "streamcl_class_recall_ratio")) == PARTS_MAX


def test_series_for_suspects_are_bounded():
    suspects = [
        Suspect(source=f"s{n}", feature="ax", reason="absent", readings=1) for n in range(99)
    ]
    text = rendered(classifier_view(suspects=suspects))
    assert len(series(text, "streamcl_suspect_readings")) == PARTS_MAX
    assert series(text, "streamcl_suspect_sensors") == [99]


@settings(derandomize=True)
@given(st.lists(st.integers(0, 11) | st.text("01'", max_size=3), unique=True))
def test_different_labels_never_share_a_series(labels):
    assert len(set(label_texts(labels))) == len(labels)


def test_the_manual_lists_every_metric(everything):
    manual = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    names = re.findall(r"# TYPE streamcl_(\w+)", everything)
    assert names
    assert [name for name in names if f"`{name}`" not in manual] == []
