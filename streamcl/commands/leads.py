"""The flag `--ahead` gives a forecast's leads, in steps or as durations."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from streamcl.errors import BadInput, brief

if TYPE_CHECKING:
    from streamcl_adapters.tables.sample import Sample

_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_UNITS_S)})?")


def duration_s(text: str) -> float | None:
    """The seconds in a number with a unit of time, or None for other text."""
    found = _AMOUNT.fullmatch(text.lower())
    return float(found[1]) * _UNITS_S[found[2]] if found and found[2] else None


def forecast_options(
    ahead: str | None,
    targets: Sequence[str] | None,
    wanted: Mapping[str, Any],
    samples: Sequence["Sample"] = (),
) -> dict[str, Any]:
    """The model's options for `--ahead`. A duration needs `every`, or samples that show it.

    >>> forecast_options("1-3,2h", ["kw"], {"every": 900})
    {'forecast': ['kw'], 'ahead': [1, 2, 3, 8]}
    """
    if not ahead:
        return {}
    if not targets:
        raise BadInput("--ahead needs --target, to name what is forecast")
    options: dict[str, Any] = {"forecast": targets}
    every, leads = wanted.get("every"), set[int]()
    if not every and re.search("[a-zA-Z]", ahead):
        every = options["every"] = _step_s(samples)
    for part in ahead.split(","):
        first, last = (part.split("-", 1) * 2)[:2]
        unit = re.sub(r"[\d. ]", "", last) * first.strip().isdigit()  # As in 1-24h.
        span = range(_steps(first + unit, ahead, every), _steps(last, ahead, every) + 1)
        if not span:
            raise BadInput(f"--ahead is {brief(ahead)}; put the nearer lead first, as in 1-24")
        leads.update(span[:10_000])  # The model refuses far fewer.
    return options | {"ahead": sorted(leads) if re.search("[-,]", ahead) else leads.pop()}


def _steps(text: str, ahead: str, every: float | None) -> int:
    text = text.strip()
    if (seconds := duration_s(text)) is None:
        if text.isdecimal() and len(text) < 10 and int(text):
            return int(text)
        raise BadInput(
            f"--ahead is {brief(ahead)}; give steps from 1, or durations, such as 6, 1-24 or 6h"
        )
    if not isinstance(every, int | float) or not every > 0:
        raise BadInput(
            f"--ahead {text} needs the time between readings, and no dates show it; give it, as in "
            "--option every=15min, or count steps"
        )
    if not seconds or not math.isclose(
        steps := round(seconds / every), seconds / every, rel_tol=0.01
    ):
        raise BadInput(
            f"--ahead {text} is no whole number of the steps, which are {every:g} s long"
        )
    return steps


def _step_s(samples: Sequence["Sample"]) -> float | None:
    """The usual time between one source's samples, if their times are dates."""
    from streamcl.sensing.seasons import UNIX_MAX_S, UNIX_MIN_S
    from streamcl.sensing.steps import usual_interval

    timed = [
        (s.source or "", s.time) for s in samples if s.time and UNIX_MIN_S <= s.time < UNIX_MAX_S
    ]
    intervals = [b[1] - a[1] for a, b in pairwise(sorted(set(timed))) if a[0] == b[0]]
    return usual_interval(intervals) if intervals else None
