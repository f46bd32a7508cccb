"""The pinned versions, and the small installs of docs/deploy.md that `make environments` makes."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from streamcl import Classifier

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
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


@pytest.mark.parametrize(
    ("pins", "extras"),
    [("constraints.txt", PROJECT["optional-dependencies"]), (".ci/constraints-oldest.txt", ())],
)
def test_the_pins_meet_the_projects_requirements(pins, extras):
    """If this fails, run `make pins`."""
    lines = [line for line in (ROOT / pins).read_text().splitlines() if not line.startswith("#")]
    pinned = {}
    for pin in map(Requirement, lines):  # An index's address is no requirement, and fails here.
        (exact,) = pin.specifier
        assert exact.operator == "=="
        if not pin.marker or pin.marker.evaluate():
            pinned[pin.name] = exact.version
    groups = [PROJECT["dependencies"], *map(PROJECT["optional-dependencies"].get, extras)]
    for requirement in (Requirement(line) for group in groups for line in group):
        if requirement.name != "streamcl" and (extras or requirement.name != "torch"):
            assert pinned[requirement.name] in requirement.specifier, requirement


def test_a_failed_import_of_an_estimator_shows_its_cause():
    script = "import river.base; del river.base.Classifier; from streamcl import Classifier"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "'river.base' has no attribute 'Classifier'" in done.stderr.splitlines()[-1]
