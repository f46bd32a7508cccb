"""The small form of benchmarks/fleet/failures.py."""

from benchmarks.harness.failures import Robots, failures
from benchmarks.harness.fleet import Cluster, Fleet, await_even_shares, names_for
from benchmarks.harness.samples import SMALL
from tests.support.programs import program

SHARDS = 3
CONFIG = "[storage]\ncheckpoint_interval_s = 0.7\nsnapshot_interval_s = 1.5\n"


def test_models_come_through_every_failure_identical_to_a_single_nodes(tmp_path, start_service):
    with (
        Cluster(tmp_path / "nats", program("nats-server")) as cluster,
        Fleet(tmp_path, cluster, "yard", CONFIG, f"shards = {SHARDS}\nlease_s = 1.5") as fleet,
    ):
        gateway, *workers = fleet.start("gateway", "worker", "worker", "worker")
        await_even_shares(workers, SHARDS)
        with Robots(gateway, names_for(SHARDS), SMALL, pause_s=0.05).running() as robots:
            for _ in failures(fleet, workers, SHARDS):
                robots.await_progress()
        assert min(robots.rounds.values()) > 12
        assert robots.differing(start_service(), tmp_path) == []
        assert "Traceback" not in "".join(log.read_text() for log in tmp_path.glob("*/log"))
