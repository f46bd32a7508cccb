import logging
from itertools import pairwise

import pytest
from msgspec.structs import replace

from streamcl.monitor import history_log
from streamcl.monitor.history import POINTS_MAX, TIER_STEPS_S, History, period_scores
from streamcl.monitor.view import MARKS_MAX, Mark, ServiceView
from streamcl.storage import disk
from tests.support.monitor import classifier_view, period


def record(history, now, *models, **service):
    history.record(ServiceView(ready=True, models=models, **service), now)


def reopened(folder):
    history = History(folder)
    history.load()
    return history


def marked(samples, *times):
    marks = [Mark(time=time, kind="drift", message="the loss rose") for time in times]
    return replace(classifier_view(samples=samples), marks=marks)


def test_months_of_history_are_bounded_ordered_and_fine_at_the_end():
    history = History()
    times = [*range(0, 100 * 86_400, 3600), *range(100 * 86_400, 100 * 86_400 + 500)]
    for now in times:
        record(history, now, classifier_view(samples=now))
    kept = [point.time for point in history.points("arm")]
    assert len(kept) <= POINTS_MAX * len(TIER_STEPS_S)
    assert all(earlier < later for earlier, later in pairwise(kept))
    assert kept[-POINTS_MAX:] == times[-POINTS_MAX:]
    assert kept[-1] - kept[0] > 55 * 86_400


def test_an_idle_spell_adds_one_flat_point_when_it_ends():
    history = History()
    for now in range(1000):
        record(history, now, classifier_view(samples=5))
    assert len(history.points("arm")) == 1
    record(history, 1000, classifier_view(samples=6))
    assert [(p.time, p.samples) for p in history.points("arm")] == [(0, 5), (999, 5), (1000, 6)]


@pytest.mark.parametrize("start", [100, 610, 1433])
def test_a_short_incident_stays_in_the_charts(start, tmp_path):
    history = History(tmp_path)
    for now in [*range(2000), *range(2000, 200_000, 100)]:
        accuracy = 0.2 if start <= now < start + 20 else 0.9
        record(history, now, classifier_view(samples=now, recent_accuracy=accuracy))
    for kept in (history, reopened(tmp_path)):
        assert [p.time for p in kept.points("arm") if p.recent < 0.9] == [start]


def test_a_new_model_inherits_nothing_though_it_has_as_many_samples():
    history = History()
    record(history, 1, replace(marked(5, 1), created_time=0.5))
    record(history, 2, replace(marked(9), created_time=1.5))
    assert history.marks("arm") == []


@pytest.mark.parametrize("flapping", [1, 100])
def test_flapping_sources_push_out_no_open_alarm(flapping):
    history, lasting = History(), Mark(time=1, kind="alarm", message="it is hot", source="pump")
    flaps = [
        Mark(
            time=2 + n, kind=("alarm", "cleared")[n % 2], message="", source=f"{n // 2 % flapping}"
        )
        for n in range(500)
    ]
    record(history, 600, replace(classifier_view(), marks=[lasting, *flaps]))
    assert (history.marks("arm")[0], len(history.marks("arm"))) == (lasting, MARKS_MAX)


def test_a_rollback_shows_though_no_total_moved():
    history = History()
    record(history, 0, classifier_view(retained_accuracy=0.2))
    record(history, 1, classifier_view(retained_accuracy=0.9))
    assert [point.retained for point in history.points("arm")] == [0.2, 0.9]


def test_an_old_idle_spell_keeps_both_its_ends():
    history = History()
    for now in range(1000):
        record(history, now, classifier_view(samples=min(now, 10) + max(now - 600, 0)))
    assert [p.time for p in history.points("arm") if p.samples == 10] == [10, 600]


def test_a_model_that_is_made_anew_starts_from_nothing(tmp_path):
    history = History(tmp_path)
    record(history, 10, marked(5, 10))
    record(history, 11, classifier_view(samples=3))
    for kept in (history, reopened(tmp_path)):
        assert [(point.time, point.samples) for point in kept.points("arm")] == [(10, 0), (11, 3)]
        assert kept.marks("arm") == []


def test_a_model_that_goes_back_after_a_failed_write_keeps_its_past():
    history = History()
    record(history, 1, marked(10))
    record(history, 2, marked(20))
    record(history, 3, marked(15), storage_failing=True)
    record(history, 4, marked(15))
    assert [point.samples for point in history.points(marked(0).name)] == [10, 20, 15]


def test_a_clock_that_is_set_back_costs_only_the_points_that_it_passes():
    history = History()
    for samples, now in enumerate([1, 2, 3, 4, 2.5]):
        record(history, now, classifier_view(samples=samples))
    assert [(p.time, p.samples) for p in history.points("arm")] == [(1, 0), (2, 1), (2.5, 4)]


