"""The wheel holds all that an installed streamcl needs, and nothing else."""

import email
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = (ROOT / "streamcl", ROOT / "adapters/streamcl_adapters")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that the build leaves nothing in the checkout."""
    copy = tmp_path_factory.mktemp("source")
    for folder in ("streamcl", "adapters", "tests", "benchmarks"):
        litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(ROOT / folder, copy / folder, ignore=litter)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    done = subprocess.run(command, cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = source.glob("dist/*-py3-none-any.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_it_holds_every_file_of_both_packages_and_no_other(source, wheel):
    wanted = {
        path.relative_to(package.parent).as_posix()
        for package in (source / each.relative_to(ROOT) for each in PACKAGES)
        for path in package.rglob("*")
        if path.is_file()
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted
    assert wanted >= {
        "streamcl/py.typed",
        "streamcl_adapters/py.typed",
        "streamcl/monitor/static/index.html",
    }


def test_it_declares_its_licence_and_its_command(wheel):
    about = {n.partition(".dist-info/")[2]: wheel.read(n).decode() for n in wheel.namelist()}
    assert email.message_from_string(about["METADATA"])["License-Expression"] == "MIT"
    assert about["licenses/LICENSE"].startswith("MIT License")
    assert "streamcl = streamcl.commands.main:main" in about["entry_points.txt"]


def test_it_serves_the_dashboard_away_from_the_checkout(wheel, tmp_path):
    wheel.extractall(tmp_path)
    script = (
        "from http.client import HTTPConnection\n"
        "from streamcl.monitor import exposure, server, view\n"
        "with server.Monitor(exposure.Exposure('127.0.0.1', 0), view.ServiceView) as monitor:\n"
        "    browser = HTTPConnection(monitor.url.removeprefix('http://'))\n"
        "    browser.request('GET', '/')\n"
        "    print(server.__file__, browser.getresponse().headers.get_content_type())"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path.parent, env=environment, text=True
    )
    assert printed.split() == [str(tmp_path / "streamcl/monitor/server.py"), "text/html"]
