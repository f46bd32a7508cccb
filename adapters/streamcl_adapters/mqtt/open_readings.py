"""The file of the readings that are being joined, which lets their values be acknowledged.

To hold the acknowledgements back instead would stall the broker, which sends only a few ahead.
"""

import sqlite3
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

MARKS_MAX = 4096  # A value that the broker delivers again later than this is taken for a new one.

_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS readings (device TEXT PRIMARY KEY, reading TEXT);
CREATE TABLE IF NOT EXISTS marks (mark INTEGER);
"""


class OpenReadings:
    """Each device's open reading as text, and the marks of the latest values. Both are stored."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "readings.db"
        self._unsaved = deque[int](maxlen=MARKS_MAX)
        with self._explained():
            self._db = sqlite3.connect(self._path)
            self._db.executescript(_SETUP)
            self.restored = [text for (text,) in self._db.execute("SELECT reading FROM readings")]
            marks = self._db.execute("SELECT mark FROM marks ORDER BY rowid")
            self._marks = deque((mark for (mark,) in marks), MARKS_MAX)

    def admit(self, mark: int, is_redelivered: bool) -> bool:
        """Note a value's mark, and return whether the value is new."""
        if is_redelivered and mark in self._marks:
            return False
        self._marks.append(mark)
        self._unsaved.append(mark)
        return True

    def save(self, changed: Mapping[str, str | None]) -> None:
        """Store the readings of these devices durably. None is for one that has ended."""
        if not changed:
            return
        with self._explained(), self._db as db:
            db.executemany("REPLACE INTO readings VALUES (?, ?)", changed.items())
            ended = ((device,) for device, reading in changed.items() if reading is None)
            db.executemany("DELETE FROM readings WHERE device = ?", ended)
            db.executemany("INSERT INTO marks VALUES (?)", zip(self._unsaved))
            oldest = f"(SELECT max(rowid) - {MARKS_MAX} FROM marks)"
            db.execute(f"DELETE FROM marks WHERE rowid <= {oldest}")
        self._unsaved.clear()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise OSError(f"cannot use {self._path}: {error}; the broker keeps the rest") from None
