"""Which samples become probes, that nothing learns from them, and how they are kept."""

import copy

import numpy as np
import pytest

from benchmarks.harness.streams import states, surface
from streamcl import Classifier, Regressor
from streamcl.measures import holdout, probes
from streamcl.measures.holdout import HoldoutSampler, ValidationSet
from streamcl.schema.options import Options
from tests.support.estimators import fitted, saved


def kept(model, kind="periods"):
    """The probes' inputs, in order."""
    return np.concatenate([each["xs"] for each in model.__getstate__()["model"]["probes"][kind]])


def test_the_sampler_picks_the_share_by_the_seed_alone():
    def picks(seed, numbers):
        sampler = HoldoutSampler(Options.parse({"seed": seed}))
        return {n for n in numbers if not sampler.until_next(n) and sampler.is_probe(n)}

    numbers = range(20_000)
    assert len(picks(0, numbers)) == pytest.approx(400, abs=60)
    assert picks(0, numbers) == picks(0, reversed(numbers)) != picks(1, numbers)


@pytest.mark.parametrize("stream", [states, surface])
def test_nothing_learns_from_a_probe(stream):
    xs, ys = stream(1500)
    model = fitted(xs, ys, probe_share=0.1)
    rows = np.isin(xs[:, 0], kept(model)[:, 0])
    assert model.report().probes == rows.sum() > 100
    assert model.report().samples == 1500
    if stream is states:
        rows |= np.isin(xs[:, 0], kept(model, "class_probes")[:, 0])
    never_shown, test = fitted(xs[~rows], ys[~rows], probe_share=0), stream(50, seed=1)[0]
    for x in test:
        ours, theirs = model.assess_one(x), never_shown.assess_one(x)
        ours.novelty = theirs.novelty  # Its sample of inputs is renewed by the count of samples.
        assert ours == theirs


def test_the_first_20_of_a_class_are_spared():
    xs, ys = states(600)
    ys[np.arange(300, 600, 15)] = 9
    model = fitted(xs, ys, probe_share=0.5)
    rows = np.isin(xs[:, 0], kept(model)[:, 0])
    assert rows.sum() > 200
    assert not any(rows[np.flatnonzero(ys == label)[:20]].any() for label in set(ys))


def test_a_rare_class_gets_its_probes_however_the_samples_are_batched():
    xs, ys = states(1800)
    ys[::30] = 9
    batched, single = fitted(xs, ys, probe_share=1e-9), Classifier(probe_share=1e-9)
    for x, y in zip(xs, ys, strict=True):
        single.learn_one(x, y)
    assert (kept(batched, "class_probes") == kept(single, "class_probes")).all()
    rare = np.isin(xs[ys == 9, 0], kept(batched, "class_probes")[:, 0])
    assert np.flatnonzero(rare).tolist() == list(range(21, 60, 4))
    assert [each.probes for each in batched.report().classes] == [10] * 5
    assert (batched.report().probes, batched.report().retained_accuracy) == (0, None)


@pytest.mark.parametrize("options", [{"probe_share": 0}, {"class_probes": 0}])
def test_class_probes_can_be_turned_off(options):
    assert fitted(*states(300), **options).__getstate__()["model"]["probes"]["class_probes"] == []


def test_stretches_are_bounded_and_cover_the_stream_evenly(monkeypatch):
    monkeypatch.setattr(probes, "PERIOD_PROBES_MAX", 40)
    xs, ys = states(6000)
    xs[:, 0] = np.arange(6000)
    model = fitted(xs, ys, probe_share=0.5, hidden=[4], memory=0)
    periods = [period for period in model.report().periods if period.closed]
    lengths = [period.end - period.start for period in periods]
    assert len(periods) == probes.STRETCHES_MAX
    assert [period.start for period in periods] == [0, *np.cumsum(lengths)[:-1]]
    assert max(period.probes for period in periods) <= 40
    assert lengths[-1] < 60 < 600 < lengths[0]
    oldest = kept(model)[: periods[0].probes, 0]
    assert (np.diff(oldest) > 0).all()
    assert np.histogram(oldest, 3, (0, lengths[0]))[0].min() >= 6


def test_closed_tasks_share_a_bounded_number_of_probes(monkeypatch):
    monkeypatch.setattr(probes, "TASK_PROBES_MAX", 60)
    model = Classifier(probe_share=0.5, hidden=[4], memory=0)
    for task in range(6):
        model.learn_many(*states(200, task))
        model.boundary(f"task {task}")
    assert [period.probes for period in model.report().periods] == [10] * 6


def test_probes_from_before_a_feature_or_a_target_came_are_still_scored():
    xs, ys = surface(600)
    model = Regressor(probe_share=0.2)
    model.learn_many(xs[:300, :4], [{"p": y} for y in ys[:300]])
    model.learn_many(xs[300:], [{"p": y, "q": -y} for y in ys[300:]])
    report = model.report()
    assert all(period.score < 1 for period in report.periods)
    assert all(target.retained_error < 1 for target in report.targets)


def test_the_validation_set_keeps_the_latest():
    held = ValidationSet()
    for number in range(holdout.VALIDATION_MAX + 7):
        held.add(np.array([float(number)]), np.zeros(1))
    assert held.state()["xs"][:, 0].tolist() == list(range(7, holdout.VALIDATION_MAX + 7))


@pytest.mark.parametrize("stream", [states, surface])
def test_a_review_is_spread_over_samples_and_neither_batching_nor_a_save_changes_it(stream):
    (xs, ys), options, waits = stream(2500), {"random_features": 32, "class_probes": 0}, 0
    rows = [{str(column): value for column, value in enumerate(x)} for x in xs]
    model = fitted(rows[:1], ys[:1], **options)
    for x, y in zip(rows[1:], ys[1:], strict=True):
        model.learn_one(x, y)
        if model._model._measured._probes.review:
            waits += 1
            model = copy.deepcopy(model) if waits % 300 == 5 else model
    assert waits > 100
    assert len(model._model._measured._probes.references) > 1
    assert saved(model) == saved(fitted(rows, ys, **options))
