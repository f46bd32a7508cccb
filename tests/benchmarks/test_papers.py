"""The papers' benchmarks read each published form, and score as the BLLL paper does."""

import gzip
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from benchmarks.papers import inside, runs, training
from benchmarks.papers.__main__ import cut, main
from benchmarks.papers.data import Folder, Images, Task
from benchmarks.papers.methods import METHODS, PLAIN
from benchmarks.papers.protocols import Size
from benchmarks.papers.training import Plan, Plateau, Result
from streamcl import Classifier

COLOUR = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
GREY = COLOUR[:, :28, :28, 0]
LABELS = np.arange(20, dtype=np.uint8) % 10


def write_mnist(home):
    for part in ("train", "t10k"):
        for kind, header, values in (("images-idx3", 16, GREY), ("labels-idx1", 8, LABELS)):
            content = gzip.compress(bytes(header) + values.tobytes())
            (home / f"{part}-{kind}-ubyte.gz").write_bytes(content)


def write_cifar(home):
    labels = [LABELS // 5, LABELS] if home.name == "cifar100" else [LABELS]
    for name in ("data_batch_1.bin", "test_batch.bin"):
        np.column_stack([*labels, COLOUR.transpose(0, 3, 1, 2).reshape(20, -1)]).tofile(home / name)


def write_svhn(home):
    arrays = {"X": COLOUR.transpose(1, 2, 3, 0), "y": np.where(LABELS, LABELS, 10)[:, None]}
    for part in ("train", "test"):
        savemat(home / f"{part}_32x32.mat", arrays)


@pytest.mark.parametrize(
    ("name", "write", "images"),
    [
        ("mnist", write_mnist, GREY),
        ("cifar10", write_cifar, COLOUR),
        ("cifar100", write_cifar, COLOUR),
        ("svhn", write_svhn, COLOUR),
    ],
)
def test_a_set_is_read_as_it_is_published(name, write, images, tmp_path):
    (tmp_path / name).mkdir()
    write(tmp_path / name)
    folder = Folder(tmp_path)
    np.testing.assert_equal(folder.read(name)[1:3], [(images, LABELS)] * 2)
    assert folder.shortfalls == {f"part of {name}"}


@pytest.mark.parametrize("name", ["gtsrb", "hasy"])
def test_a_set_of_image_files_is_read_and_split(name, tmp_path):
    rows = ["path,symbol_id"]
    for number, image in enumerate(COLOUR[..., 0]):
        path = f"{number // 10}/{number:02}.png"
        (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / name / path)
        rows.append(f"{path},{31 + number // 10}")
    notes = "hasy-data-labels.csv" if name == "hasy" else "0/notes.csv"
    (tmp_path / name / notes).write_text("\n".join(rows))
    _, train, test, _ = Folder(tmp_path).read(name)
    assert (train.y.tolist(), test.y.tolist()) == ([0] * 9 + [1] * 9, [0, 1])
    np.testing.assert_equal(test.x.reshape(2, 32, 32, -1)[..., 0], COLOUR[::10, ..., 0])


def test_acc_bwt_and_the_cost_of_pruning():
    result = Result([[90], [85, 80], [84, 82, 71]], unpruned=[93, 80, 74])
    assert (result.acc, result.bwt, result.pruning_cost) == (79, -2, 2)


def test_a_plateau_is_five_epochs_without_a_new_best():
    plateau, losses = Plateau(), [3, 2, 2, 2, 2, 2, 1] + [1.5] * 10
    assert [epoch for epoch, loss in enumerate(losses) if plateau.is_reached(loss)] == [11, 16]


def test_validation_rows_are_neither_taught_nor_taken_from_the_test_rows():
    task = Task("all", Images(GREY, np.arange(20)), Images(GREY, np.arange(20, 40)))
    tested, tuned = (
        cut(task, Size(1, {}, plateaus=True), validate, np.random.default_rng(0))
        for validate in (False, True)
    )
    assert sorted([*tested.train.y, *tested.validation.y]) == list(range(20))
    assert (len(tested.validation.y), sorted(tested.test.y)) == (3, list(range(20, 40)))
    assert tuned.test.y.tolist() == tested.validation.y.tolist()


def small_tasks():
    parts = (Images(COLOUR[:, :2, :2, channel], LABELS % 2) for channel in range(3))
    return [Task(f"task {n}", x, x, Images(x.x, 1 - x.y)) for n, x in enumerate(parts)]


def small_settings(method):
    return PLAIN | METHODS[method] | {"hidden": [4], "batch_size": 8, "seed": 0}


def test_passes_taken_one_by_one_are_the_librarys_epochs():
    images = small_tasks()[0].train
    whole, stepwise = (Classifier(**small_settings("blll-reg")) for _ in range(2))
    whole.learn_many(images.rows, images.y, epochs=3)
    stepwise.learn_many(images.rows, images.y)
    for take_pass in [inside.another_pass(stepwise, images)] * 2:
        take_pass()
    np.testing.assert_equal(*(m.predict_proba_many(images.rows) for m in (whole, stepwise)))


@pytest.mark.parametrize("method", ["blll-reg", "vcl-film", "blll-jt"])
def test_a_run_that_is_stopped_resumes_to_the_same_bytes(method, tmp_path, monkeypatch):
    plan, save = Plan("small", method, small_settings(method), 8), runs.save_state
    saved = []

    def save_and_stop(*arguments):
        save(*arguments)
        saved.append(arguments[-1]["result"]["stages"])
        raise KeyboardInterrupt

    unbroken = runs.run(plan, small_tasks(), tmp_path / "unbroken")
    monkeypatch.setattr(runs, "save_state", save_and_stop)
    for _ in range(unbroken.stages):
        with pytest.raises(KeyboardInterrupt):
            runs.run(plan, small_tasks(), tmp_path / "stopped")
    assert saved == list(range(1, unbroken.stages + 1))
    assert runs.run(plan, small_tasks(), tmp_path / "stopped").matrix == unbroken.matrix
    assert len({path.read_bytes() for path in tmp_path.glob("*/*")}) == 1


def test_a_plateau_cuts_the_rate_until_the_task_ends(monkeypatch):
    plan = Plan("small", "blll-reg", small_settings("blll-reg"), 8)
    model, result, rates = Classifier(**plan.settings), Result(), []
    monkeypatch.setattr(
        training, "_log_loss", lambda *_: rates.append(inside.options_of(model).rate) or 1.0
    )
    list(training.in_turn(model, small_tasks()[:2], plan, result))
    assert (rates, result.cuts) == (pytest.approx(([0.01] * 6 + [0.003]) * 2), 2)


def test_every_method_runs_and_a_small_run_says_that_it_is_reduced(tmp_path, monkeypatch, capsys):
    np.savez(tmp_path / "mnist.npz", x_train=GREY, y_train=LABELS, x_test=GREY, y_test=LABELS)
    words = ["split-mnist", str(tmp_path), "--epochs", "1", "--set", "hidden=[4]"]
    monkeypatch.setattr(sys, "argv", ["papers", *words, "--methods", *METHODS])
    main()
    said = capsys.readouterr().out
    assert "split-mnist, REDUCED" in said
    assert [method for method in METHODS if f"| {method} |" not in said] == []
