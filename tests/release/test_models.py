"""Saved models and pickles of format 1 answer, learn and roll back as the release's own did."""

import pickle

import pytest

import streamcl
from tests.release.recorded import FIXTURES, assert_same_results, recorded, unpack

NAMES = sorted(path.stem for path in (FIXTURES / "models").glob("*.json"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    unpack("models", folder)
    return folder / "models"


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_the_recorded_answers_and_goes_on_learning(models, name):
    assert_same_results(streamcl.load(models / f"{name}.npz"), recorded(f"models/{name}"))


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_is_the_same_once_saved_again(models, name, tmp_path):
    streamcl.load(models / f"{name}.npz").save(tmp_path / "again.npz")
    assert_same_results(streamcl.load(tmp_path / "again.npz"), recorded(f"models/{name}"))


@pytest.mark.parametrize(("name", "kind"), [("vcl", "Classifier"), ("regression", "Regressor")])
def test_a_pickled_estimator_gives_the_recorded_answers_and_goes_on_learning(models, name, kind):
    model = pickle.loads((models / f"{name}.pickle").read_bytes())  # generate.py made it.
    assert type(model) is getattr(streamcl, kind)
    assert_same_results(model, recorded(f"models/{name}"))


def test_a_saved_model_keeps_the_readings_that_wait_for_a_label(models):
    model = streamcl.load(models / "default.npz")
    assert model.label_span(0, 9, "fine", source="wrist") == 10
    assert model.report().observed == 12
