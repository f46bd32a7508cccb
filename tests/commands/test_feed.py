import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from benchmarks.harness.service import STREAMCL, eventually
from benchmarks.harness.streams import csv_text
from streamcl import Classifier
from streamcl.client.connection import Connection
from tests.support.commands import (
    assert_same_model,
    call,
    evaluated,
    readings,
    run,
    vibration,
    written,
)

LONG = "x" * 2000  # A class label that the reader passes on and the model refuses.


@pytest.fixture
def feed(remote, tmp_path):
    def feed(text, *arguments, status=0):
        path = written(tmp_path / "fed.csv", text)
        return call("feed", path, "--target", "y", *remote, *arguments, status=status)

    return feed


@pytest.fixture
def assert_as_evaluated(client, tmp_path):
    def check(*arguments):
        evaluated(tmp_path / "fed.csv", "--target", "y", "--save", tmp_path / "e.npz", *arguments)
        client.export_model(tmp_path / "fed.npz")
        assert_same_model(tmp_path / "fed.npz", tmp_path / "e.npz")

    return check


@contextmanager
def feeding(*arguments):
    command = [*STREAMCL, "feed", "--target", "y", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("window", [None, 32])
def test_the_socket_the_file_and_the_library_give_one_model(
    feed, assert_as_evaluated, tmp_path, window
):
    xs, ys = vibration(1700)
    imus = ["left"] * 1100 + ["left", "right"] * 300
    options = ["--source-column", "imu", *(["--window", window, "--hop", 8] if window else [])]
    done = feed(csv_text(xs, ys, imu=imus), *options)
    assert done.stdout.startswith("Taught 1,700 readings" if window else "Taught 1,700 samples")
    assert_as_evaluated(*options)
    model = Classifier(window=window, hop=window and 8)
    for x, y, imu in zip(xs, ys, imus, strict=True):
        model.learn_one(x, y, source=imu)
    model.save(tmp_path / "library.npz")
    assert_same_model(tmp_path / "fed.npz", tmp_path / "library.npz")


@pytest.mark.parametrize(
    ("options", "requests"),
    [
        (["--delay", 30], 400),
        (["--delay", 30, "--window", 16], 100),
        (["--window", 16], 27),
        (["--window", 16], 100),
    ],
)
def test_wherever_it_is_cut_off_it_resumes_to_the_same_model(
    feed, assert_as_evaluated, monkeypatch, options, requests
):
    xs, ys = vibration(1500)
    ys[600:1150] = [None] * 550
    ys[20] = ys[1300] = LONG
    text = csv_text(xs, ys, room=["hall"] * 1200 + ["yard"] * 300)
    options = [*options, "--task-column", "room"]
    send, left = Connection.send, iter(range(requests))

    def send_some(connection, frame):
        if next(left, None) is None:
            raise KeyboardInterrupt
        send(connection, frame)

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "send", send_some)
        feed(text, *options, status=130)
    feed(text, *options)
    assert_as_evaluated(*options)


def test_it_resumes_after_it_or_the_service_is_killed(service, tmp_path):
    path = written(tmp_path / "long.csv", csv_text(*readings(60_000)))

    def samples():
        return service.ask({"op": "status"})["samples"]

    with feeding(path, "--connect", service.endpoint):
        eventually(samples)
    before = samples()
    assert before < 60_000
    with feeding(path, "--connect", service.endpoint, "--timeout", 100) as process:
        eventually(lambda: samples() > before + 1000)
        service.kill()
        service.start()
        assert process.wait() == 0
    assert samples() == 60_000


def test_a_file_is_taught_once_however_it_grows(feed, client):
    xs, ys = readings(1500)
    for count in (3, 70, 700, 700, 1500):
        done = feed(csv_text(xs[:count], ys[:count]))
        assert client.status().samples == count
    assert "It had 700 of the rows before" in done.stderr
    for arguments, samples in ((["--again"], 3000), ([], 3000)):
        feed(csv_text(xs, ys), *arguments)
        assert client.status().samples == samples
    feed(csv_text(xs[:1] + xs[:98], ys[:99]))
    assert client.status().samples == 3099
    client.drop()
    feed(csv_text(xs, ys))
    assert client.status().samples == 1500


