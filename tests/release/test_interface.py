"""Programs that follow the release's docs keep working: names may be added, and none may go."""

from pathlib import Path

import pytest

from streamcl import Client
from streamcl.client import Refused
from tests.release.interface import flags_of, public_names
from tests.release.processes import command, serving
from tests.release.recorded import assert_covers, recorded

INTERFACE = recorded(2, "interface")
EVERY_SETTING = """
state = "state"
listen = "tcp://127.0.0.1:0"
http = "127.0.0.1:0"
insecure = false
encoders = []
pull = "tcp://127.0.0.1:0"
sub = "tcp://127.0.0.1:0"
sub_connect = []
events = "tcp://127.0.0.1:0"
[defaults]
kind = "classifier"
options = { memory = 7 }
[storage]
sync = true
checkpoint_interval_s = 60
checkpoint_replay_s = 10
checkpoint_journal_bytes = 16777216
snapshot_interval_s = 600
[memory]
idle_after_s = 900
loaded_models = 1000
[limits]
models = 10000
pending = 100000
pending_bytes = 67108864
pending_age_s = 604800
producers = 10000
snapshots = 16
[security]
key = "server.key"
clients = "clients.txt"
"""
NATS_TEXT_SETTINGS = "fleet credentials nkey user password token tls_ca tls_cert tls_key"
NATS_OTHER_SETTINGS = "shards replicas lease_s sync_interval_s max_bytes tls_handshake_first"


def test_names_keep_their_arguments_and_defaults():
    assert_covers(public_names(), INTERFACE["names"], unpinned=set())


@pytest.mark.parametrize("name", INTERFACE["flags"])
def test_commands_keep_their_flags_and_defaults(name):
    assert set(INTERFACE["flags"][name]) - flags_of(name) == set()


def test_a_service_starts_with_every_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("keygen", "server")[0] == command("keygen", "robot")[0] == 0
    Path("clients.txt").write_text(f"teach {Path('robot.pub').read_text().split()[1]}\n")
    with serving(tmp_path, EVERY_SETTING) as service:
        assert service.addresses.keys() >= {"listen", "http", "pull", "sub", "events"}
        with Client(service.addresses["listen"], key="robot.key", server_key="server.pub") as robot:
            robot.learn({"a": 1.0}, 1)
            assert robot.status().kind == "classifier"
            with pytest.raises(Refused) as refusal:
                robot.drop()
            assert refusal.value.code == "forbidden"


@pytest.mark.parametrize(
    ("table", "setting"),
    [
        ("defaults", "from"),
        ("defaults", "from_file"),
        *(("nats", name) for name in NATS_TEXT_SETTINGS.split()),
        *(("nats", name) for name in NATS_OTHER_SETTINGS.split()),
    ],
)
def test_the_other_settings_are_known(table, setting, tmp_path):
    """A value of the wrong type is refused as that, before anything is opened."""
    config = tmp_path / "config.toml"
    config.write_text(f"[{table}]\n{setting} = [1]\n")
    status, output = command("worker", "--config", config)
    assert status == 1
    assert f"`{table}.{setting}`" in output  # An unknown setting is named without its table.


def test_the_codes_that_need_a_fault_are_still_documented():
    """The recorded replies of test_stores.py have the others."""
    protocol = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
    passing = ["busy", "disk_full", "storage_failed", "model_failed"]
    lasting = "bad_frame internal_error over_limit unconfirmed unknown_producer"
    codes = [*passing, *lasting.split()]
    assert [code for code in codes if f"`{code}`" not in protocol] == []
    assert [code for code in codes if Refused("", code).retry] == passing
