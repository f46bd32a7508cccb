"""The two small installs of docs/deploy.md, which `make environments` makes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from streamcl import Classifier

ROOT = Path(__file__).parents[2]
ROBOT = """
import sys
from streamcl import Client
from streamcl.client import Refused

assert sys.version_info[:2] == (3, 10)
with Client(sys.argv[1], timeout_s=60) as client:
    for _ in range(20):
        client.learn_many([{"rpm": 1200}, {"rpm": 3400}], ["healthy", "straining"])
    client.flush()
    print(client.predict({"rpm": 3300}).y, client.status().samples)
    client.label("never served", "healthy")
    client.label("nor this", "healthy")
    try:
        client.flush()
    except Refused as refusal:
        print(refusal.code)
"""


@pytest.fixture
def run_in(tmp_path):
    def run(name, program, *arguments):
        home = ROOT / ".venv" / name
        if not (home / ".installed").exists():
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"the {name} environment is missing; run `make environments`")
        return subprocess.run(
            [home / "bin" / program, *arguments],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(home / "kernels")},
            capture_output=True,
            text=True,
        )

    return run


def test_the_client_teaches_and_asks_on_python_3_10(run_in, service):
    done = run_in("robot", "python", "-c", ROBOT, service.endpoint)
    assert done.stdout.split() == ["straining", "40", "unknown_id"], done.stderr


def test_python_3_10_is_told_what_needs_a_later_one(run_in):
    for command in (["streamcl", "serve"], ["python", "-c", "from streamcl import Classifier"]):
        done = run_in("robot", *command)
        assert done.returncode == 1
        assert "needs Python 3.11 or later" in done.stderr.splitlines()[-1]


def test_without_torch_only_the_models_that_need_it_are_refused(run_in, tmp_path):
    (tmp_path / "log.csv").write_text("rpm,state\n" + "1200,healthy\n3400,straining\n" * 50)
    done = run_in("oldest", "streamcl", "evaluate", "log.csv", "--target", "state", "--json")
    assert done.returncode == 0, done.stderr

    Classifier(rule="bbb").save(tmp_path / "bbb.npz")
    done = run_in("oldest", "streamcl", "inspect", "bbb.npz")
    assert done.returncode == 1
    assert "need torch, which is not installed" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_requirements_leave_out_torch_and_can_be_pinned():
    command = [sys.executable, ROOT / "deploy/requirements.py", "--oldest", "mqtt"]
    pins = [
        line.partition(";")[0] for line in subprocess.check_output(command, text=True).splitlines()
    ]
    names = {pin.partition("==")[0] for pin in pins}
    assert names >= {"numba", "pyzmq", "paho-mqtt"}
    assert "torch" not in names
    assert all("==" in pin for pin in pins)
