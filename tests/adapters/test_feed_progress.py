"""Resuming a file that release 0.1 began."""

from zlib import crc32

from streamcl_adapters.feed.progress import Cursor, Position, Round
from streamcl_adapters.steps import Run
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.options import ReadOptions
from streamcl_adapters.tables.table import Table


def test_the_infinite_rows_that_the_release_skipped_are_skipped_again(tmp_path):
    (path := tmp_path / "log.csv").write_text("x,y\n0.5,a\ninf,a\n1.5,b\ninf,b\n2.5,a\n")
    with open_rows(ReadOptions(file=str(path), targets=["y"])) as rows:
        samples = [sample for batch in Table(rows).batches(print) for sample in batch]
    fed = b"\n0.5\x1fa\n1.5\x1fb"
    position = Position("m", Round("r", 1, Cursor(len(fed), crc32(fed), 2, 2, old_rows=2)), 0)
    run = position.countable(Run("learn", None, samples, 0))
    position.advance(run)
    assert ([sample.line for sample in run.samples], position.is_matched) == ([2, 4, 5, 6], True)
