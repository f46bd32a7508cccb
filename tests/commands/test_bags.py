import json
import shutil
import sqlite3
from contextlib import closing
from itertools import pairwise

import numpy as np
import pyarrow
import pytest
from mcap.writer import CompressionType, Writer
from rosbags.typesys import get_types_from_msg

from benchmarks.harness.streams import csv_text
from streamcl.commands.options import TableOptions
from streamcl.commands.reader import open_table
from streamcl.errors import BadInput
from tests.support.bags import KINDS, START_NS, drive, write_bag
from tests.support.commands import assert_same_model, call, evaluated, readings, written

XS, SIDES = readings(300)
YS = [("tile", "carpet")[side] for side in SIDES]
FIELDS = ["--feature", "/imu/linear_acceleration/x", "--feature", "/imu.linear_acceleration.y"]
FIELDS += ["--feature", "joint_states.effort.left", "--target", "/floor"]


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    return {kind: write_bag(tmp_path_factory.mktemp(kind), kind, drive(XS, YS)) for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_gives_the_same_model_as_its_samples_in_csv(bags, kind, tmp_path, remote, client):
    # The joints speak 5 ms after every tenth reading, which must not yet know of it.
    xs = [
        {
            "/imu.linear_acceleration.x": x["a"],
            "/imu.linear_acceleration.y": x["b"],
            "/joint_states.effort.left": (at - 1) // 10 * 10 % 70 if at else None,
        }
        for at, x in enumerate(XS)
    ]
    evaluated(
        written(tmp_path / "t", csv_text(xs, YS)), "--target", "y", "--save", tmp_path / "t.npz"
    )
    assert evaluated(bags[kind], *FIELDS, "--save", tmp_path / "bag.npz")["samples"] == 300
    assert_same_model(tmp_path / "t.npz", tmp_path / "bag.npz")
    call("feed", bags[kind], *FIELDS, *remote)
    client.export_model(tmp_path / "fed.npz")
    assert_same_model(tmp_path / "t.npz", tmp_path / "fed.npz")


@pytest.mark.parametrize("kind", KINDS)
def test_topics_lists_what_can_be_named(bags, kind):
    topics = json.loads(call("topics", bags[kind], "--json").stdout)["topics"]
    assert topics["/joint_states"] == {
        "type": "sensor_msgs/msg/JointState",
        "messages": 30,
        "fields": ["/joint_states.effort.right", "/joint_states.effort.left"],
    }
    assert "/imu: sensor_msgs/msg/Imu, 300 messages, 100." in call("topics", bags[kind]).stdout


def test_with_no_fields_named_every_reading_is_a_feature(bags):
    result = evaluated(bags["mcap"], "--target", "/floor")
    assert (result["samples"], len(result["features"])) == (300, 12)


def test_the_clock_and_the_age_are_the_users_to_choose(bags):
    assert evaluated(bags["ros1"], *FIELDS, "--every", "/joint_states")["samples"] == 30
    changes = 1 + sum(a != b for a, b in pairwise(YS))
    assert evaluated(bags["ros1"], *FIELDS, "--max-age", "0.009")["samples"] == changes


def test_spans_label_a_bag_by_its_own_times(bags, tmp_path):
    spans = written(tmp_path / "spans", "start,end,y\n2023-11-14 22:13:21,2023-11-14 22:13:22,a\n")
    assert evaluated(bags["sqlite3"], "--labels", spans, "--feature", "/imu")["samples"] == 101


@pytest.mark.parametrize(
    ("name", "advice"),
    [("/flor", "did you mean '/floor'"), ("/floor.date", "did you mean '/floor.data'")],
)
def test_a_misspelt_topic_or_field_gets_the_nearest(bags, name, advice):
    assert advice in call("evaluate", bags["ros1"], "--target", name, status=1).stderr


def test_a_killed_recorder_leaves_a_bag_that_can_be_read(bags, tmp_path):
    (mcap,), (database,) = bags["mcap"].glob("*.mcap"), bags["sqlite3"].glob("*.db3")
    cut = written(tmp_path / "cut.mcap", mcap.read_bytes()[:-200])
    assert evaluated(cut, *FIELDS)["samples"] == 300
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(written(tmp_path / "old/0.db3", database.read_bytes()))) as old:
        old.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert evaluated(tmp_path / "old", *FIELDS)["samples"] == 300


def read(path, **options):
    with open_table(TableOptions(file=str(path), **options), labelled=False) as table:
        return [dict(sample.x) for batch in table.batches(pytest.fail) for sample in batch]


def test_a_range_that_is_clear_differs_from_one_that_is_too_near(tmp_path):
    def record(messages):
        ranges = np.float32([np.inf, -np.inf, np.nan, 2.5])
        parts = messages.header(), *[0.0] * 5, 0.25, 30.0, ranges, ranges[:0]
        yield "/scan", 0, messages.make("sensor_msgs/LaserScan", *parts)

    (x,) = read(write_bag(tmp_path, "mcap", record), features=["/scan.ranges"])
    assert list(x.values()) == [30, 0.25, None, 2.5]