def test_a_dropped_model_is_forgotten_but_not_one_that_is_loading_or_set_aside(tmp_path):
    history = History(tmp_path)
    record(history, 0, classifier_view())
    history.record(ServiceView(ready=False), 1)
    record(history, 2, failed_models={"arm": "damaged"})
    assert len(reopened(tmp_path).points("arm")) == 1
    record(history, 3)
    assert history.points("arm") == list(tmp_path.iterdir()) == []


def test_points_and_events_survive_a_restart_which_is_marked(tmp_path):
    history = History(tmp_path)
    record(history, 0, marked(5, 0))
    record(history, 1, marked(6, 0, 1))
    after = reopened(tmp_path)
    record(after, 50, classifier_view(samples=6))
    assert after.points("arm") == history.points("arm")
    assert [(m.time, m.kind) for m in after.marks("arm")][1:] == [(1, "drift"), (50, "restart")]


def test_a_crash_loop_leaves_one_mark(tmp_path):
    record(History(tmp_path), 0, marked(5, 0))
    for now in range(1, 2 * MARKS_MAX):
        record(reopened(tmp_path), now, classifier_view(samples=5))
    assert [(m.time, m.kind) for m in reopened(tmp_path).marks("arm")][1:] == [(now, "restart")]


def test_a_flapping_sensor_pushes_out_no_other_event():
    flaps = [Mark(time=now, kind="suspect", message="it is stuck") for now in range(1, 200)]
    model, history = marked(5, 0), History()
    record(history, 200, replace(model, marks=[*model.marks, *flaps]))
    assert history.marks("arm") == [*model.marks, *flaps[1 - MARKS_MAX :]]


def test_the_log_and_its_writes_are_bounded(tmp_path, monkeypatch):
    written, write_all = [], disk._write_all
    monkeypatch.setattr(disk, "_write_all", lambda *a: (written.append(len(a[1])), write_all(*a)))
    history, periods = History(tmp_path), [period(n, n + 1, 0.5) for n in range(21)]
    for now in range(3600):
        record(history, now, classifier_view(samples=now, periods=periods))
    (log,) = tmp_path.iterdir()
    assert log.stat().st_size < 500 * history_log.RECORDS_MAX
    assert sum(written) / 3600 < 600
    kept = reopened(tmp_path).points("arm")
    assert (kept[0].time, kept[-POINTS_MAX:]) == (0, history.points("arm")[-POINTS_MAX:])


def test_a_torn_end_costs_one_point(tmp_path):
    history = History(tmp_path)
    for now in range(3):
        record(history, now, classifier_view(samples=now))
    (log,) = tmp_path.iterdir()
    log.write_bytes(log.read_bytes()[:-5])
    record(reopened(tmp_path), 9, classifier_view(samples=9))
    assert {point.samples for point in reopened(tmp_path).points("arm")} == {0, 1, 9}


@pytest.mark.parametrize("fault", ["damaged", "empty", "newer"])
def test_a_log_that_cannot_be_read_is_named_and_begun_again(tmp_path, fault, caplog, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(history_log, "VERSION", 1 + (fault == "newer"))
        record(History(tmp_path), 0, classifier_view())
    (log,) = tmp_path.iterdir()
    content = log.read_bytes()
    log.write_bytes({"damaged": content.replace(b"arm", b"leg"), "empty": b""}.get(fault, content))
    record(reopened(tmp_path), 9, classifier_view())
    assert log.name in caplog.text
    assert [point.time for point in reopened(tmp_path).points("arm")] == [9]


def test_a_folder_that_cannot_be_written_is_said_once_and_caught_up_with(tmp_path, caplog):
    (folder := tmp_path / "history").touch()
    history = History(folder)
    for now in range(3):
        record(history, now, classifier_view(samples=now))
    assert [each.levelno for each in caplog.records] == [logging.WARNING]
    folder.unlink()
    record(history, 3, classifier_view(samples=3))
    assert len(reopened(folder).points("arm")) == 4


def test_merged_periods_keep_their_past_and_tasks_stay_apart():
    history = History()
    then = [period(0, 10, 1.0, probes=30), period(10, 20, 0.5, probes=10), period(20, 25, None)]
    now = [period(0, 20, 0.25), period(20, 30, 0.5), period(30, 40, 0.75, task="yard")]
    record(history, 0, classifier_view(periods=then))
    record(history, 1, classifier_view(periods=now))
    assert period_scores(history.points("arm"), now) == [[0.875, None, None], [0.25, 0.5, 0.75]]
