import os
import re
import socket
import subprocess

import pytest

from benchmarks.harness.ports import reserve_port
from benchmarks.harness.service import PATIENCE_S, STREAMCL
from streamcl.commands.demo.process import address
from tests.support.monitor import fetch, series


def test_a_busy_port_gives_way_to_any_free_one(request):
    port = reserve_port(request)
    with socket.create_server(("127.0.0.1", port)):
        assert address(port) == "127.0.0.1:0"
    assert address(port) == f"127.0.0.1:{port}"


def test_the_demo_shows_what_the_service_measures_and_leaves_nothing_behind(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*STREAMCL, "demo", "--keep"], stdout=subprocess.PIPE, text=True, env=environment
    ) as demo:
        try:
            shown = ""
            while "streamcl status" not in shown:
                line = demo.stdout.readline()
                assert line, shown
                shown += line
            url = re.search(r"Metrics: +(\S+)", shown)[1]
            metrics = fetch(url)
            assert any(tmp_path.iterdir())
        finally:
            demo.terminate()
        assert demo.wait(PATIENCE_S) == 0

    tested = {name: float(p) / 100 for name, p in re.findall(r"\n  (\w+) +([\d.]+)%", shown)}
    assert min(tested["default"], tested["posterior"]) > tested["sgd"] + 0.15
    for name, accuracy in tested.items():
        (retained,) = series(metrics, "streamcl_retained_accuracy_ratio", model=name)
        assert f"{retained:.1%}" in shown
        assert retained == pytest.approx(accuracy, abs=0.1)
    assert series(metrics, "streamcl_forgetting_ratio", model="sgd")[0] > 0.1
    assert series(metrics, "streamcl_forgetting_ratio", model="default")[0] < 0.1
    assert not any(tmp_path.iterdir())
    with pytest.raises(OSError, match="refused"):
        fetch(url)
