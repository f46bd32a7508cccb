"""What a model answers with. The library and the client share these types, so they stay light."""

import math
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from streamcl.errors import brief

Kind = Literal["classifier", "regressor", "detector"]
Label = bool | int | str
SuspectReason = Literal["stuck", "absent", "out_of_range"]
EventKind = Literal[
    "drift", "novelty", "boundary", "capacity", "alarm", "suspect", "silent", "cleared", "accept"
]

FORGETTING_ALERT = 0.10
COLLAPSE_ALERT = 0.25


class Traits(NamedTuple):
    """What a kind of model can do. Code outside the model asks this, and not the kind's name."""

    takes_labels: bool = True
    """Whether it learns from labelled samples, and so has predictions and scores."""
    has_alarms: bool = False
    """Whether each of its answers has an anomaly score, whatever its options."""


TRAITS: dict[Kind | None, Traits] = {
    None: Traits(),  # The first label has yet to decide the kind.
    "classifier": Traits(),
    "regressor": Traits(),
    "detector": Traits(takes_labels=False, has_alarms=True),
}


class Prediction(Struct, kw_only=True, gc=False):
    """One answer. For regression, `y`, `lower` and `upper` have the form of the targets."""

    ready: bool = False
    """False until the model has learned from a label, and for an input with no usable value.
    `y` is then None."""
    y: Any = None
    probabilities: dict[Label, float] = {}
    uncertainty: float | None = None
    """The posterior's standard deviation of the output, in logits or in the targets' spreads."""
    novelty: float | None = None
    """From 0 to 1: the share of earlier inputs that were less unusual than this one."""
    lower: Any = None
    upper: Any = None
    """With `lower`, a 90% interval."""
    suspect: list[str] = []
    """Features that are stuck, absent or far out of range."""
    task: str | None = None
    """The task that the answer is for, which matters when it was inferred."""
    unknown: list[str] = []
    """The keys that were not used: never taught, or text where numbers were. At most 100."""
    wants_label: bool = False
    """Under a `label_budget`: a label for this observed sample would teach more than most."""
    anomaly: float | None = None
    """How far the source is from its normal running. The alarm starts at 1."""
    alarm: bool = False
    causes: list[str] = []
    """The features most to blame for the alarm, worst first."""
    measured: dict[str, float] = {}
    expected: dict[str, float] = {}
    """The latest value of each of `causes`, and what normal running would have given."""
    since: float | None = None
    """When the alarm began, by the reading's own time. With no time, its number stands in."""


class Period(Struct, kw_only=True):
    """A task, or a stretch of the stream, scored on the probes that were set aside during it.

    A score is an accuracy for a classifier and a mean absolute error for a regressor.
    """

    task: str
    start: int
    end: int
    """With `start`, the span of sample numbers."""
    closed: bool
    probes: int
    score: float | None
    reference: float | None
    """The score when the period closed."""
    drop: float | None
    """How much worse `score` is than `reference`, as a fraction; below 0 when it improved."""
    drop_error: float | None
    """The standard error of `drop`."""


class Fall(Struct, kw_only=True):
    """A score that is worse than it was: an accuracy, a recall or a mean absolute error."""

    figure: str
    """What was scored, in words."""
    before: float
    now: float
    size: float
    """The fall less a margin for chance. A regressor's is in its targets' standard deviations."""


class ClassScore(Struct, kw_only=True):
    """One class: how often it was taught, how well it was served of late, and what is kept."""

    label: Label
    count: int
    recall: float | None
    precision: float | None
    probes: int = 0
    retained_recall: float | None = None
    """Its recall now, on its probes from the whole past."""
    forgetting: float | None = None
    """How far its recall on the reference probes has fallen, less a margin."""


class TargetScore(Struct, kw_only=True):
    """The mean absolute errors of one regression target, in its own unit."""

    name: str
    count: int
    recent_error: float | None
    baseline_error: float | None
    retained_error: float | None


class LayerSigma(Struct, kw_only=True):
    """Quantiles of a layer's sigmas, as shares of the prior's: near 0, little more is learned."""

    layer: str
    p10: float
    p50: float
    p90: float


class Suspect(Struct, kw_only=True):
    """A sensor that looks broken as of its source's latest reading."""

    source: str
    feature: str
    reason: SuspectReason
    readings: int
    """For how many readings in a row."""


class Trace(Struct, kw_only=True):
    """A trace holds the latest values of an alarm's causes, oldest first, with None for a gap."""

    times: list[float] = []
    measured: dict[str, list[float | None]] = {}
    expected: dict[str, list[float | None]] = {}


class Alarm(Struct, kw_only=True):
    """A source that is in alarm as of its latest reading. Its fields are as in a Prediction."""

    source: str
    anomaly: float
    causes: list[str]
    readings: int
    """For how many readings in a row."""
    measured: dict[str, float] = {}
    expected: dict[str, float] = {}
    since: float = 0.0
    trace: Trace | None = None
    """Only the ten worst alarms have one."""


class Blamed(Protocol):
    """This is anything that has an alarm's causes, with their values."""

    causes: list[str]
    measured: dict[str, float]
    expected: dict[str, float]


