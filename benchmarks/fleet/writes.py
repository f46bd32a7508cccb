"""What NATS writes for a robot that observes: python -m benchmarks.fleet.writes

24 sensors, one request for each reading, and a full backlog, on one server. At 10 Hz the log's
size brings a checkpoint before its age does, so readings that come faster cost the same.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.failures import exported
from benchmarks.harness.fleet import Cluster, Fleet
from benchmarks.service.peers import XS, YS, written_bytes
from benchmarks.service.writes import BACKLOG, HZ, backlog_batches

READINGS = 9_000


def main():
    with (
        TemporaryDirectory() as folder,
        Cluster((home := Path(folder)) / "nats", size=1) as cluster,
        Fleet(home, cluster, "writes", nats="shards = 1\nreplicas = 1\nlease_s = 5") as fleet,
    ):
        gateway, worker = fleet.start("gateway", "worker")
        with gateway.client() as client:
            client.learn_many(XS[:6000], YS[:6000])
            for xs, times in backlog_batches():
                client.observe_many(xs, times=times)
            client.checkpoint()
            before = written_bytes(cluster.processes["n0"].pid)
            for number in range(READINGS):
                client.observe(XS[number % len(XS)], time=number / HZ)
            assert client.status().observed > 0.98 * BACKLOG
        each = (written_bytes(cluster.processes["n0"].pid) - before) / READINGS
        expected = exported(gateway, "default", home)
        worker.kill()
        fleet.start("worker")
        assert exported(gateway, "default", home) == expected
    print(f"{each:,.0f} bytes a reading, and the model is the same to the bit after a takeover")


if __name__ == "__main__":
    main()
