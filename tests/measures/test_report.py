"""The Report's recent figures, periods, matrix and reasons."""

import msgspec
import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from benchmarks.harness.streams import regions, states, surface
from streamcl import Classifier, Regressor
from streamcl.model import Options, new_model
from tests.support.estimators import SGD, accuracy, fitted

RECENT = 1000
EITHER = {"backward_transfer", "forgetting", "collapse", "recent_loss"}
FIGURES = {
    Classifier: {"recent_accuracy", "baseline_accuracy", "retained_accuracy", "calibration_error"},
    Regressor: {"recent_error", "baseline_error", "retained_error", "interval_coverage"},
}


def served(model, xs, ys):
    """Test, then train."""
    answers = []
    for x, y in zip(xs, ys, strict=True):
        answers.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    return answers


def test_recent_figures_are_those_of_the_latest_answers():
    (xs, ys), model = states(1300, gap=1.5, dwell=2), Classifier()
    answers, truth = served(model, xs, ys)[-RECENT:], ys[-RECENT:]
    said, report = [max(answer, key=answer.get) for answer in answers], model.report()
    losses = [-np.log(answer[y]) for answer, y in zip(answers, truth, strict=True)]
    assert report.recent_accuracy == np.mean(said == truth)
    assert report.baseline_accuracy == np.mean(ys[-RECENT - 1 : -1] == truth)
    assert report.recent_loss == pytest.approx(np.mean(losses))
    precision, recall, _, _ = precision_recall_fscore_support(truth, said)
    assert {each.label: (each.count, each.recall, each.precision) for each in report.classes} == {
        label: (np.sum(ys == label), recall[label], precision[label]) for label in range(4)
    }


def test_a_class_that_is_never_found_shows_behind_a_high_accuracy():
    xs, _ = states(2000)
    report = fitted(xs, ["ok"] * 49 + (["faulty"] + ["ok"] * 49) * 39 + ["ok"]).report()
    assert report.recent_accuracy > 0.95
    assert [each.recall < 0.2 for each in report.classes] == [False, True]


def test_recent_errors_are_those_of_the_latest_answers():
    (xs, ys), model = surface(1200), new_model("regressor", Options.parse({}))
    answers = model.learn_checked(model.check(xs, ys), None, None)[-RECENT:]
    said, report = [*map(model.labels.shaped, answers)], model.report()
    assert report.recent_error == pytest.approx(abs(said - ys[-RECENT:]).mean())
    assert report.baseline_error == pytest.approx(abs(np.diff(ys))[-RECENT:].mean())
    assert report.relative_error == pytest.approx(report.recent_error / ys.std(), rel=0.1)
    (target,) = report.targets
    assert (target.count, target.recent_error) == (1200, report.recent_error)


def test_a_late_label_scores_the_answer_and_the_baseline_that_were_served():
    (xs, ys), model = regions(900, rho=0.98), new_model("classifier", Options.parse({}))
    model.learn_one(xs[0], ys[0])
    right, repeated = [], []
    for start in range(1, 900, 100):
        truth = ys[start : start + 100]
        answers, tickets = zip(*map(model.serve, xs[start : start + 100]), strict=True)
        right += list([answer.y for answer in answers] == truth)
        repeated += list(ys[start - 1] == truth)
        model.learn_served(tickets, truth)
    report = model.report()
    assert (report.recent_accuracy, report.baseline_accuracy) == (np.mean(right), np.mean(repeated))


@pytest.mark.parametrize(("kind", "stream"), [(Classifier, states), (Regressor, surface)])
def test_every_missing_figure_has_its_reason(kind, stream):
    model, missing = kind(), []
    for length in (0, 1, 30, 150, 1000):
        model.learn_many(*stream(length, seed=length))
        report = model.report()
        missing.append({name for name in FIGURES[kind] | EITHER if getattr(report, name) is None})
        assert set(report.reasons) == missing[-1]
        assert msgspec.json.decode(msgspec.json.encode(report), type=type(report)) == report
    assert (missing[0], missing[-1]) == (FIGURES[kind] | EITHER, set())
    assert "probe_share is 0" in kind(probe_share=0).report().reasons["forgetting"]


def test_tasks_give_the_papers_matrix_acc_and_bwt():
    model, real = Classifier(probe_share=0.2, **SGD), []
    conditions = {"hall": ((0, 1), 600), "yard": ((1, 2), 2400), "dock": ((2, 3), 600)}
    tests = [states(1000, seed=1, classes=classes) for classes, _ in conditions.values()]
    for task, (classes, length) in conditions.items():
        model.boundary(task)
        model.learn_many(*states(length, classes=classes))
        real.append([accuracy(model, *test) for test in tests])
    report = model.report()
    matrix, known = np.array(report.matrix, float), np.tri(3, dtype=bool)
    assert (report.tasks, report.task) == ([*conditions], "dock")
    assert np.isnan(matrix[~known]).all()
    assert matrix[known] == pytest.approx(np.array(real)[known], abs=0.1)
    assert report.retained_accuracy == pytest.approx(matrix[-1].mean())
    assert report.backward_transfer == pytest.approx((matrix[-1] - matrix.diagonal())[:-1].mean())
    hall, yard, *stretches = report.periods
    assert (hall.task, hall.start, hall.end, yard.end) == ("hall", 0, 600, 3000)
    assert (hall.reference, hall.score) == (matrix[0, 0], matrix[-1, 0])
    assert hall.drop == pytest.approx(hall.reference - hall.score)
    assert 0.5 < report.forgetting < hall.drop - hall.drop_error
    assert {stretch.task for stretch in stretches} == {"dock"}


def test_a_resumed_task_has_one_period_again_once_it_closes():
    model = Classifier(probe_share=0.2, memory=0)
    for seed, task in enumerate(["hall", "yard", "hall", "yard"]):
        model.boundary(task)
        model.learn_many(*states(300 * (seed < 3), seed))
    report = model.report()
    assert sorted((each.task, each.end - each.start) for each in report.periods) == [
        ("hall", 600),
        ("yard", 300),
    ]
    assert report.tasks == ["hall", "yard"]


def test_sigma_falls_with_learning_except_under_sgd():
    learned, plain = (fitted(*states(500), **options).report().sigma for options in ({}, SGD))
    assert all(0 < layer.p10 <= layer.p50 <= layer.p90 <= 1 for layer in learned)
    assert learned[-1].p50 < 0.9
    assert {layer.p10 for layer in plain} == {1}
