"""A source whose clock steps back, and readings that only come late."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcl.schema.options import Options
from streamcl.sensing import backlog
from streamcl.sensing.backlog import Reading
from streamcl.sensing.sources import Sources


def kept(*batches, **options):
    """Sources that were given these times, and read back from their state after each batch."""
    options, number = Options.parse(options), 0
    sources = Sources(options, print)
    for times in batches:
        readings = [
            Reading(float(t), n, 0, bytes(64), b"", b"") for n, t in enumerate(times, number)
        ]
        number += len(readings)
        sources.keep(sources.use("arm", 1, 0), readings, ages=True)
        state, sources = sources.state(), Sources(options, print)
        sources.restore(state, 1)
    return sources


def labelled(sources, start, end):
    """The numbers of the readings that a span takes, when it takes them a few at a time."""
    numbers = []
    while span := sources.find("arm").backlog.span(start, end):
        numbers += [reading.number for reading in span][:70]
        sources.release(span, 70)
    return numbers


def test_a_full_backlog_loses_what_came_first_and_not_what_has_the_earliest_time():
    sources = kept(range(5000, 7000), range(600), observed_max=2000)
    assert labelled(sources, 0, 599) == [*range(2000, 2600)]
    assert labelled(sources, 6900, 6999) == [*range(1900, 2000)]


@pytest.mark.parametrize("again", [range(3), np.arange(20) + 0.5, range(1, 300)])
def test_a_span_leaves_the_last_boots_readings_of_the_same_times(again):
    sources = kept(range(100), again)
    assert labelled(sources, -1, 1000) == [*range(100, 100 + len(again))]
    assert labelled(sources, -1, 1000) == []


def test_a_label_for_times_that_only_the_last_boot_had_finds_them():
    assert labelled(kept(range(100), range(20)), 50, 59) == [*range(50, 60)]


@pytest.mark.parametrize(
    "times",
    [
        [*range(100), *range(80, 200)],
        [*range(100, 200), *range(100)],
        [*range(20), *range(30, 100), *range(20, 30)],
        [*range(20), *range(40, 60), *range(80, 100), *range(20, 40), *range(60, 80), 100],
        [*range(50), 0, *range(50, 100)],
        [0, 1, 2, 5, 6, 3, 4, 7, 8, 9, 1.5],
        np.random.default_rng(0).permutation(200),
    ],
    ids=[
        "a corrected clock",
        "an earlier log",
        "a late batch",
        "two late batches",
        "a stray time",
        "late readings",
        "no order",
    ],
)
def test_a_span_takes_all_where_no_boot_repeats_another(times):
    assert sorted(labelled(kept(times), 0, 200)) == [*range(len(times))]


def test_earlier_runs_age_by_the_later_runs_clocks_and_are_limited(monkeypatch):
    assert kept(range(30), range(30), range(30), observed_age_s=60).expired == 0
    assert kept(range(30), range(30), range(40), observed_age_s=60).expired == 30
    monkeypatch.setattr(backlog, "RUNS_MAX", 3)
    assert kept(*[range(10)] * 5).observed == 30


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 30)), min_size=1, max_size=6))
def test_batches_and_restarts_change_nothing(stretches):
    batches = [range(first, first + count) for first, count in stretches]
    options = {"observed_max": 50, "observed_age_s": 40}
    whole, single = kept(*batches, **options), kept(*([t] for b in batches for t in b), **options)
    assert whole.state()["each"].tobytes() == single.state()["each"].tobytes()
    assert (
        whole.observed + whole.expired == single.observed + single.expired == sum(map(len, batches))
    )


def test_new_readings_leave_most_segments_as_they_were():
    before, after = (
        {bytes(each) for each in kept(range(count), observed_max=10_000).state()["segments"]}
        for count in (20_000, 20_600)
    )
    assert sum(map(len, after)) > 0.9 * 10_000 * 80  # Nearly all the readings are in them.
    assert len(after - before) <= 3
