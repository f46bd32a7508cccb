"""A bag's topics, and its messages in the order in which they were recorded."""

import heapq
import json
import shutil
import sqlite3
import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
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
    data: bytes
    decoder: Callable[[bytes], Any]

    def decode(self) -> Any:
        """Decode the message, which ROS 2 may have compressed."""
        is_packed = self.data[:4] == _ZSTD
        return self.decoder(xopen(BytesIO(self.data), "rb").read() if is_packed else self.data)


class Bag:
    """A bag is a recording's file, or all in its folder: a killed one has no metadata.yaml."""

    def __init__(self, path: str, msg_path: Sequence[str], stack: ExitStack) -> None:
        self.name, self.notes, self.topics = path, list[str](), dict[str, Topic]()
        self.times_ns: list[int] = []  # When each file begins and ends.
        self._store, self._stack, faults = _typestore(msg_path), stack, []
        self._parts: list[Callable[[Collection[str]], Iterator[Message]]] = []
        files = sorted(file for pattern in _FILES for file in Path(path).glob(pattern))
        files = [file for file in files if file.with_suffix("") not in files]
        for file in files if Path(path).is_dir() else [Path(path)]:
            try:
                self._open(file)
            except Exception as error:  # rosbags lets the errors of what it calls through.
                faults.append(f"cannot read {file} as a bag: {error}")
        if not self._parts:
            advice = "name a file in it, or add --encoder if it holds images"
            raise BadInput(faults[0] if faults else f"{path} is a folder with no bag; {advice}")
        self.notes += [f"Left out a file, since streamcl {fault}" for fault in faults]
        self.topics = dict(sorted(self.topics.items()))

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        return heapq.merge(*(part(topics) for part in self._parts), key=lambda each: each.time_ns)

    def _count(self, topic: str, type: str, messages: int) -> None:
        self.topics[topic] = Topic(type, self.topics.get(topic, ("", 0))[1] + messages)

    def _open(self, file: Path) -> None:
        with file.open("rb") as packed, xopen(packed, "rb", threads=0) as content:
            suffix = _SUFFIXES.get(start := content.read(5), "")
            place = Path(self._stack.enter_context(TemporaryDirectory()), f"part{suffix}")
            if content is not packed:
                with place.open("wb") as copy:
                    copy.write(start)
                    shutil.copyfileobj(content, copy)
            elif journals := _journals(file.resolve()):
                _recover(file, journals, place)
            else:
                place.symlink_to(file.resolve())
        try:
            reader = self._stack.enter_context(AnyReader([place], default_typestore=self._store))
        except Exception:
            if suffix != ".mcap":
                raise
            self._salvage(place, file)
            return
        for name, topic in reader.topics.items():
            self._count(name, topic.msgtype or "several types", topic.msgcount)
        self.times_ns += reader.start_time, reader.end_time
        self._parts.append(partial(_indexed, reader, file))

    def _salvage(self, place: Path, file: Path) -> None:
        """Read from the start an MCAP file that has no index, or whose messages are not ROS 2's."""
        decoders: dict[int, Callable[[bytes], Any]] = {}
        cut = f"{file} is cut short or damaged, and is read as far as it is sound."
        ends_ns: list[int] = []

        def records() -> Iterator[tuple[Any, Any, Any]]:
            with place.open("rb") as content:
                try:
                    yield from NonSeekingReader(content).iter_messages(log_time_order=False)
                except (McapError, struct.error, EOFError, ValueError, KeyError, RuntimeError):
                    self.notes += [cut] * (cut not in self.notes)

        def decode(schema: Any, channel: Any, data: bytes) -> Any:
            if channel.id not in decoders:
                decoders[channel.id] = _decoder(schema, channel.message_encoding, self._store)
            return decoders[channel.id](data)

        def messages(topics: Collection[str]) -> Iterator[Message]:
            for schema, channel, each in records():
                if channel.topic in topics:
                    decoder = partial(decode, schema, channel)
                    yield Message(channel.topic, each.log_time, each.data, decoder)

        for schema, channel, each in records():
            ends_ns[1:] = [each.log_time]
            self._count(channel.topic, schema.name if schema else "no schema", 1)
        if not ends_ns:
            raise BadInput("it holds no whole message")
        self.times_ns += ends_ns
        self._parts.append(messages)


def _journals(database: Path) -> dict[str, Path]:
    """The journals that SQLite left beside a killed recorder's file, by their suffixes."""
    paths = {suffix: Path(f"{database}{suffix}") for suffix in ("-wal", "-journal")}
    return {suffix: path for suffix, path in paths.items() if path.exists() and path.stat().st_size}


def _recover(database: Path, journals: dict[str, Path], copy: Path) -> None:
    """Apply the journals, which rosbags ignores, to a copy, so that the recording is unchanged."""
    shutil.copyfile(database, copy)
    for suffix, journal in journals.items():
        shutil.copyfile(journal, f"{copy}{suffix}")
    with closing(sqlite3.connect(copy)) as connection:
        connection.execute("PRAGMA wal_checkpoint")


def _indexed(reader: AnyReader, file: Path, topics: Collection[str]) -> Iterator[Message]:
    connections = [each for each in reader.connections if each.topic in topics]
    try:
        for each, time_ns, data in reader.messages(connections) if connections else ():
            yield Message(each.topic, time_ns, data, partial(reader.deserialize, typ=each.msgtype))
    except Exception as error:
        raise BadInput(f"{file} is damaged: {error}") from None


def _typestore(msg_path: Sequence[str]) -> Typestore:
    """Define the messages of bags from before ROS 2 Iron, which hold no definitions."""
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
