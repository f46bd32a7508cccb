import gzip
import json
import re
import select
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import zmq
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException
from streamcl_adapters.http.server import CONNECTIONS_MAX, STATUSES

from benchmarks.harness.service import Service, eventually, http_adapter
from streamcl import Classifier
from streamcl.wire.keys import write_pair
from streamcl.wire.refusals import BLOCKING_CODES, CODES, TRANSIENT_CODES
from tests.support.commands import assert_same_model, call, readings, written
from tests.support.http import curl
from tests.support.programs import program


@pytest.fixture(scope="module")
def url(shared_service):
    with http_adapter(shared_service.endpoint) as url:
        yield url


def samples_of(url, model):
    return curl(f"{url}/v1/status", {"model": model})[1]["samples"]


def test_the_examples_of_the_manual_run(url):
    page = (Path(__file__).parents[2] / "docs/http.md").read_text()
    commands = re.search(r"```sh\n(curl.*?)```", page, re.DOTALL)[1]
    script = commands.replace("127.0.0.1:8086", url).replace("curl", "curl --noproxy '*' -sf")
    said = subprocess.run(["bash", "-ec", script], capture_output=True, check=True).stdout
    assert json.loads(said.splitlines()[-1])["y"] == "straining"


def test_influxdb_client_teaches_the_same_model_as_the_library(url, shared_service, tmp_path):
    xs, ys = readings(1500)
    ys = [("low", 'high, "very" =\\')[y] for y in ys]
    points = [
        Point.from_dict({"measurement": "the arm", "tags": {"at": "a,b"}, "fields": x | {"y": y}})
        for x, y in zip(xs, ys, strict=True)
    ]
    with InfluxDBClient(url, token="any", org="any", enable_gzip=True) as influx:
        assert influx.ping()
        influx.write_api(SYNCHRONOUS).write("any", record=points)
        with pytest.raises(ApiException, match="line 1") as refused:
            influx.write_api(SYNCHRONOUS).write("any", record="arm a=")
        assert refused.value.message.startswith("line 1")
    library = Classifier()
    library.learn_many(xs, ys, source="a,b")
    library.save(tmp_path / "library.npz")
    with shared_service.client("the arm") as client:
        client.export_model(tmp_path / "served.npz")
    assert_same_model(tmp_path / "library.npz", tmp_path / "served.npz")
    status, reply = curl(
        f"{url}/v1/predict", {"model": "the arm", "x": {"a": -2, "b": 2}, "ref": 7}
    )
    assert (status, reply["y"], reply["ref"]) == (200, "low", 7)


def test_lines_with_no_label_are_observed_at_their_times(url):
    lines = "".join(f"gait,imu=7 acc={at % 3} {at * 100}\n" for at in range(20))
    assert curl(f"{url}/write?precision=ms", lines) == (204, None)
    span = {"model": "gait", "source": "7", "from": 0.45, "to": 0.95, "y": "walking"}
    assert curl(f"{url}/v1/label", span)[1]["labelled"] == 5


def test_lines_are_retracted_by_their_times(url):
    lines = "".join(f'undo,by=7 a={at},y="{at % 2}x" {at}\n' for at in range(20))
    assert curl(f"{url}/write?precision=s", lines)[0] == 204
    span = {"model": "undo", "source": "7", "from": 4.5, "to": 9.5}
    assert curl(f"{url}/v1/retract", span)[1]["retracted"] == 5


def test_what_is_acknowledged_outlives_a_kill_and_a_retry_is_learned_once(service):
    learn = {"x": {"a": 1}, "y": "k", "producer": "p", "seq": 1}
    lines = "".join(f'default a=1,y="k",producer="q",seq={seq}i\n' for seq in (1, 2, 3))
    with http_adapter(service.endpoint, "--timeout", 1) as url:
        assert curl(f"{url}/v1/learn", learn) == (200, {"ok": True, "samples": 1})
        assert curl(f"{url}/write", lines)[0] == 204
        assert curl(f"{url}/v1/observe", {"x": {"a": 2}})[0] == 200
        service.kill()
        status, reply = curl(f"{url}/v1/learn", {"x": {"a": 1}, "y": "never"})
        assert (status, reply["error"]["code"], reply["error"]["retry"]) == (
            503,
            "unreachable",
            True,
        )
        service.start()
        assert curl(f"{url}/v1/learn", learn)[1]["duplicate"]
        assert curl(f"{url}/write", lines)[0] == 204
        report = curl(f"{url}/v1/status", "")[1]
        assert (report["samples"], report["readings"]) == (4, 5)
        service.process.send_signal(signal.SIGSTOP)
        assert curl(f"{url}/v1/predict", {"x": {"a": 1}})[0] == 503


