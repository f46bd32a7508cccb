"""A real JetStream cluster on loopback, and real workers and gateways on it."""

import asyncio
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import nats
from prometheus_client.parser import text_string_to_metric_families
from streamcl_adapters.jetstream.layout import FleetLayout

from benchmarks.harness.ports import reserve_port
from benchmarks.harness.service import PATIENCE_S, STREAMCL, Service, compile_kernels, eventually


class Cluster:
    """`config` is added to each server's own."""

    def __init__(self, home, program="nats-server", size=3, config="", store="1GB"):
        home.mkdir(parents=True, exist_ok=True)
        self.processes = {}
        self.ports = {f"n{number}": reserve_port(self) for number in range(size)}
        self._home, self._program = home, program
        routes = {name: f"127.0.0.1:{reserve_port(self)}" for name in self.ports}
        everyone = ", ".join(f'"nats://{route}"' for route in routes.values())
        for name, port in self.ports.items():
            text = f"server_name: {name}\nlisten: 127.0.0.1:{port}\n{config}\n"
            text += f'jetstream {{store_dir: "{home / name}", max_file_store: {store}}}\n'
            if size > 1:
                text += f"cluster {{name: c, listen: {routes[name]}, routes: [{everyone}]}}\n"
            (home / f"{name}.conf").write_text(text)

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            for name in self.ports:
                self.start(name)
            on_failure.pop_all()
        return self

    def __exit__(self, *exception):
        for name in list(self.processes):
            self.kill(name)

    @property
    def urls(self):
        return [f"nats://127.0.0.1:{port}" for port in self.ports.values()]

    def start(self, name):
        log = self._home / f"{name}.log"
        log.write_text("")
        command = [self._program, "--config", self._home / f"{name}.conf", "--log", log]
        process = self.processes[name] = subprocess.Popen(command)
        eventually(lambda: "Server is ready" in log.read_text() or process.poll(), PATIENCE_S)
        assert process.poll() is None, log.read_text()

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def call(self, work):
        """Await `work(jetstream)` on a connection of its own, again if JetStream is not ready."""

        async def attempt():
            alive = [f"nats://127.0.0.1:{self.ports[name]}" for name in self.processes]
            async with await nats.connect(alive) as client:
                with suppress(nats.errors.TimeoutError, nats.js.errors.ServiceUnavailableError):
                    return [await work(client.jetstream())]

        return eventually(lambda: asyncio.run(attempt()), PATIENCE_S)[0]

    def leader(self, stream):
        return eventually(lambda: self.call(lambda js: js.stream_info(stream)).cluster.leader)


class Node(Service):
    """A worker or a gateway. The first argument says which."""

    def spawn(self):
        compile_kernels()
        command = [*STREAMCL, *self._arguments, "--config", self.config]
        command += ["--http", self.http.removeprefix("http://")]
        if self._arguments[0] == "gateway":
            command += ["--listen", self.endpoint]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def by_shard(self, metric):
        families = text_string_to_metric_families(self.get("/metrics"))
        samples = (s for family in families if family.name == metric for s in family.samples)
        return {int(sample.labels["shard"]): sample.value for sample in samples}

    def owned(self):
        return {shard for shard, value in self.by_shard("streamcl_shard_owned").items() if value}


class Fleet(ExitStack):
    """Starts nodes, and kills those that are left. `nats` is the body of the table [nats]."""

    def __init__(self, home, cluster, name, config="", nats=""):
        super().__init__()
        self.cluster, self.name = cluster, name
        self._home, self._numbers = home, count()
        self._config = f'{config}\n[nats]\nfleet = "{name}"\nservers = {cluster.urls}\n{nats}\n'

    def start(self, *commands, config=""):
        """Starts them all at once, and waits until each is ready."""
        compile_kernels()
        homes = [self._home / f"{command}-{next(self._numbers)}" for command in commands]
        nodes = [
            Node(home, command, config=config + self._config)
            for home, command in zip(homes, commands, strict=True)
        ]
        for node in nodes:
            self.callback(lambda node=node: node.process and node.kill())
        with ThreadPoolExecutor(len(nodes)) as pool:
            list(pool.map(Node.start, nodes))
        return nodes


def await_even_shares(workers, shards):
    def is_even():
        shares = [worker.owned() for worker in workers]
        sizes = [len(share) for share in shares]
        return len(set().union(*shares)) == sum(sizes) == shards and max(sizes) - min(sizes) <= 1

    eventually(is_even, PATIENCE_S)


def names_for(shards, each=1, stem="robot"):
    """Model names, so many for each shard in turn."""
    layout, names = FleetLayout("", 1, "", shards, ""), (f"{stem}-{n}" for n in count())
    return [
        next(name for name in names if layout.shard_of(name) == shard)
        for shard in range(shards)
        for _ in range(each)
    ]