def test_logs_that_begin_alike_are_each_taught_once(feed, client):
    idle = "x,y\n" + "0,idle\n" * 1100
    first, second, third = (idle + f"{n}.5,run\n" * count for n, count in enumerate((50, 70, 20)))
    for text, samples in ((first, 1150), (second, 2320), (third, 3440), (first, 3440)):
        done = feed(text)
        assert client.status().samples == samples
    assert "It had 1,150 of the rows before" in done.stderr
    feed(second + "9,run\n")
    assert client.status().samples == 3441


def test_a_last_line_that_was_half_written_is_the_same_line(feed, client):
    text = csv_text(*readings(99)) + "0.5,0.5,1"
    feed(text)
    feed(f"{text}.0\n1,1,1\n")
    assert client.status().samples == 101


def test_late_labels_are_all_taught_though_the_file_grows(feed, client):
    xs, ys = readings(140)
    for count, taught in ((70, 70), (70, 0), (140, 70)):
        assert f"Taught {taught} " in feed(csv_text(xs[:count], ys[:count]), "--delay", 3).stdout
        assert client.status().samples == count


def test_strict_may_stop_inside_a_refused_batch(feed, client):
    text = "x,y\n" + "1,a\n" * 40 + f"2,{LONG}\n" + "".join(f"{n}.5,b\n" for n in range(1040))
    feed(text, "--strict", status=1)
    assert "differs" not in feed(text).stderr
    assert client.status().samples == 1080


def test_an_existing_model_decides_the_kind_and_the_window(feed, client):
    feed("x,y\n1,0.5\n")
    assert "as a regressor" in feed("x,y\n1,0\n2,1\n").stderr
    assert "is a regressor" in feed("x,y\n1,0\n", "--kind", "classifier", status=1).stderr
    assert "has no window" in feed("x,y\n1,0\n", "--window", "4", status=1).stderr
    client.freeze()
    said = feed("x,y\n1,0\n", status=1).stderr
    assert "none discarded; run `streamcl freeze --off --model" in said
    assert client.status().samples == 3


def test_a_column_may_name_the_model(feed, shared_service):
    feed(csv_text(*readings(1800), robot=["r1", "r2", "r2"] * 600), "--model-column", "robot")
    samples = [shared_service.ask({"op": "status", "model": m})["samples"] for m in ("r1", "r2")]
    assert samples == [600, 1200]


def test_spans_label_what_is_fed(feed, assert_as_evaluated, tmp_path):
    xs, _ = vibration(600)
    spans = written(tmp_path / "spans", "start,end,y\n0,199,slow\n200,399,fast\n")
    feed(csv_text(xs, [None] * 600, time=range(600)), "--labels", spans, "--window", 16)
    assert_as_evaluated("--labels", spans, "--window", 16)


@pytest.mark.parametrize("count", [50, 400])
def test_later_rows_give_a_fed_forecaster_its_future(feed, assert_as_evaluated, count):
    xs, _ = readings(count)
    text = csv_text(xs, [9 * x["a"] for x in xs], time=range(count))
    flags = ["--ahead", "1,3", "--future", "a"]
    feed(text, *flags)
    assert_as_evaluated(*flags)
    assert "other flags (--future);" in feed(text, *flags[:2], status=1).stderr
    assert "cannot go with --follow" in feed(text, *flags, "--follow", status=1).stderr


def test_a_row_that_the_service_refuses_is_named_and_the_rest_are_learned_once(feed, client):
    done = feed("x,y\n" + "1,a\n" * 40 + f"2,{LONG}\n" + "3,b\n" * 1040)
    assert "Skipped line 42: " in done.stderr
    assert client.status().samples == 1080


def test_it_stops_when_nothing_fits(feed):
    done = feed("x,y\n1,a\n" + f"2,{LONG}\n" * 150, status=1)
    assert "Stopped after 1 row, at line 2." in done.stderr
    assert "100 rows in a row were refused" in done.stderr


def test_strict_stops_at_the_bad_row_and_resumes_once_it_is_mended(feed, client):
    text = csv_text(*readings(10_600))
    assert "line 10602" in feed(f"{text}oops,1,1\n2,1,1\n", "--strict", status=1).stderr
    assert client.status().samples == 10_600
    feed(f"{text}0,1,1\n2,1,1\n", "--strict")
    assert client.status().samples == 10_602


