"""A loop with a deadline, against a service that is paused and then goes on."""

import os
import resource
import signal
from contextlib import contextmanager
from statistics import median
from time import monotonic

import pytest

from benchmarks.harness.service import Service, eventually
from streamcl.client import Unreachable
from streamcl.client.connection import WAIT_S

X = {"speed": 1.0}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("paused")) as service:
        yield service


@contextmanager
def paused(service):
    os.kill(service.process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, service.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        os.kill(service.process.pid, signal.SIGCONT)


def seconds_to_time_out(call, *arguments):
    began = monotonic()
    with pytest.raises(Unreachable):
        call(*arguments)
    return monotonic() - began


def answer_of(client):
    try:
        return client.predict(X).y
    except Unreachable:
        return None


@pytest.mark.parametrize("producer", [None, "arm"])
def test_teaching_never_blocks_and_all_that_was_taken_is_learned_once(service, producer):
    with service.client(f"by-{producer}", timeout_s=3600, window=8, producer=producer) as client:
        with paused(service):
            taken = sum(client.try_learn(X, "a") for _ in range(20))
            assert taken == (0 if producer else 8)  # A name's next number is not known yet.
            assert not client.try_label("some", "a")
        eventually(lambda: client.try_learn(X, "a"))
        assert client.status().samples == taken + 1


def test_a_pause_shows_in_an_idle_client_with_a_long_timeout(service):
    with service.client(timeout_s=3600) as client:
        eventually(lambda: client.ping() and client.is_connected)
        with paused(service):
            eventually(lambda: not client.is_connected)
        eventually(lambda: client.is_connected)


def test_a_deadline_ends_each_call_and_loses_nothing(service):
    with service.client("deadline", timeout_s=0.001, window=4) as client:
        with paused(service):
            for _ in range(4):
                client.learn(X, "a")
            for call in ((client.predict, X), (client.observe, X), (client.learn, X, "a")):
                assert 0.001 <= median(seconds_to_time_out(*call) for _ in range(99)) < WAIT_S / 2
            assert not client.is_connected
        eventually(lambda: answer_of(client) == "a")
        eventually(lambda: client.try_learn(X, "a"))
    assert service.ask({"op": "status", "model": "deadline"})["samples"] == 5


def test_a_deadline_works_in_a_process_with_many_files_open(service):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
    files = [os.dup(0) for _ in range(1024)]
    try:
        with service.client(timeout_s=0.001) as client, paused(service):
            assert seconds_to_time_out(client.predict, X) >= 0.001
    finally:
        for each in files:
            os.close(each)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
