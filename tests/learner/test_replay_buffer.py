"""Who stays in the replay buffer. Long streams are played to the thinning alone."""

import numpy as np
import pytest

from benchmarks.harness.streams import joined, states
from streamcl.learner import replay_buffer
from streamcl.learner.kernel.arrays import ReplayBuffer, Samples
from tests.support.estimators import SGD, accuracy, fitted

SIZE, LENGTH = 2000, 200_000


def blank(size):
    numbers = (np.zeros(size, np.int64) for _ in range(4))
    samples = Samples(np.zeros((size, 0)), np.zeros((size, 1)), *numbers, np.zeros(size))
    return ReplayBuffer(samples, np.arange(size), np.zeros(2, np.int64))


def play(kept, labels, born, counts):
    done = 0
    while done < len(labels):
        rows = kept.order[kept.span[1] :][: len(labels) - done]
        part = slice(done, done + len(rows))
        kept.samples.y[rows, 0], kept.samples.born[rows] = labels[part], born[part]
        kept.span[1] += len(rows)
        counts += np.bincount(labels[part], minlength=len(counts))
        done = part.stop
        if kept.span[1] == len(kept.order):
            replay_buffer.thin(kept, int(born[done - 1]) + 1, counts, seed=0)
    rows = replay_buffer.held(kept)
    return kept.samples.born[rows], kept.samples.y[rows, 0]


@pytest.fixture(scope="module")
def held():
    labels = np.zeros(LENGTH, np.int64)
    labels[500::2000] = 1
    return play(blank(SIZE), labels, np.arange(LENGTH), np.zeros(2, np.int64))


def test_it_stays_nearly_full_and_in_order(held):
    assert 0.95 * SIZE < len(held[0]) <= SIZE
    assert (np.diff(held[0]) > 0).all()


def test_every_stretch_of_history_keeps_a_share(held):
    assert np.bincount(held[0] * 20 // LENGTH).min() > 0.5 * SIZE / 20


def test_a_rare_class_gets_far_more_than_its_share(held):
    assert held[1].sum() > 50  # Of 100. A plain reservoir would keep 1.


def test_ten_minutes_after_a_month_at_100_hz_get_many_places():
    month, kept, counts = 260_000_000, blank(5000), np.array([260_000_000])
    play(kept, np.zeros(5000, np.int64), np.arange(5000) * (month // 5000), counts)
    born, _ = play(kept, np.zeros(160_000, np.int64), month + np.arange(160_000), counts)
    assert ((born >= month) & (born < month + 60_000)).sum() > 50


def test_closed_tasks_share_a_quarter_and_are_not_rehearsed():
    kept = blank(400)
    kept.samples.task[:], kept.samples.born[:] = np.arange(400) // 150, np.arange(400)
    kept.span[1] = 400
    for task in (0, 1):
        replay_buffer.close_task(kept, task, seed=0)
    assert np.bincount(kept.samples.task[replay_buffer.held(kept)]).tolist() == [50, 50, 100]
    assert set(kept.samples.task[replay_buffer.rehearsed(kept)]) == {2}
    assert sorted(kept.order) == list(range(400))


def test_a_small_memory_keeps_the_classes_that_sgd_loses():
    stream = joined(states(1000, classes=(0, 1)), states(5000, classes=(2, 3)))
    first = states(500, seed=1, classes=(0, 1))
    model = fitted(*stream, memory=300)
    assert model.report().remembered <= 300
    assert accuracy(fitted(*stream, **SGD), *first) < 0.05 < 0.7 < accuracy(model, *first)


def test_a_rehearsed_sample_within_the_tolerance_takes_no_step():
    """A class's error is below 1, so that tolerance spares every one."""
    stream, options = states(300), {"random_features": 0}
    spared, unrehearsed, rehearsed = (
        fitted(*stream, **options | changed).predict_proba_many(stream[0])
        for changed in ({"rehearsal_tolerance": 1}, {"rehearsals": 0}, {})
    )
    np.testing.assert_array_equal(spared, unrehearsed)
    assert abs(rehearsed - unrehearsed).max() > 0.05
