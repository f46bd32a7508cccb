import subprocess

from streamcl import Classifier
from tests.support.commands import readings, run, table_text
from tests.support.service import STREAMCL, eventually

LONG = "x" * 100_000  # A class label that the reader passes on and the model refuses.


def feed(service, text, *arguments, status=0):
    return run("feed", "-", "--connect", service.endpoint, *arguments, stdin=text, status=status)


def test_it_teaches_what_the_library_would_learn(service):
    amounts = ["--ignore", "knee", "--ignore", "hip"]
    done = feed(service, table_text(2000), "--target", "fault", "--model", "arm", *amounts)
    assert done.stdout == "Taught 2,000 samples to 'arm', which now has 2,000.\n"
    model = Classifier()
    for x, y in zip(*readings(2000), strict=True):
        model.learn_one(x, y)
    x = {"a": 0.1, "b": 0.0}
    with service.client("arm") as client:
        assert client.predict(x).probabilities == model.predict_proba_one(x)


def test_an_existing_model_decides_the_kind(service):
    feed(service, "x,y\n1,0.5\n", "--target", "y")
    assert "as a regressor" in feed(service, "x,y\n1,0\n2,1\n", "--target", "y").stderr
    refused = feed(service, "x,y\n1,0\n", "--target", "y", "--kind", "classifier", status=1)
    assert "is a regressor" in refused.stderr
    assert service.ask({"op": "status"})["samples"] == 3


def test_a_row_that_the_service_refuses_is_named_and_the_rest_are_learned_once(service):
    done = feed(service, "x,y\n" + "1,a\n" * 40 + f"2,{LONG}\n" + "3,b\n" * 40, "--target", "y")
    assert "Skipped line 42: " in done.stderr
    assert service.ask({"op": "status"})["samples"] == 80


def test_it_stops_when_nothing_fits(service):
    done = feed(service, "x,y\n1,a\n" + f"2,{LONG[:2000]}\n" * 150, "--target", "y", status=1)
    assert "Stopped after 1 sample, at line 2." in done.stderr
    assert "100 rows in a row were refused" in done.stderr


def test_a_live_pipe_is_taught_while_it_stays_open(service):
    command = [*STREAMCL, "feed", "-", "--target", "y", "--connect", service.endpoint]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        for samples, text in enumerate([b"x,y\n1,a\n", b"2,b\n"], start=1):
            process.stdin.write(text)
            eventually(lambda n=samples: service.ask({"op": "status"})["samples"] == n)
    assert process.returncode == 0
