"""Each release's saved models and pickles open whole, do their jobs, and go on learning."""

import pickle
from functools import cache

import pytest

import streamcl
from tests.release import jobs
from tests.release.recorded import FORMATS, recorded, unpack

RELEASED = {
    (version, name): found for version in FORMATS for name, found in recorded(version, "models")
}
SAVED = [*RELEASED, *((2, name) for name in jobs.OBSERVING)]
PICKLED = [
    (1, "vcl", streamcl.Classifier),
    (1, "regression", streamcl.Regressor),
    (2, "vcl", streamcl.Classifier),
    (2, "regression", streamcl.Regressor),
    (2, "detector", streamcl.Detector),
    (2, "forecaster", streamcl.Regressor),
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Gives the folder of a format's models."""
    return cache(lambda version: unpack(version, "models", tmp_path_factory.mktemp("release")))


def opened(folder, name):
    moved = {"encoder": str(folder / "encoder")} if name == "encoder" else {}
    return streamcl.load(folder / f"{name}.npz", **moved)


def assert_does_its_job(model, version, name):
    if name in jobs.OBSERVING:
        jobs.OBSERVING[name].check(model)
    else:
        jobs.assert_as_good(jobs.examine(model, name), RELEASED[version, name])


@pytest.mark.parametrize(("version", "name"), SAVED)
def test_a_saved_model_does_its_job(models, version, name):
    assert_does_its_job(opened(models(version), name), version, name)


@pytest.mark.parametrize(("version", "name"), SAVED)
def test_a_saved_model_does_its_job_once_saved_again(models, version, name, tmp_path):
    opened(models(version), name).save(tmp_path / "again.npz")
    assert_does_its_job(streamcl.load(tmp_path / "again.npz"), version, name)


@pytest.mark.parametrize(("version", "name", "estimator"), PICKLED)
def test_a_pickled_estimator_does_its_job(models, version, name, estimator):
    model = pickle.loads((models(version) / f"{name}.pickle").read_bytes())  # generate.py made it.
    assert type(model) is estimator
    assert_does_its_job(model, version, name)


@pytest.mark.parametrize(
    ("version", "name", "options"),
    [
        (1, "windows", {"window": 16, "hop": 4, "memory": 30, "observed_age_s": 1e12}),
        (1, "task_heads", {"task_heads": True, "rule": "bayes", "probe_share": 0.1}),
        (2, "label_budget", {"label_budget": 0.3, "normal": 100, "random_features": 24}),
        (2, "no_memory", {"memory": 0, "knots": 4}),
        (2, "windowed_detector", {"window": 8, "hop": 2, "normal": 200}),
        (2, "forecaster", {"ahead": 6}),
    ],
)
def test_a_saved_model_keeps_the_options_that_it_was_given(models, version, name, options):
    model = opened(models(version), name)
    assert {option: getattr(model, option) for option in options} == options