def test_the_port_goes_on_when_the_service_has_forgotten_its_numbers(start_service):
    service = start_service(config="[limits]\nproducers = 1")
    with http_adapter(service.endpoint) as url:
        for _ in range(3):  # Each evicts the producer of the other.
            assert curl(f"{url}/v1/learn", {"x": {"a": 1}, "y": "k"})[0] == 200
            assert curl(f"{url}/write", 'default a=1,y="k"\n' * 5)[0] == 204
        assert samples_of(url, "default") == 18


def test_a_write_that_a_frozen_model_holds_up_is_learned_once_when_it_is_resent(url):
    def lines(count):
        return "".join(f'{m} a=1,y="k" {at}\n' for at in range(1, count) for m in ("on", "off"))

    assert curl(f"{url}/write", 'off a=1,y="k"')[0] == 204
    assert curl(f"{url}/v1/freeze", {"model": "off"})[0] == 200
    for count in (301, 601):  # Telegraf adds what has come since.
        status, reply = curl(f"{url}/write", lines(count))
        assert (status, reply["code"]) == (503, "frozen")
    assert curl(f"{url}/v1/learn", {"model": "off", "x": {"a": 1}, "y": "k"})[0] == 503
    assert curl(f"{url}/v1/freeze", {"model": "off", "frozen": False})[0] == 200
    assert curl(f"{url}/write", lines(701))[0] == 204
    assert (samples_of(url, "on"), samples_of(url, "off")) == (700, 701)


def test_a_bad_point_costs_only_itself_and_a_bad_line_changes_nothing(url):
    good = ['part a=1,y="k"'] * 600
    status, reply = curl(f"{url}/write", "\n".join([*good, "part a=1,y=k"]))
    assert (status, reply["message"][:8], samples_of(url, "part")) == (400, "line 601", 0)
    status, reply = curl(f"{url}/write", "\n".join([*good, 'part a=inf,y="k"', *good]))
    assert (status, samples_of(url, "part")) == (400, 1200)
    assert re.match("partial write: 1 of 1,201 .* point 601: .*'a'", reply["message"])


def test_the_points_around_a_bad_one_are_learned_in_their_order(url, shared_service, tmp_path):
    xs, ys = readings(1500)
    lines = [f'order a={x["a"]},b={x["b"]},y="k{y}"' for x, y in zip(xs, ys, strict=True)]
    lines.insert(100, 'order a=inf,y="k0"')
    assert curl(f"{url}/write", "\n".join(lines))[0] == 400
    library = Classifier()
    library.learn_many(xs, [f"k{y}" for y in ys])
    library.save(tmp_path / "library.npz")
    with shared_service.client("order") as client:
        client.export_model(tmp_path / "served.npz")
    assert_same_model(tmp_path / "library.npz", tmp_path / "served.npz")


def test_a_stop_refuses_a_request_that_hangs_and_ends_cleanly():
    with zmq.Context.instance().socket(zmq.ROUTER) as silent, ThreadPoolExecutor() as pool:
        endpoint = f"tcp://127.0.0.1:{silent.bind_to_random_port('tcp://127.0.0.1')}"
        with http_adapter(endpoint, "--timeout", 1000) as url:
            hung = pool.submit(curl, f"{url}/v1/learn", {"x": {"a": 1}, "y": "k"})
            assert silent.poll(30_000)
        status, reply = hung.result()
    assert (status, reply["error"]["retry"]) == (503, True)


