"""A bag's topics, and its messages in the order in which they were recorded."""

import heapq
import json
import shutil
import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore
from xopen import xopen

from streamcl.errors import BadInput, brief

_SUFFIXES = {b"#ROSB": ".bag", b"\x89MCAP": ".mcap", b"SQLit": ".db3"}  # rosbags goes by these.
_FILES = ("*.mcap", "*.db3", "*.mcap.zstd", "*.db3.zstd", "*.bag", "*.bag.active")
_ZSTD = b"\x28\xb5\x2f\xfd"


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
    span_ns: tuple[int, int]
    messages: Callable[[Collection[str]], Iterator[Message]]
    notes: list[str] = field(default_factory=list)


@contextmanager
def open_bag(path: str, msg_path: Sequence[str] = ()) -> Iterator[Bag]:
    """A folder's files are read as one bag. A killed recorder leaves no metadata.yaml to go by."""
    folder, store, parts, faults = Path(path), _typestore(msg_path), [], []
    files = (
        sorted(f for pattern in _FILES for f in folder.glob(pattern))
        if folder.is_dir()
        else [folder]
    )
    with ExitStack() as stack:
        for file in (
            file for file in files if file.with_suffix("") not in files or len(files) == 1
        ):
            try:
                parts.append(_part(file, store, stack))
            except Exception as error:  # rosbags lets the errors of what it calls through.
                faults.append(f"cannot read {file} as a bag: {error}")
        if not parts:
            raise BadInput(
                faults[0]
                if faults
                else f"{path} is a folder with no bag; name a file in it, "
                "or add --encoder if it holds images"
            )
        topics: dict[str, Topic] = {}
        for name, topic in sorted(pair for part in parts for pair in part.topics.items()):
            topics[name] = Topic(topic.type, topic.messages + topics.get(name, ("", 0))[1])
        notes = [f"Left out a file, since streamcl {fault}" for fault in faults]
        yield Bag(
            path,
            topics,
            (min(part.span_ns[0] for part in parts), max(part.span_ns[1] for part in parts)),
            lambda wanted: heapq.merge(
                *(p.messages(wanted) for p in parts), key=lambda m: m.time_ns
            ),
            notes + [note for part in parts for note in part.notes],
        )


def _typestore(msg_path: Sequence[str]) -> Typestore:
    """For bags from before ROS 2 Iron, which hold no definitions of their messages."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for folder in msg_path:
        if not (files := sorted(Path(folder).resolve().rglob("msg/*.msg"))):
            raise BadInput(f"--msg-path {folder} holds no PACKAGE/msg/NAME.msg")
        for file in files:
            try:
                if (name := f"{file.parents[1].name}/msg/{file.stem}") not in store.fielddefs:
                    store.register(get_types_from_msg(file.read_text("utf-8"), name))
            except (TypesysError, UnicodeError) as error:
                raise BadInput(f"cannot read {file}: {error}") from None
    return store


def _part(file: Path, store: Typestore, stack: ExitStack) -> Bag:
    with file.open("rb") as packed, xopen(packed, "rb", threads=0) as content:
        suffix = _SUFFIXES.get(start := content.read(5), "")
        place = Path(stack.enter_context(TemporaryDirectory()), f"part{suffix}")
        if content is packed:
            place.symlink_to(file.resolve())
        else:
            with place.open("wb") as copy:
                copy.write(start)
                shutil.copyfileobj(content, copy)
    try:
        reader = stack.enter_context(AnyReader([place], default_typestore=store))
    except Exception:
        if suffix == ".mcap":
            return _salvaged(place, str(file), store)
        raise

    def decode(data: bytes, msgtype: str) -> Any:
        return reader.deserialize(_unpacked(data), msgtype)

    def messages(wanted: Collection[str]) -> Iterator[Message]:
        connections = [each for each in reader.connections if each.topic in wanted]
        try:
            for connection, time_ns, data in reader.messages(connections) if connections else ():
                yield Message(connection.topic, time_ns, partial(decode, data, connection.msgtype))
        except Exception as error:
            raise BadInput(f"{file} is damaged: {error}") from None

    topics = {n: Topic(t.msgtype or "several types", t.msgcount) for n, t in reader.topics.items()}
    return Bag(str(file), topics, (reader.start_time, reader.end_time), messages)


def _unpacked(data: bytes) -> bytes:
    """ROS 2 may compress each message."""
    return xopen(BytesIO(data), "rb", threads=0).read() if data[:4] == _ZSTD else data


def _salvaged(path: Path, name: str, store: Typestore) -> Bag:
    """Reads from the start an MCAP file that has no index, or whose messages are not ROS 2's."""
    decoders: dict[int, Callable[[bytes], Any]] = {}
    notes: list[str] = []

    def records() -> Iterator[tuple[Any, Any, Any]]:
        with path.open("rb") as file:
            try:
                yield from NonSeekingReader(file).iter_messages(log_time_order=False)
            except (McapError, struct.error, EOFError, ValueError, KeyError, RuntimeError):
                notes[:] = [f"{name} is cut short or damaged, and is read as far as it is sound."]

    def decode(schema: Any, channel: Any, data: bytes) -> Any:
        if channel.id not in decoders:
            decoders[channel.id] = _decoder(schema, channel.message_encoding, store)
        return decoders[channel.id](_unpacked(data))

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
        raise BadInput("it holds no whole message")
    return Bag(name, topics, (first_ns, last_ns), messages, notes)


def _decoder(schema: Any, encoding: str, store: Typestore) -> Callable[[bytes], Any]:
    if encoding == "json":
        return json.loads
    if encoding not in ("cdr", "ros1") or schema is None:
        raise BadInput(f"it is encoded as {brief(encoding)}, and streamcl reads ROS and JSON")
    package, _, short = schema.name.replace("/msg/", "/").rpartition("/")
    name = f"{package}/msg/{short}"
    if schema.encoding in ("ros1msg", "ros2msg") and schema.data:
        store = get_typestore(Stores.EMPTY)
        store.register(get_types_from_msg(schema.data.decode(), name))
    read = store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1
    return lambda data: read(data, name)
