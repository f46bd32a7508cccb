"""A bag's topics, and its messages in the order in which they were recorded."""

import json
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from streamcl.errors import BadInput, brief


class Topic(NamedTuple):
    type: str
    messages: int


class Message(NamedTuple):
    topic: str
    time_ns: int
    decode: Callable[[], Any]


@dataclass
class Bag:
    name: str
    topics: dict[str, Topic]
    duration_s: float
    messages: Callable[[Collection[str]], Iterator[Message]]
    notes: list[str] = field(default_factory=list)


@contextmanager
def open_bag(path: str) -> Iterator[Bag]:
    place = _storage(Path(path))
    try:
        # Bags from before ROS 2 Iron hold no definitions of their messages.
        reader = AnyReader([place], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
        reader.open()
    except Exception as error:  # rosbags lets the errors of what it calls through.
        files = sorted(place.glob("*.mcap")) if place.is_dir() else [place]
        if len(files) != 1 or not _is_mcap(files[0]):
            raise BadInput(f"cannot read {path} as a bag: {error}") from None
        yield _salvaged(files[0], path)
        return
    try:
        topics = {
            name: Topic(info.msgtype or "several types", info.msgcount)
            for name, info in reader.topics.items()
        }
        yield Bag(path, topics, max(reader.duration, 0) / 1e9, partial(_messages, reader, path))
    finally:
        reader.close()


def _storage(path: Path) -> Path:
    """A recorder that is killed leaves a folder with no metadata.yaml."""
    if not path.exists():
        raise BadInput(f"cannot read {path}: No such file or directory")
    if not path.is_dir() or (path / "metadata.yaml").exists():
        return path
    files = [*path.glob("*.mcap"), *path.glob("*.db3")]
    if len(files) != 1:
        raise BadInput(f"{path} is a folder with no metadata.yaml, so no bag; name a file in it")
    return files[0]


def _is_mcap(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == b"\x89MCAP"


def _messages(reader: AnyReader, name: str, topics: Collection[str]) -> Iterator[Message]:
    connections = [each for each in reader.connections if each.topic in topics]
    try:
        for connection, time_ns, data in reader.messages(connections) if connections else ():
            yield Message(
                connection.topic, time_ns, partial(reader.deserialize, data, connection.msgtype)
            )
    except Exception as error:
        raise BadInput(f"{name} is damaged: {error}") from None


def _salvaged(path: Path, name: str) -> Bag:
    """Reads from the start an MCAP file that has no index, or whose messages are not ROS 2's."""
    decoders: dict[int, Callable[[bytes], Any]] = {}
    notes: list[str] = []

    def records() -> Iterator[tuple[Any, Any, Any]]:
        with path.open("rb") as file:
            try:
                yield from NonSeekingReader(file).iter_messages(log_time_order=False)
            except (McapError, struct.error, EOFError, ValueError, KeyError, RuntimeError):
                notes[:] = ["It is cut short or damaged, and is read as far as it is sound."]

    def decode(schema: Any, channel: Any, data: bytes) -> Any:
        if channel.id not in decoders:
            decoders[channel.id] = _decoder(schema, channel.message_encoding)
        return decoders[channel.id](data)

    def messages(wanted: Collection[str]) -> Iterator[Message]:
        for schema, channel, message in records():
            if channel.topic in wanted:
                yield Message(
                    channel.topic, message.log_time, partial(decode, schema, channel, message.data)
                )

    topics: dict[str, Topic] = {}
    first_ns = last_ns = 0
    for schema, channel, message in records():
        first_ns, last_ns = first_ns if topics else message.log_time, message.log_time
        before = topics.get(channel.topic, Topic(schema.name if schema else "no schema", 0))
        topics[channel.topic] = Topic(before.type, before.messages + 1)
    if not topics:
        raise BadInput(f"{name} holds no whole message")
    return Bag(name, topics, (last_ns - first_ns) / 1e9, messages, notes)


def _decoder(schema: Any, encoding: str) -> Callable[[bytes], Any]:
    if encoding == "json":
        return json.loads
    if encoding not in ("cdr", "ros1") or schema is None:
        raise BadInput(f"it is encoded as {brief(encoding)}, and streamcl reads ROS and JSON")
    package, _, short = schema.name.replace("/msg/", "/").rpartition("/")
    name = f"{package}/msg/{short}"
    is_defined = schema.encoding in ("ros1msg", "ros2msg") and schema.data
    store = get_typestore(Stores.EMPTY if is_defined else Stores.ROS2_HUMBLE)
    if is_defined:
        store.register(get_types_from_msg(schema.data.decode(), name))
    read = store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1
    return lambda data: read(data, name)
