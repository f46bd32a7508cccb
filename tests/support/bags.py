"""Writes bags of each kind, as a robot would have recorded them."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

KINDS = ("ros1", "sqlite3", "mcap")
START_NS = 1_700_000_000 * 10**9


class Messages:
    def __init__(self, kind):
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)
        self._seq = {"seq": 0} if kind == "ros1" else {}

    def make(self, name, *values, **fields):
        package, short = name.split("/")
        return self.store.types[f"{package}/msg/{short}"](*values, **fields)

    def header(self):
        stamp = self.make("builtin_interfaces/Time", 1, 2)
        return self.make("std_msgs/Header", stamp=stamp, frame_id="base", **self._seq)

    def imu(self, x, y):
        still, none = self.make("geometry_msgs/Vector3", 0.0, 0.0, 0.0), np.zeros(9)
        level = self.make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
        felt = self.make("geometry_msgs/Vector3", x, y, 9.8)
        return self.make("sensor_msgs/Imu", self.header(), level, none, still, none, felt, none)

    def joints(self, **efforts):
        values = np.array([*efforts.values()], float)
        return self.make(
            "sensor_msgs/JointState", self.header(), [*efforts], values[:0], values[:0], values
        )

    def text(self, data):
        return self.make("std_msgs/String", data)


def write_bag(folder, kind, record):
    """`record(messages)` gives the topic, the time in milliseconds and the message of each."""
    messages, connections = Messages(kind), {}
    store, path = messages.store, folder / ("run.bag" if kind == "ros1" else "run")
    if kind == "ros1":
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        plugin = rosbag2.StoragePlugin[kind.upper()]
        writer, serialize = (
            rosbag2.Writer(path, version=9, storage_plugin=plugin),
            store.serialize_cdr,
        )
    with writer:
        for topic, time_ms, message in record(messages):
            name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            writer.write(connections[topic], START_NS + time_ms * 10**6, serialize(message, name))
    return path


def drive(xs, ys):
    """An IMU at 100 Hz, joints at a tenth of that, and the floor whenever it changes."""

    def record(messages):
        for at, (x, y) in enumerate(zip(xs, ys, strict=True)):
            yield "/imu", 10 * at, messages.imu(x["a"], x["b"])
            if at == 0 or y != ys[at - 1]:
                yield "/floor", 10 * at, messages.text(y)
            if at % 10 == 0:
                efforts = [("left", at % 70), ("right", -1.0)][:: 1 if at % 20 else -1]
                yield "/joint_states", 10 * at + 5, messages.joints(**dict(efforts))

    return record
