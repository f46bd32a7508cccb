"""Each deployment file's own command and settings, run as a plain process.

Only addresses and folders are changed: to free ports on loopback, and to temporary folders.
"""

import json
import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from benchmarks.harness.fleet import Cluster
from benchmarks.harness.ports import reserve_port
from benchmarks.harness.samples import samples
from benchmarks.harness.service import PATIENCE_S, compile_kernels, eventually
from streamcl.client import Client
from streamcl.errors import BadOption
from streamcl.service.config import Config, read_settings
from streamcl.service.endpoints import check_exposure
from streamcl.wire.keys import write_pair
from tests.support.monitor import fetch
from tests.support.programs import program

DEPLOY = Path(__file__).parents[2] / "deploy"
BIN = Path(sys.executable).parent
UNIT = (DEPLOY / "systemd/streamcl.service").read_text()
IMAGE = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
XS, YS = samples(50)


def pairs(pattern, text):
    return dict(re.findall(rf"^{pattern}(\w+)=(.*)$", text, re.MULTILINE))


def instruction(name):
    return json.loads(re.search(rf"^{name} (\[.*\])$", IMAGE, re.MULTILINE)[1])


class Host(ExitStack):
    """Stands in for a machine, a container or a pod."""

    def __init__(self, home):
        super().__init__()
        self.home = home
        self.ports = {port: reserve_port(self) for port in (5555, 9090, 9555)}

    def local(self, text):
        text = text.replace("/opt/streamcl/bin", str(BIN)).replace("$PATH", os.environ["PATH"])
        text = re.sub(r'(^|[="])(/var/|/etc/|/run/|/prometheus)', rf"\1{self.home}\2", text)
        address = r"(?:0\.0\.0\.0|127\.0\.0\.1):(\d+)"
        return re.sub(address, lambda m: f"127.0.0.1:{self.ports.get(int(m[1]), m[1])}", text)

    def environment(self, given):
        """The kernels stay where the tests have cached them, to save compiling them again."""
        given = {"STREAMCL_LISTEN": Config().listen, "STREAMCL_HTTP": Config().http} | given
        return os.environ | {k: self.local(v) for k, v in given.items() if k != "NUMBA_CACHE_DIR"}

    def mount(self, path, text):
        target = Path(self.local(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(self.local(text))

    def run(self, command, environment):
        compile_kernels()
        process = subprocess.Popen(map(self.local, command), env=self.environment(environment))
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def get(self, path, process, port=9555):
        def attempt():
            assert process.poll() is None
            with suppress(OSError):
                return fetch(f"http://127.0.0.1:{self.ports[port]}{path}")

        return eventually(attempt, PATIENCE_S)

    def teach(self, **keys):
        with Client(self.local(Config().listen), timeout_s=PATIENCE_S, **keys) as client:
            client.learn_many(XS, YS)
            return client.status().samples


def stops_cleanly(process):
    process.terminate()
    return process.wait(PATIENCE_S) == 0


def test_systemd_accepts_the_unit_and_rates_it_well_confined(tmp_path):
    unit = tmp_path / "streamcl.service"
    unit.write_text(UNIT.replace("/opt/streamcl/bin", str(BIN)))
    for check in (["verify"], ["security", "--offline=true", "--threshold=15"]):
        command = [program("systemd-analyze"), *check, unit]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert unit.name not in done.stderr


def test_the_units_command_serves_and_keeps_its_state_where_it_may_write(tmp_path):
    unit, environment = pairs("", UNIT), pairs("Environment=", UNIT)
    assert environment["NUMBA_CACHE_DIR"] == f"/var/cache/{unit['CacheDirectory']}"
    assert environment["HF_HOME"].startswith(f"/var/cache/{unit['CacheDirectory']}/")
    with Host(tmp_path) as host:
        service = host.run(unit["ExecStart"].split(), environment)
        assert host.teach() == len(XS)
        assert stops_cleanly(service)
    assert (tmp_path / "var/lib" / unit["StateDirectory"] / "format").exists()


def test_the_documented_settings_use_the_copy_of_the_key_that_the_unit_loads(tmp_path):
    unit, page = pairs("", UNIT), (DEPLOY.parent / "docs/deploy.md").read_text()
    name, _, source = unit["LoadCredential"].partition(":")
    assert unit["SetCredential"].startswith(f"{name}:")
    assert f" {Path(source).parent}\n" in page
    settings = dict(re.findall(r"^(STREAMCL_SECURITY_\w+)=(.*)$", page, re.MULTILINE))
    assert settings["STREAMCL_SECURITY_KEY"] == f"/run/credentials/streamcl.service/{name}"
    with Host(tmp_path) as host:
        host.mount(settings["STREAMCL_SECURITY_CLIENTS"], f"teach {write_pair(tmp_path / 'robot')}")
        key = Path(host.local(settings["STREAMCL_SECURITY_KEY"]))
        key.parent.mkdir(parents=True)
        write_pair(key.with_suffix(""))
        host.run(unit["ExecStart"].split(), pairs("Environment=", UNIT) | settings)
        assert host.teach(key=tmp_path / "robot.key", server_key=key.with_suffix(".pub")) == len(XS)


def test_the_image_is_not_root_and_will_not_listen_without_keys():
    assert re.search(r"^USER [1-9]\d*:[1-9]\d*$", IMAGE, re.MULTILINE)
    with pytest.raises(BadOption, match="--insecure"):
        check_exposure(read_settings(Config, None, pairs("ENV ", IMAGE)))


def test_composes_prometheus_scrapes_the_images_command_which_passes_its_health_check(tmp_path):
    environment = pairs("ENV ", IMAGE) | COMPOSE["streamcl"]["environment"]
    assert check_exposure(read_settings(Config, None, environment)) == []
    volumes = [volume.split(":") for each in COMPOSE.values() for volume in each["volumes"]]
    with Host(tmp_path) as host:
        for source, target, *_ in volumes:
            if source.startswith("."):
                for file in (DEPLOY / source).rglob("*.*"):
                    host.mount(f"{target}/{file.relative_to(DEPLOY / source)}", file.read_text())
        config = tmp_path / "etc/prometheus/prometheus.yml"
        config.write_text(config.read_text().replace("15s", "1s"))

        def is_healthy():
            check, local = instruction("HEALTHCHECK .* CMD"), host.environment(environment)
            return subprocess.run(check, env=local, capture_output=True).returncode == 0

        assert not is_healthy()
        prometheus = host.run([program("prometheus"), *COMPOSE["prometheus"]["command"]], {})
        service = host.run(instruction("ENTRYPOINT") + instruction("CMD"), environment)
        assert host.teach() == len(XS)
        assert is_healthy()
        query = "/api/v1/query?query=streamcl_samples_total"
        eventually(lambda: f'"{len(XS)}"' in host.get(query, prometheus, 9090), PATIENCE_S)
        assert stops_cleanly(service)
    provisioning = tmp_path / "etc/grafana/provisioning"
    assert f":{host.ports[9090]}" in (provisioning / "datasources/streamcl.yml").read_text()
    (provider,) = yaml.safe_load((provisioning / "dashboards/streamcl.yml").read_text())[
        "providers"
    ]
    assert Path(host.local(provider["options"]["path"]), "streamcl.json").exists()


@pytest.fixture(scope="module")
def manifests():
    folder = DEPLOY / "kubernetes"
    names = yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]
    return [each for name in names for each in yaml.safe_load_all((folder / name).read_text())]


def test_the_manifests_fit_the_kubernetes_schemas(manifests):
    for manifest in manifests:
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    kinds = {"Deployment", "NetworkPolicy", "PodDisruptionBudget", "Service"}
    assert {each["kind"] for each in manifests} == kinds


def test_the_network_policy_covers_every_pod_and_opens_only_zeromq_to_all(manifests):
    (policy,) = (each["spec"] for each in manifests if each["kind"] == "NetworkPolicy")
    pods = [each["spec"]["template"] for each in manifests if each["kind"] == "Deployment"]
    (selector,) = policy["podSelector"]["matchExpressions"]
    assert set(selector["values"]) == {pod["metadata"]["labels"][selector["key"]] for pod in pods}
    limited = {port["port"]: "from" in rule for rule in policy["ingress"] for port in rule["ports"]}
    assert limited == {"zeromq": False, "http": True}
    assert {p["name"] for pod in pods for p in pod["spec"]["containers"][0]["ports"]} == {*limited}


def test_a_worker_has_memory_for_every_shards_models(manifests):
    settings = tomllib.loads((DEPLOY / "kubernetes/fleet.toml").read_text())
    (worker,) = manifests[0]["spec"]["template"]["spec"]["containers"]
    models = settings["nats"]["shards"] * settings["memory"]["loaded_models"]
    limit = int(worker["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30
    assert worker["name"] == "worker"
    assert 500e6 + models * 5e6 < limit


def test_the_pods_commands_make_a_fleet_that_passes_its_probes(manifests, tmp_path):
    settings = (DEPLOY / "kubernetes/fleet.toml").read_text()
    pods = [each["spec"]["template"]["spec"] for each in manifests if each["kind"] == "Deployment"]
    with Cluster(tmp_path / "nats", program("nats-server")) as cluster, ExitStack() as stack:
        settings = settings.replace(tomllib.loads(settings)["nats"]["servers"][0], cluster.urls[0])
        started = {}
        for (container,) in (pod["containers"] for pod in pods):
            host = stack.enter_context(Host(tmp_path / container["name"]))
            mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
            host.mount(f"{mounts['settings']}/fleet.toml", settings)
            if "keys" in mounts:
                folder, robot = mounts["keys"], write_pair(tmp_path / "robot")
                host.mount(f"{folder}/clients.txt", f"teach {robot}")
                write_pair(Path(host.local(folder), "server"))
                keys = {
                    "key": tmp_path / "robot.key",
                    "server_key": host.local(folder) + "/server.pub",
                }
            process = host.run(instruction("ENTRYPOINT") + container["args"], pairs("ENV ", IMAGE))
            started[container["name"]] = host, process, container
        for host, process, container in started.values():
            ports = {port["name"]: port["containerPort"] for port in container["ports"]}
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                asked = container[probe]["httpGet"]
                assert host.get(asked["path"], process, ports[asked["port"]])
            assert set(container["resources"]["limits"]) == {"cpu", "memory"}
        assert started["gateway"][0].teach(**keys) == len(XS)
        with ThreadPoolExecutor() as pool:
            assert all(pool.map(stops_cleanly, (process for _, process, _ in started.values())))
