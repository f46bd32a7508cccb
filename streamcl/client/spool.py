"""The spool: one model's unacknowledged requests, in an SQLite file that survives a power cut.

The file is a stored format, whose version is its `user_version`. A request is its MessagePack frame
with no sequence number; that is its `position` less the producer's `base`.
"""

import ctypes
import hashlib
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import monotonic, time

import msgspec

from streamcl.client.sender import new_instance
from streamcl.client.session import Producer, Request
from streamcl.client.values import pack, row_count
from streamcl.errors import BadFile, BadInput, OverLimit
from streamcl.wire.codec import check_size

DEFAULT_SPOOL_BYTES = 2**30

_VERSION = 1
_PAGE_BYTES = 1024  # Each request rewrites a page or two, so small pages spare an SD card.
_TRIM_PERIOD_S = 1.0
_NUMBERING = bytes(256)  # Room for the fields that are added when a request is sent.
_TABLES = (
    "CREATE TABLE requests (position INTEGER PRIMARY KEY, frame BLOB NOT NULL)",
    "CREATE TABLE producer (name TEXT, base INT, instance INT, first_seq INT, acknowledged INT)",
)


class Spool:
    """Each opening is a new instance of one producer, so that a copied spool is fenced off.

    Requests that an earlier opening left must be delivered under its instance, before `take_over`.
    """

    def __init__(self, folder: Path, model: str, name: str | None, bytes_max: int) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        digest = hashlib.sha256(model.encode(errors="replace")).hexdigest()[:16]
        self.path = folder / f"{re.sub('[^a-z0-9]', '', model.lower())[:32]}-{digest}.sqlite"
        self._bytes_max, self._pid = bytes_max, os.getpid()
        self.path.touch(0o600)  # It holds raw samples. SQLite gives its journal the same mode.
        for file in folder.glob(f"{self.path.name}*"):
            with suppress(OSError):  # FAT has no modes.
                file.chmod(0o600)
        with self._explained():
            self._db = sqlite3.connect(self.path, 0, isolation_level=None, check_same_thread=False)
        try:
            with self._explained():
                self._open(name or Producer().name)
                name, self._base, instance, first_seq, self._acknowledged = self._db.execute(
                    "SELECT * FROM producer"
                ).fetchone()
                (last,) = self._db.execute("SELECT max(position) FROM requests").fetchone()
        except BaseException:
            self._db.close()
            raise
        self.last_seq: int = last - self._base if last else self._acknowledged
        self.inherited_seq: int | None = self.last_seq
        """Until `take_over`: the last request that an earlier opening left."""
        self.producer = Producer(name, self._acknowledged + 1, instance, first_seq, is_spooled=True)
        self._trimmed, self._trimmed_at = self._acknowledged, monotonic()

    def __len__(self) -> int:
        return int(self.last_seq - self._acknowledged)

    def append(self, request: Request) -> None:
        """It is on disk when this returns."""
        frame = pack(request)
        check_size(frame + _NUMBERING)
        row = (self._base + self.last_seq + 1, frame)
        with self._explained():
            self._db.execute("INSERT INTO requests VALUES (?, ?)", row)
        self.last_seq += 1

    def read(self, seq: int) -> Request:
        with self._explained():
            query = "SELECT frame FROM requests WHERE position = ?"
            (frame,) = self._db.execute(query, (self._base + seq,)).fetchone()
            return msgspec.msgpack.decode(frame, type=Request)

    def acknowledge(self, seq: int) -> None:
        """The requests up to `seq` are deleted soon. If a crash comes first, they are repeated."""
        self._acknowledged = seq
        if monotonic() - self._trimmed_at >= _TRIM_PERIOD_S:
            self.trim()

    def trim(self) -> None:
        if self._trimmed != self._acknowledged:
            self._store(self.producer, self._base, self._acknowledged)

    def take_over(self) -> None:
        """Go on as a new instance. All that was sent must have been acknowledged."""
        seq = self._acknowledged + 1
        producer = Producer(self.producer.name, seq, new_instance(), seq, is_spooled=True)
        self._store(producer, self._base, self._acknowledged)
        self.inherited_seq = None

    def rename(self, producer: Producer | None = None) -> None:
        """Number the unacknowledged requests on from a producer's, or from 1 under a new name."""
        producer = producer or Producer(instance=new_instance(), is_spooled=True)
        used = producer.next_seq - 1
        self._store(producer, self._base + self._acknowledged - used, used)
        self.inherited_seq = None

    def close(self) -> None:
        """A forked child leaks the connection, for closing it deletes the log that is in use."""
        if self._pid == os.getpid():
            self._db.close()
        else:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._db))

    def _open(self, name: str) -> None:
        db = self._db
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > _VERSION:
            raise BadFile(f"{self.path} is from a later release of streamcl; upgrade the client")
        if version == 0:
            db.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA auto_vacuum = FULL")
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        with db:
            db.execute("BEGIN EXCLUSIVE")
            if version == 0:
                for statement in (*_TABLES, f"PRAGMA user_version = {_VERSION}"):
                    db.execute(statement)
                db.execute("INSERT INTO producer VALUES (?, 0, NULL, 1, 0)", (name,))
        db.execute(f"PRAGMA max_page_count = {max(self._bytes_max // _PAGE_BYTES, 1)}")

    def _store(self, producer: Producer, base: int, acknowledged: int) -> None:
        fields = (producer.name, base, producer.instance, producer.first_seq, acknowledged)
        with self._explained(), self._db as db:
            db.execute("BEGIN")
            db.execute("DELETE FROM requests WHERE position <= ?", (base + acknowledged,))
            db.execute(
                "UPDATE producer SET (name, base, instance, first_seq, acknowledged) "
                "= (?, ?, ?, ?, ?)",
                fields,
            )
        self.last_seq += self._base - base
        self.producer, self._base = producer, base
        self._acknowledged = self._trimmed = acknowledged
        self._trimmed_at = monotonic()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if "locked" in str(error):
                raise BadInput(
                    f"another client is using the spool {self.path}; give each its own folder"
                ) from None
            if "full" in str(error):
                raise OverLimit(
                    f"the spool {self.path} has reached its {self._bytes_max:,} bytes, or its disk "
                    "is full; this call's request was not kept, and all earlier ones are"
                ) from None
            raise OSError(f"cannot use the spool {self.path}: {error}") from None
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise BadFile(
                f"the spool {self.path} is damaged ({error}); move it away to begin a new one"
            ) from None


def stamp_readings(request: Request) -> None:
    """Give untimed readings the present time, since they may reach the service days later."""
    if request["op"] == "observe" and request.get("time") is request.get("times") is None:
        request["stamped"] = True
        if "xs" in request:
            request["times"] = [time()] * row_count(request["xs"])
        else:
            request["time"] = time()


def spooled_models(folder: Path) -> Iterator[str]:
    """The models that have requests in the folder's spools, none of which may be open."""
    for path in sorted(folder.glob("*.sqlite")):
        try:
            with closing(sqlite3.connect(path)) as db:
                is_made = db.execute("PRAGMA user_version").fetchone()[0]
                row = is_made and db.execute("SELECT frame FROM requests LIMIT 1").fetchone()
            if row:
                yield msgspec.msgpack.decode(row[0])["model"]
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise BadFile(f"the spool {path} is damaged ({error}); move it away") from None