def described(alarm: Blamed) -> str:
    """An alarm's causes in words, with as many digits as tell each value from the expected one.

    >>> described(Prediction(causes=["hz"], measured={"hz": 49.9871}, expected={"hz": 50.0}))
    "'hz' is 49.987, expected 50"
    """
    parts = []
    for name in alarm.causes:
        if name not in alarm.measured or name not in alarm.expected:
            parts.append(brief(name))
            continue
        measured, expected = alarm.measured[name], alarm.expected[name]
        gap = abs(measured - expected)
        digits = max(4, 2 + int(math.log10(max(abs(measured) / gap, 1)))) if gap else 4
        parts.append(f"{brief(name)} is {measured:.{digits}g}, expected {expected:.{digits}g}")
    return "; ".join(parts)


class Silence(Struct, kw_only=True):
    """A source that has sent nothing for far longer than it usually pauses."""

    source: str
    since: float
    """The time of its latest reading."""


class Retraction(Struct, kw_only=True, frozen=True):
    """A retraction counts the samples that `retract` was asked for."""

    retracted: int
    out_of_reach: int
    """About how many more there were, which the replay buffer no longer holds."""

    def __str__(self) -> str:
        left = f", and about {self.out_of_reach:,} more had left the replay buffer"
        return f"{self.retracted:,} of the samples were taken back" + left * bool(self.out_of_reach)


class Curve(Struct):
    """A curve is a series' values at some times. A forecast's has a 90% interval too."""

    times: list[float]
    values: list[float]
    lower: list[float] = []
    upper: list[float] = []


class Forecast(Struct, kw_only=True):
    """This is how one target of one source is forecast. Errors are recent, and in its own unit."""

    source: str
    target: str
    error: float | None
    baseline_error: float | None
    baseline: str
    """What the best naive forecast repeats, such as "last week"."""
    measured: Curve
    curves: list[Curve]
    """The latest forecast whose truth has all come, and the very latest."""


class Report(Struct, kw_only=True):
    """How a model is doing. A figure is None while evidence is short, and `reasons` says why."""

    kind: Kind | None = None
    samples: int = 0
    probes: int = 0
    recent_accuracy: float | None = None
    baseline_accuracy: float | None = None
    retained_accuracy: float | None = None
    recent_error: float | None = None
    baseline_error: float | None = None
    retained_error: float | None = None
    relative_error: float | None = None
    """`recent_error`, in the targets' standard deviations."""
    error_over_naive: float | None = None
    """A forecaster's error over the best naive forecast's, as the mean of its sources' targets."""
    forecasts: list[Forecast] = []
    """At most 12, worst first."""
    backward_transfer: float | None = None
    forgetting: float | None = None
    forgetting_fall: Fall | None = None
    """The fall whose size is `forgetting`."""
    collapse: float | None = None
    """How far the latest answers, or those for a class, score under the reference."""
    collapse_fall: Fall | None = None
    drift_accepted_samples: int = 0
    """The count of samples at the latest `accept_drift`."""
    recent_loss: float | None = None
    calibration_error: float | None = None
    interval_coverage: float | None = None
    free_capacity: float | None = None
    """The share of the fullest layer's weights that no closed task owns; None without "prn"."""
    reasons: dict[str, str] = {}
    task: str = "default"
    tasks: list[str] = []
    matrix: list[list[float | None]] = []
    """Row i holds the score of each of `tasks` when task i last closed; the open task's is now."""
    periods: list[Period] = []
    classes: list[ClassScore] = []
    targets: list[TargetScore] = []
    relies_on: dict[str, float] = {}
    """The ten inputs that most move the linear model's answers, each with its share."""
    sigma: list[LayerSigma] = []
    remembered: int = 0
    """Samples held for rehearsal."""
    memory_bytes: int = 0
    drift_events: int = 0
    novelty_events: int = 0
    readings: int = 0
    """Raw readings taken, with a label or without."""
    readings_refused: int = 0
    """Those of sources that there was no room for."""
    observed: int = 0
    """Observed readings, or windows, that wait for a label."""
    observed_expired: int = 0
    suspects: list[Suspect] = []
    """At most 100."""
    saturated: list[str] = []
    """Features with so many categories that further ones count as missing."""
    sources: int = 0
    """Those that still send readings."""
    sources_learning: int = 0
    """Those whose normal running is still being learned."""
    sources_in_alarm: int = 0
    alarms: list[Alarm] = []
    """At most 100, worst first."""
    anomaly: float | None = None
    """The highest of any source."""
    sources_silent: int = 0
    silent: list[Silence] = []
    """At most 100, the latest to fall silent first."""
    spikes: int = 0
    """Lone readings far from what was expected, which raise no alarm."""


COUNTERS = ("readings", "readings_refused", "observed_expired")
"""The fields of a Report that only a rollback lowers, and that are exported as counters."""


class Event(Struct, kw_only=True, frozen=True):
    """Something that an operator should hear of, found at sample number `samples`."""

    kind: EventKind
    samples: int
    message: str
    source: str | None = None
    """The source that it is about, if there is one."""
