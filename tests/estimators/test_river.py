import pandas as pd
import pytest
from river import checks, compose, datasets, ensemble, evaluate, linear_model, metrics
from river.preprocessing import StandardScaler

from benchmarks.harness.streams import states
from streamcl import Classifier, Regressor
from tests.support.estimators import digest, fitted


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_rivers_checks_pass_with_nothing_skipped(kind):
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


def test_a_clone_has_the_options_and_no_learning():
    options = {"hidden": (8,), "seed": 3}
    model = fitted(*states(50), **options)
    assert digest(model.clone()) == digest(Classifier(**options))
    assert digest(model.clone({"memory": 7})) == digest(Classifier(memory=7, **options))


@pytest.mark.parametrize(
    "build",
    [
        Classifier,
        lambda: (compose.Discard("https") | StandardScaler() | Classifier()).clone(),
        lambda: ensemble.BaggingClassifier(Classifier(), n_models=2, seed=0).clone(),
    ],
    ids=["alone", "pipeline", "ensemble"],
)
def test_progressive_validation_of_a_classifier(build):
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), build(), metrics.ROCAUC()).get() > 0.9
    )


def test_the_regressor_beats_a_linear_model_with_late_labels():
    ours, linear = (
        evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE(), delay=5)
        for model in (Regressor(), StandardScaler() | linear_model.LinearRegression())
    )
    assert ours.get() < linear.get()


def test_a_pipeline_takes_mini_batches():
    xs, ys = states(1000)
    frame, pipeline = pd.DataFrame(xs, columns=[*"abcdefgh"]), StandardScaler() | Classifier()
    pipeline.learn_many(frame[:800], pd.Series(ys[:800]))
    assert (pipeline.predict_many(frame[800:]) == ys[800:]).mean() > 0.85
    assert sorted(pipeline.predict_proba_many(frame[800:]).columns) == [0, 1, 2, 3]