def test_a_replay_waits_as_long_as_the_recording_did(feed, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    feed("time,x,y\n10:00:00,1,a\n10:01:00,1,a\n10:03:00,1,a\n", "--speed", "0.01")
    assert waits == pytest.approx([6000, 18_000], abs=100)  # Both are from the start.


def test_a_live_pipe_is_taught_while_it_stays_open(remote, client):
    with feeding("-", *remote) as process:
        for samples, text in enumerate([b"x,y\n1,a\n", b"2,b\n"], start=1):
            process.stdin.write(text)
            eventually(lambda n=samples: client.status().samples == n)
        process.stdin.close()
        assert process.wait() == 0
    run("feed", "-", "--target", "y", *remote, stdin="x,y\n1,a\n")
    assert client.status().samples == 3


def test_it_follows_a_log_that_grows_and_rotates(remote, client, tmp_path):
    log = written(tmp_path / "log.csv", "x,y\n0.5,a\n")

    def add(text, samples, mode="a"):
        with log.open(mode) as file:
            file.write(text)
        eventually(lambda: client.status().samples == samples)

    with feeding(log, "--follow", *remote) as process:
        add("1.5,b\n2.5,whole", 2)
        add("some\n", 3)
        log.rename(tmp_path / "log.1")
        add("x,y\n3.5,a\n", 4)
        add("4.5,b\n5.5,a\n", 6, mode="w")
        process.send_signal(signal.SIGINT)
        assert b"Stopped after 6 rows" in process.stderr.read()
    assert {each.label for each in client.status().classes} == {"a", "b", "wholesome"}
    (tmp_path / "log.1").replace(log)
    with feeding(log, "--follow", *remote):
        add("6.5,b\n", 7)


def test_what_a_rollback_undid_is_taught_again_and_counted(feed, client):
    xs, ys = readings(1000)
    feed(csv_text(xs[:300], ys[:300]))
    snapshot = client.boundary("later")
    feed(csv_text(xs, ys))
    undo = client.rollback(snapshot)
    done = feed(csv_text(xs, ys))
    assert ("Taught 700 " in done.stdout, "It had 300 of" in done.stderr) == (True, True)
    assert client.status().samples == 1000
    client.rollback(undo)
    assert "It had 1,000 of" in feed(csv_text(xs, ys)).stderr


def test_rows_that_a_follower_went_past_are_reported_later(feed, remote, client, tmp_path):
    def add(count):
        with log.open("a") as file:
            file.write("1.5,b\n" * count)

    log = written(tmp_path / "fed.csv", "x,y\n" + "0.5,a\n" * 300)
    with feeding(log, "--follow", *remote) as process:
        eventually(lambda: client.status().samples == 300)
        snapshot = client.boundary("later")
        add(110)
        eventually(lambda: client.status().samples == 410)
        client.freeze(discard=True)
        add(50)
        assert any(b"discarded 50 rows" in line for line in process.stderr)
        client.rollback(snapshot)
        client.freeze(False)
        add(10)
        eventually(lambda: client.status().samples == 310)
    said = feed(log.read_text()).stderr
    assert ("It had 310 of" in said, "It lacks 160 rows" in said) == (True, True)


def test_a_file_is_not_taught_twice_for_other_flags_unless_asked(feed, remote, client, tmp_path):
    text = csv_text(*readings(100))
    feed(text)
    said = feed(text, "--missing", -999, "--delay", 2, status=1).stderr
    assert "other flags (--missing, --delay);" in said
    said = call("feed", tmp_path / "fed.csv", "--target", "Y", *remote, status=1).stderr
    assert "other flags (--target);" in said
    assert client.status().samples == 100
    for arguments, samples in ((["--again"], 200), ([], 200)):
        feed(text, "--missing", -999, *arguments)
        assert client.status().samples == samples
    client.drop()
    assert "Taught 100 " in feed(text, "--missing", -1).stdout


def test_refused_rows_do_not_count_as_had(feed):
    text = "x,y\n" + "1,a\n" * 40 + f"2,{LONG}\n" * 2
    feed(text)
    done = feed(text)
    assert ("It had 40 of" in done.stderr, "Skipped line" in done.stderr) == (True, False)


@pytest.mark.parametrize("is_remade", [False, True])
def test_a_follower_teaches_no_other_model_than_it_began_with(remote, client, tmp_path, is_remade):
    text = csv_text(*vibration(400))
    log = written(tmp_path / "log.csv", text)
    with feeding(log, "--follow", "--window", 16, *remote) as process:
        eventually(lambda: client.status().readings == 400)
        client.drop()
        if is_remade:
            client.create("classifier")
        with log.open("a") as file:
            file.write(text.partition("\n")[2])
        assert (b"has no window" if is_remade else b"was dropped") in process.stderr.read()
        assert (process.wait(), client.status().samples) == (1, 0)


def test_a_frozen_model_holds_up_no_other_and_gets_its_rows_from_a_later_run(feed, shared_service):
    def samples():
        return [shared_service.ask({"op": "status", "model": m})["samples"] for m in ("f1", "f2")]

    text = csv_text(*readings(1800), robot=["f1", "f2"] * 900)
    shared_service.ask({"op": "create", "model": "f1", "kind": "classifier"})
    shared_service.ask({"op": "freeze", "model": "f1"})
    assert "'f1' is frozen" in feed(text, "--model-column", "robot", status=1).stderr
    assert samples() == [0, 900]
    shared_service.ask({"op": "freeze", "model": "f1", "frozen": False})
    feed(text, "--model-column", "robot")
    assert samples() == [900, 900]


def test_a_follower_keeps_a_frozen_models_rows_across_rotations(shared_service, tmp_path):
    def has(*counts):
        models = (shared_service.ask({"op": "status", "model": m}) for m in ("g1", "g2"))
        return tuple(status["samples"] for status in models) == counts

    text = csv_text(*readings(1400), robot=["g1", "g2"] * 700)
    log = written(tmp_path / "log.csv", text)
    with feeding(log, "--follow", "--model-column", "robot", "--connect", shared_service.endpoint):
        eventually(lambda: has(700, 700))
        shared_service.ask({"op": "freeze", "model": "g1"})
        for rotations in (1, 2):
            written(tmp_path / "next.csv", text).replace(log)
            eventually(lambda n=rotations: has(700, 700 + 700 * n))
        shared_service.ask({"op": "freeze", "model": "g1", "frozen": False})
        eventually(lambda: has(2100, 2100))


def test_a_pipe_that_has_ended_waits_for_a_freeze_to_end(remote, client):
    client.create("classifier")
    client.freeze()
    with feeding("-", *remote) as process:
        process.stdin.write(csv_text(*readings(600)).encode())
        process.stdin.close()
        assert any(b"Keeping the rows" in line for line in process.stderr)
        client.freeze(False)
        assert (process.wait(), client.status().samples) == (0, 600)


def test_a_freeze_amid_a_file_stops_it_after_a_timeout_with_true_counts(feed, client, monkeypatch):
    send, batches = Connection.send, iter(range(2))

    def freeze_after_two(connection, frame):
        if b"cursor" in frame and next(batches, None) is None:
            monkeypatch.undo()
            client.freeze()
        send(connection, frame)

    monkeypatch.setattr(Connection, "send", freeze_after_two)
    text = csv_text(*readings(20_000))
    said = feed(text, "--timeout", 1, status=1).stderr
    assert 0 < (taught := client.status().samples) < 20_000
    assert f"Stopped after {taught:,} rows" in said
    client.freeze(False)
    assert f"Taught {20_000 - taught:,} samples" in feed(text).stdout
    assert client.status().samples == 20_000


def test_a_follower_keeps_the_readings_of_a_frozen_forecaster(remote, client, tmp_path):
    rows = [f"{at % 5}.5,{at % 7}.5\n" for at in range(200)]
    log = written(tmp_path / "log.csv", "x,y\n" + "".join(rows[:100]))
    with feeding(log, "--follow", "--ahead", 2, *remote) as process:
        eventually(lambda: client.status().readings == 100)
        before = client.status().samples
        client.freeze()
        with log.open("a") as file:
            file.writelines(rows[100:])
        assert any(b"Keeping the rows" in line for line in process.stderr)
        client.freeze(False)
        eventually(lambda: client.status().samples == before + 100)
