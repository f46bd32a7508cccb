"""What the service publishes about itself. Other threads read these, so none is ever changed.

Times are Unix times in seconds. Totals count from the service's start, unless they say otherwise.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from streamcl.results import EventKind, Label, Prediction, Report
from streamcl.wire.replies import SnapshotInfo

MARKS_MAX = 64  # For each model; `with_mark` says which is dropped.
LATENCY_BOUNDS_S = (25e-6, 1e-4, 25e-5, 5e-4, 1e-3, 25e-4, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0)

MarkKind = Literal[EventKind, "forgetting", "collapse", "input", "rollback", "freeze"]
Answer = tuple[float, Prediction]
"""A prediction, after the time at which it was given."""


class Mark(Struct, kw_only=True, frozen=True):
    """An event, or something that an operator did, with the time at which it happened."""

    time: float
    kind: str
    """A `MarkKind`, or "restart". The history stores marks, by these fields' names."""
    message: str
    source: str | None = None


class Latency(Struct, kw_only=True, frozen=True):
    """How long the requests of one op took to answer."""

    counts: Sequence[int]
    """One more than there are bounds: a request adds 1 at `bisect_left(LATENCY_BOUNDS_S, s)`."""
    total_s: float


class ModelView(Struct, kw_only=True, frozen=True):
    """What the service publishes about one model."""

    name: str
    report: Report
    """The latest that was computed, which may trail the totals."""
    samples_total: int = 0
    """Labelled samples over the model's life. Unlike `report.samples`, rollback never lowers it."""
    predictions_total: int = 0
    unknown_inputs_total: int = 0
    """Inputs that had an unknown key, or no usable value."""
    pending_labels: int = 0
    expired_labels_total: int = 0
    frozen: bool = False
    idle: bool = False
    """Whether it has left memory until its next request."""
    created_time: float | None = None
    """This tells it from an earlier model of the same name."""
    last_sample_time: float | None = None
    checkpoint_time: float | None = None
    events_total: Mapping[MarkKind, int] = {}
    marks: Sequence[Mark] = ()
    """At most `MARKS_MAX`, oldest first."""
    snapshots: Sequence[SnapshotInfo] = ()
    answers: Mapping[str, Answer] = {}
    """The latest, by source."""
    leads: Sequence[int] = ()
    """The steps ahead that a forecaster answers for."""


class ServiceView(Struct, kw_only=True, frozen=True):
    """The whole service. The keys of its mappings are its own words, never a client's."""

    ready: bool = False
    """True once recovery is done."""
    models: Sequence[ModelView] = ()
    failed_models: Mapping[str, str] = {}
    """Models that were set aside, by name, each with the cause."""
    rejected_total: Mapping[str, int] = {}
    """Refused requests by error code. A code listed with 0 lets an alert see its first refusal."""
    latency: Mapping[str, Latency] = {}
    """By op."""
    checkpoint_errors_total: int = 0
    storage_failing: bool = False
    """True while learning is refused because the state folder cannot be written."""


def with_mark(marks: Sequence[Mark], mark: Mark) -> tuple[Mark, ...]:
    """Add a mark. Past MARKS_MAX, the source with the most loses its oldest, or else the kind.

    So one that flaps pushes out only its own. An alarm that has not ended is the last to go.
    """
    kept = [*marks, mark]
    if len(kept) > MARKS_MAX:
        counts = Counter(each.source or each.kind for each in kept)
        alarms = {each.source: each for each in kept if each.kind == "alarm"}
        ends = {each.source: each.time for each in kept if each.kind in ("cleared", "accept")}
        open_ = {each for source, each in alarms.items() if ends.get(source, 0) < each.time}
        kept.remove(max(kept, key=lambda m: (m not in open_, counts[m.source or m.kind])))
    return tuple(kept)


def label_texts(labels: Sequence[Label]) -> list[str]:
    """Spell class labels so that no two look alike: two equal series would spoil a scrape.

    >>> label_texts([1, "a"]), label_texts([1, "1"])
    (['1', 'a'], ['1', "'1'"])
    """
    texts = [str(label) for label in labels]
    return texts if len(set(texts)) == len(texts) else [repr(label) for label in labels]
