from contextlib import ExitStack
from pathlib import Path

import pytest
import zmq

from streamcl.errors import BadOption
from streamcl.service.config import Config, Security
from streamcl.service.endpoints import bind, check_exposure


@pytest.mark.parametrize(
    "endpoint", ["tcp://*:1", "tcp://0.0.0.0:1", "tcp://[::]:1", "tcp://eth0:1"]
)
@pytest.mark.parametrize("setting", ["listen", "pull", "sub", "events", "sub_connect"])
def test_going_beyond_loopback_needs_keys_or_the_word_insecure(setting, endpoint):
    settings = {setting: (endpoint,) if setting == "sub_connect" else endpoint}
    with pytest.raises(BadOption, match="--insecure"):
        check_exposure(Config(**settings))
    assert check_exposure(Config(**settings, insecure=True)) == [endpoint]
    assert check_exposure(Config(**settings, security=Security(Path("k"), Path("c")))) == []


@pytest.mark.parametrize("endpoint", ["5555", "udp://a:1", "tcp://127.0.0.1", "tcp://a:99999"])
def test_a_malformed_endpoint_is_refused_with_an_example(endpoint):
    with pytest.raises(BadOption, match="HOST:PORT"):
        check_exposure(Config(listen=endpoint))


def test_an_ipc_path_is_neither_stolen_nor_written_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Such a path holds only 107 bytes.
    Path("notes").write_text("mine")
    with ExitStack() as stack:
        first, second = (stack.enter_context(zmq.Context.instance().socket(zmq.PULL)) for _ in "12")
        bind(first, "ipc://socket", stack)
        with pytest.raises(OSError, match="in use"):
            bind(second, "ipc://socket", stack)
        with pytest.raises(FileExistsError, match="not a socket"):
            bind(second, "ipc://notes", stack)
        taken = bind(first, "tcp://localhost:*", stack)
        with pytest.raises(OSError, match="choose another"):
            bind(second, taken, stack)