def test_a_write_that_timed_out_is_learned_once_when_it_is_sent_again(tmp_path):
    lines = "pump rpm=1,y=1 1\npump rpm=2,y=2 2"
    with Service(tmp_path) as service, http_adapter(service.endpoint, "--timeout", 1) as url:
        assert curl(f"{url}/write?precision=s", "pump rpm=0,y=0.5 0")[0] == 204
        service.process.send_signal(signal.SIGSTOP)
        try:
            statuses = [curl(f"{url}/write?precision=s", lines)[0] for _ in range(2)]
        finally:
            service.process.send_signal(signal.SIGCONT)
        assert statuses == [503, 503]
        eventually(lambda: curl(f"{url}/write?precision=s", lines)[0] == 204)
        assert samples_of(url, "pump") == 3


def test_flags_name_the_model_and_make_it_again_after_a_drop(shared_service):
    flags = (
        "--model",
        "m-{site}",
        "--target",
        "state",
        "--kind",
        "classifier",
        "--option",
        "memory=7",
    )
    with http_adapter(shared_service.endpoint, *flags) as url:
        for _ in range(2):
            assert (
                curl(f"{url}/write", "pump,site=b rpm=1,state=1\npump,site=b,state=2 rpm=2")[0]
                == 204
            )
            report = curl(f"{url}/v1/status", {"model": "m-b"})[1]
            assert [each["label"] for each in report["classes"]] == [1, 2]
            assert report["options"]["memory"] == 7
            assert curl(f"{url}/v1/drop", {"model": "m-b"})[0] == 200
        assert "no tag 'site'" in curl(f"{url}/write", "pump rpm=1")[1]["message"]
        curl(f"{url}/v1/create", {"model": "m-c", "kind": "regressor"})
        assert curl(f"{url}/write", "pump,site=c rpm=1,state=1")[0] == 503


def test_a_plain_model_flag_is_the_default_of_every_request(shared_service):
    with http_adapter(shared_service.endpoint, "--model", "only") as url:
        assert curl(f"{url}/write", [{"a": 1, "y": "k"}])[0] == 204
        assert curl(f"{url}/write", 'other a=1,y="k"')[0] == 204
        assert curl(f"{url}/v1/predict", {"x": {"a": 1}})[1]["samples"] == 2


def test_many_clients_at_once_are_each_learned(url):
    sample = {"model": "crowd", "x": {"a": 1}, "y": "k"}
    with ThreadPoolExecutor(40) as pool:
        replies = [*pool.map(lambda _: curl(f"{url}/v1/learn", sample)[1], range(80))]
    assert sorted(reply["samples"] for reply in replies) == [*range(1, 81)]


def test_a_model_is_exported_and_imported(url):
    curl(f"{url}/v1/learn", '{"model": "from", "x": {"a": 1, "b": NaN}, "y": "k"}')
    piece = curl(f"{url}/v1/export", {"model": "from"})[1]
    transfer, size = {"model": "to", "transfer": "t"}, 0
    while True:
        sent = transfer | {"data": piece["data"], "offset": size}
        if (size := curl(f"{url}/v1/upload", sent)[1]["size"]) == piece["size"]:
            break
        rest = {"model": "from", "transfer": piece["transfer"], "offset": size}
        piece = curl(f"{url}/v1/export", rest)[1]
    assert curl(f"{url}/v1/import", transfer) == (200, {"ok": True, "samples": 1})


@pytest.mark.parametrize(
    ("path", "body", "flags", "status", "code"),
    [
        ("v1/learn", "{", (), 400, "bad_frame"),
        ("v1/learn", {"op": "drop"}, (), 400, "bad_request"),
        ("v1/learn", {"model": [], "x": [1], "y": "k"}, (), 400, "bad_request"),
        ("v1/learn", {"seq": 1, "x": [1], "y": "k"}, (), 400, "bad_request"),
        ("v1/learn", {"producer": "p", "seq": [], "x": [1], "y": "k"}, (), 400, "bad_request"),
        ("v1/learn", {"producer": "far", "seq": 9, "x": [1], "y": "k"}, (), 409, "out_of_order"),
        ("v1/learn", {"producer": [], "seq": 1, "x": [1], "y": "k"}, (), 400, "bad_request"),
        ("v1/learn", {"instance": 7, "x": [1], "y": "k"}, (), 409, "producer_in_use"),
        ("v1/drop", {"model": "none"}, (), 404, "unknown_model"),
        ("v1/teach", {}, (), 404, "unknown_op"),
        ("v1/ping", {}, ("-H", "Origin: https://other.example"), 403, "forbidden"),
        ("write", "m a=1", ("-H", "Origin: null"), 403, "forbidden"),
        ("write", "m a=1", ("-H", "Host: other.example"), 403, "forbidden"),
        ("write", "m a=1", ("-H", "Content-Encoding: gzip"), 400, "bad_request"),
        ("write", '{"a":' * 9000, (), 400, "bad_request"),
        ("write", "whole a=1,y=1", (), 400, "kind_needed"),
        ("write", "m a=1\n" * 100_001, (), 413, "over_limit"),
        ("write?precision=days", "m a=1", (), 400, "bad_request"),
    ],
    ids=range(18),
)
def test_a_refusal_has_its_status(url, path, body, flags, status, code):
    got, reply = curl(f"{url}/{path}", body, *flags)
    assert (got, reply["error"]["code"]) == (status, code)


