from functools import partial
from typing import NamedTuple

import pytest
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.formats.rows import Hints
from streamcl_adapters.tables.survey import Choices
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
        features, bad = choices.get("features", ()), []
        named = () if "labels" in (table or {}) else targets
        shared = {key: choices[key] for key in ("ignore", "source_column") if key in choices}
        hints = Hints(
            wanted=[*named, *features], targets=named, features=features, **shared, **hints or {}
        )
        reopen = partial(open_rows, str(path), hints)
        with reopen() as rows:
            made = Table(rows, Choices(targets=targets, **choices), reopen=reopen, **table or {})
            return Read(made, [s for batch in made.batches(bad.append) for s in batch], bad)

    return read