def test_publishers_share_a_topic_and_transforms_are_no_readings(tmp_path):
    def record(messages):
        for at in range(4):
            yield "/joint_states", at, messages.joints(**{("arm", "gripper")[at % 2]: at * at})
            yield "/robot1/tf", at, messages.text("moved")

    bag = write_bag(tmp_path, "ros1", record)
    assert [[*x.values()] for x in read(bag)] == [[0, None], [0, 1], [4, 1], [4, 9]]
    assert len(read(bag, features=["/joint_states.effort.gripper"])) == 4


@pytest.mark.parametrize("kind", KINDS)
def test_a_recording_in_several_files_needs_no_metadata(bags, kind, tmp_path):
    (folder := tmp_path / "killed").mkdir()
    for name, part in (("9", slice(None, 200)), ("10", slice(200, None))):
        (tmp_path / name).mkdir()
        bag = write_bag(tmp_path / name, kind, lambda m, p=part: list(drive(XS, YS)(m))[p])
        (file,) = [bag] if kind == "ros1" else bag.glob("run.*")
        if name == "9" and kind != "ros1":
            packed = pyarrow.compress(file.read_bytes(), "zstd", asbytes=True)
            written(folder / f"{name}{file.suffix}.zstd", packed)
        else:
            file.rename(
                folder / f"{name}{file.suffix}{'.active' * (kind == 'ros1' and name == '10')}"
            )
    assert read(folder) == read(bags[kind])


def test_a_custom_type_needs_its_definition_and_messages_may_be_packed(tmp_path):
    def record(messages):
        messages.store.register(get_types_from_msg("float64 newtons", "grip/msg/Force"))
        yield "/force", 0, messages.make("grip/Force", 2.5)

    (database,) = (bag := write_bag(tmp_path, "sqlite3", record)).glob("*.db3")
    with closing(sqlite3.connect(database)) as old:
        old.create_function("zstd", 1, lambda data: pyarrow.compress(data, "zstd", asbytes=True))
        old.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3; "
            "UPDATE messages SET data = zstd(data)"
        )
    with pytest.raises(BadInput, match=r"grip/msg/Force.*--msg-path"):
        read(bag)
    (tmp_path / "src/grip/msg").mkdir(parents=True)
    written(tmp_path / "src/grip/msg/Force.msg", "float64 newtons\n")
    assert read(bag, msg_path=[tmp_path / "src"]) == [{"/force.newtons": 2.5}]


@pytest.mark.parametrize("share", [1, 0.5])
def test_mcap_that_holds_json(tmp_path, share):
    with (path := tmp_path / "json.mcap").open("wb") as file:
        writer = Writer(file, chunk_size=500, compression=CompressionType.ZSTD)
        writer.start()
        channel = writer.register_channel(
            "pump", "json", writer.register_schema("P", "jsonschema", b"{}")
        )
        for at, (x, y) in enumerate(zip(XS, YS, strict=True)):
            writer.add_message(channel, at, json.dumps(x | {"y": y}).encode(), at)
        writer.finish()
    written(path, path.read_bytes()[: int(share * path.stat().st_size)])
    result = evaluated(path, "--target", "pump.y")
    assert result["features"] == ["pump.a", "pump.b"]
    assert result["samples"] == 300 if share == 1 else 100 < result["samples"] < 300


@pytest.mark.parametrize(("journal", "samples"), [("wal", 300), ("delete", 100)])
def test_a_killed_recorders_journal_is_applied_to_a_copy(bags, tmp_path, journal, samples):
    """A write-ahead log holds what was committed, and a rollback journal undoes what was not."""
    live, killed = shutil.copytree(bags["sqlite3"], tmp_path / "live"), tmp_path / "killed"
    with closing(sqlite3.connect(next(live.glob("*.db3")), isolation_level=None)) as recorder:
        later = f"FROM messages WHERE timestamp >= {START_NS + 10**9}"
        rows = recorder.execute(f"SELECT * {later}").fetchall()
        recorder.executescript(f"DELETE {later}; VACUUM; PRAGMA journal_mode = {journal}")
        recorder.executescript("PRAGMA cache_size = 1; BEGIN")
        recorder.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        if journal == "wal":
            recorder.execute("COMMIT")
        shutil.copytree(live, killed, ignore=shutil.ignore_patterns("*.yaml"))
    before = {path: path.read_bytes() for path in killed.iterdir()}
    (link := tmp_path / "link.db3").symlink_to(next(killed.glob("*.db3")))
    for named in (killed, link):
        assert evaluated(named, *FIELDS)["samples"] == samples
    assert {path: path.read_bytes() for path in killed.iterdir()} == before
