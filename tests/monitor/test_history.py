from itertools import pairwise

import pytest

from streamcl.monitor.history import POINTS_MAX, TIER_STEPS_S, History, period_scores
from tests.support.monitor import classifier_view, period


def test_months_of_history_are_bounded_ordered_and_fine_at_the_end():
    history = History()
    times = [*range(0, 100 * 86_400, 3600), *range(100 * 86_400, 100 * 86_400 + 500)]
    for now in times:
        history.record([classifier_view(samples=now)], now)
    kept = [point.time for point in history.points("arm")]
    assert len(kept) <= POINTS_MAX * len(TIER_STEPS_S)
    assert all(earlier < later for earlier, later in pairwise(kept))
    assert kept[-POINTS_MAX:] == times[-POINTS_MAX:]
    assert kept[-1] - kept[0] > 55 * 86_400


def test_an_idle_spell_adds_one_flat_point_when_it_ends():
    history = History()
    for now in range(1000):
        history.record([classifier_view(samples=5)], now)
    assert len(history.points("arm")) == 1
    history.record([classifier_view(samples=6)], 1000)
    assert [(p.time, p.samples) for p in history.points("arm")] == [(0, 5), (999, 5), (1000, 6)]


def test_a_rollback_shows_though_no_total_moved():
    history = History()
    history.record([classifier_view(retained_accuracy=0.2)], 0)
    history.record([classifier_view(retained_accuracy=0.9)], 1)
    assert [point.retained for point in history.points("arm")] == [0.2, 0.9]


@pytest.mark.parametrize(("samples", "now"), [(3, 11), (9, 2)], ids=["made anew", "clock set back"])
def test_history_starts_again_when_it_cannot_continue(samples, now):
    history = History()
    history.record([classifier_view(samples=5)], 10)
    history.record([classifier_view(samples=samples)], now)
    assert [point.time for point in history.points("arm")] == [now]


def test_a_dropped_model_is_forgotten():
    history = History()
    history.record([classifier_view()], 0)
    history.record([], 1)
    assert history.points("arm") == []


def test_merged_periods_keep_their_past_and_tasks_stay_apart():
    history = History()
    then = [period(0, 10, 1.0, probes=30), period(10, 20, 0.5, probes=10), period(20, 25, None)]
    now = [period(0, 20, 0.25), period(20, 30, 0.5), period(30, 40, 0.75, task="yard")]
    history.record([classifier_view(periods=then)], 0)
    history.record([classifier_view(periods=now)], 1)
    assert period_scores(history.points("arm"), now) == [[0.875, None, None], [0.25, 0.5, 0.75]]
