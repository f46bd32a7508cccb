"""An origin tells where a labelled sample came from, so that it can be taken back or corrected.

It is one integer: a hash of the source's name, and below that a tag. The tag tells apart samples
of one source whose times may repeat. It stands for a run of the source's clock, or for a feed.
"""

import sys
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from streamcl.errors import BadSample
from streamcl.numerics.arrays import Doubles, Integers
from streamcl.samples import seconds
from streamcl.sensing.sources import SOURCES_MAX, source_name

_TAGS = 2**32
_EVER = sys.float_info.max


@lru_cache(SOURCES_MAX)
def origin_of(source: str, tag: int = 0) -> int:
    """The origin is never 0, which stands for a sample that was stored without one."""
    return (crc32(source.encode()) % (2**31 - 1) + 1) * _TAGS + tag % _TAGS


def feed_tag(producer: str) -> int:
    """Its high bit keeps it apart from the tags of clock runs, which are counts of samples."""
    return crc32(producer.encode()) | _TAGS // 2


def checked_span(start: Any, end: Any) -> tuple[float, float]:
    first, last = seconds(start, "the span's start"), seconds(end, "the span's end")
    if first > last:
        raise BadSample(f"the span starts at {first!r}, after its end at {last!r}; swap them")
    return first, last


def origin_table(origins: Integers, times: Doubles) -> Doubles:
    """Give each sample's source, tag and time, as [rows, 3]."""
    return np.array([*np.divmod(origins, _TAGS), times]).T


class Selection(NamedTuple):
    """A selection is the samples of a span of time, ends included. None stands for any."""

    source: str | None
    start: float = -_EVER
    end: float = _EVER
    tag: int | None = None

    @classmethod
    def checked(cls, source: Any, start: Any, end: Any) -> "Selection":
        """A source's samples. A `start` or an `end` of None leaves that side open."""
        start, end = -_EVER if start is None else start, _EVER if end is None else end
        return cls(source_name(source), *checked_span(start, end))

    def mask(self, table: Doubles) -> NDArray[np.bool_]:
        """Flag the rows of an `origin_table` that it has."""
        sources, tags, times = table.T
        chosen: NDArray[np.bool_] = (self.start <= times) & (times <= self.end)
        if self.source is not None:
            chosen &= sources == origin_of(self.source) // _TAGS
        return chosen if self.tag is None else chosen & (tags == self.tag % _TAGS)


def out_of_reach(born: Integers, chosen: NDArray[np.bool_]) -> int:
    """Estimate how many samples like the chosen ones were learned, and are no longer held.

    `born` numbers the held samples in the order of learning. Each stands for the nearer half of the
    gap on either side of it.

    >>> out_of_reach(np.array([0, 5, 10, 15, 16]), np.array([False, True, True, False, False]))
    8
    """
    gaps = np.diff(born, prepend=-1).clip(1) - 1
    before = np.where(np.arange(len(born)), gaps / 2, gaps)
    return round(float((before + np.append(gaps[1:], 0) / 2)[chosen].sum()))