def test_clients_are_told_to_keep_all_that_may_pass():
    assert all(
        STATUSES[code] >= 500 for code in {*TRANSIENT_CODES, *BLOCKING_CODES} - {"forbidden"}
    )
    assert STATUSES.keys() - {*CODES} == {"slow_body", "unauthorized", "unknown_op", "unreachable"}


def test_a_body_is_limited_once_unzipped(url):
    body = b"\n" * (17 << 20)
    assert curl(f"{url}/write", body)[0] == 413
    assert curl(f"{url}/v1/learn", gzip.compress(body), "-H", "Content-Encoding: gzip")[0] == 413


def test_idle_connections_make_way_for_new_ones(url):
    address = "127.0.0.1", int(url.rpartition(":")[2])
    with ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(address))
            for _ in range(CONNECTIONS_MAX + 20)
        ]
        assert curl(f"{url}/ping")[0] == curl(f"{url}/ping")[0] == 204
        closed = select.select(idle, [], [], 0)[0]
        assert idle[0] in closed
        assert 20 <= len(closed) <= 22


def test_a_key_that_may_only_teach_writes_to_a_new_model(tmp_path):
    write_pair(tmp_path / "server")
    written(tmp_path / "clients", f"teach {write_pair(tmp_path / 'port')}")
    keys = "--key", tmp_path / "port.key", "--server-key", tmp_path / "server.pub"
    with (
        Service(tmp_path, config='[security]\nkey = "server.key"\nclients = "clients"') as service,
        http_adapter(service.endpoint, *keys) as url,
    ):
        assert curl(f"{url}/write", 'pump rpm=1,y="worn"')[0] == 204
        assert samples_of(url, "pump") == 1


def test_a_token_and_tls_guard_the_port(shared_service, tmp_path):
    cert, key, token = tmp_path / "cert", tmp_path / "key", written(tmp_path / "token", "s3cret\n")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=port"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
    tls = "--cert", cert, "--cert-key", key
    for flags, cause in [
        ((), "--token-file"),
        (tls, "--token-file"),
        (("--token-file", token), "clear text"),
        (("--token-file", written(tmp_path / "empty", "\n"), *tls), "empty"),
        (("--token-file", token, "--cert", cert), "PEM"),
    ]:
        assert cause in call("http", "--listen", "0.0.0.0:0", *flags, status=1).stderr
    flags = "--token-file", token, "--allow-host", "proxy.example", *tls
    with http_adapter(shared_service.endpoint, *flags) as url:
        for credentials, status in [
            ((), 401),
            (("-H", "Authorization: Bearer gu\xe9ss"), 401),
            (("-H", "Authorization: Bearer s3cret"), 200),
            (("-u", "any:s3cret"), 200),
        ]:
            assert curl(f"{url}/v1/ping", "", "--cacert", cert, *credentials)[0] == status
        with InfluxDBClient(url, token="s3cret", org="any", ssl_ca_cert=cert) as influx:
            influx.api_client.set_default_header("Host", "proxy.example")
            influx.write_api(SYNCHRONOUS).write("any", record='guarded a=1,y="k"')
    assert shared_service.ask({"op": "status", "model": "guarded"})["samples"] == 1
