from typing import NamedTuple

import pytest
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.options import ReadOptions
from streamcl_adapters.tables.table import Table


class Read(NamedTuple):
    table: Table
    samples: list
    bad: list

    @property
    def pairs(self):
        """What a model would be taught."""
        return [
            ({name.lower(): value for name, value in s.x.items() if value is not None}, s.y)
            for s in self.samples
            if s.y is not None
        ]

    @property
    def said(self):
        return " ".join(self.table.notes)


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads text, bytes or a path as a command would."""
    scratch = tmp_path_factory.mktemp("tables") / "table"

    def read(content, targets=("y",), hints=None, table=None, **choices):
        path = content
        if isinstance(content, str | bytes):
            path = scratch
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        given, bad = choices | (hints or {}) | (table or {}), []
        with open_rows(ReadOptions(file=str(path), targets=targets, **given)) as rows:
            made = Table(rows)
            return Read(made, [s for batch in made.batches(bad.append) for s in batch], bad)

    return read
