import subprocess

from benchmarks.harness.service import PATIENCE_S, STREAMCL
from streamcl.wire.keys import PUBLIC, read_key


def streamcl(*arguments):
    return subprocess.run(
        [*STREAMCL, *arguments], capture_output=True, text=True, timeout=PATIENCE_S
    )


def test_what_stops_a_start_is_one_clear_line(service, tmp_path):
    free = ["--listen", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"]

    def failure(*arguments):
        result = streamcl("serve", *free, *arguments)
        assert (result.returncode, result.stdout) == (1, "")
        assert "Traceback" not in result.stderr
        return result.stderr.splitlines()[-1]

    assert "in use by another streamcl" in failure("--state", service.state)
    http = service.http.removeprefix("http://")
    assert "--http" in failure("--state", tmp_path / "other", "--http", http)
    service.ask({"op": "learn", "x": [1], "y": "a"})
    service.kill()
    (journal,) = service.state.glob("models/*/journal-*")
    journal.write_bytes(journal.read_bytes().replace(b"learn", b"yearn"))
    assert f"{journal} is damaged" in failure("--state", service.state)


def test_keygen_prints_the_public_key_that_it_wrote(tmp_path):
    printed = streamcl("keygen", tmp_path / "robot").stdout
    assert printed == read_key(tmp_path / "robot.pub", PUBLIC).decode() + "\n"


def test_the_environment_gives_settings_and_options_override_it(start_service, monkeypatch):
    monkeypatch.setenv("STREAMCL_LISTEN", "overridden")
    monkeypatch.setenv("STREAMCL_DEFAULTS_KIND", "regressor")
    service = start_service()
    assert service.ask({"op": "learn", "x": [1], "y": 3})["ok"]
