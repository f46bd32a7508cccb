"""Each source's latest answer, and the series that show it."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from streamcl.monitor.view import Answer, ModelView
from streamcl.results import Prediction

SERIES_MAX = 1000  # For each model, over all its sources, targets and leads.
SOURCES_MAX = 50  # For each model.
QUIET_S = 600  # Past that limit, a source that has been quiet for this long gives up its place.

Series = tuple[dict[str, str], float | None]


class LatestAnswers(OrderedDict[str, Answer]):
    """One model's latest answers, by source. The quietest comes first."""

    def note(self, source: str, prediction: Prediction, now: float) -> None:
        if source in self:
            self.move_to_end(source)
        elif len(self) >= SOURCES_MAX:
            if now - next(iter(self.values()))[0] < QUIET_S:
                return
            self.popitem(last=False)
        self[source] = now, prediction


def amounts(model: ModelView) -> Iterator[Series]:
    """A regressor's series: one for each source and target, and for each lead of several."""
    return islice(_amounts(model), SERIES_MAX)


def _amounts(model: ModelView) -> Iterator[Series]:
    targets = model.report.targets
    lone = targets[0].name if len(targets) == 1 else "y"
    for source, (_, answer) in sorted(model.answers.items()):
        if not answer.probabilities:
            for target, value in _named(answer.y, lone):
                labels = {"model": model.name, "source": source, "target": str(target)}
                if isinstance(value, Sequence):
                    for lead, each in zip(model.leads, value, strict=False):
                        yield labels | {"lead": str(lead)}, each
                else:
                    yield labels, value


def classes(model: ModelView) -> Iterator[Series]:
    """A classifier's series: the probability of each source's likeliest class."""
    for source, (_, answer) in model.answers.items():
        if answer.probabilities:
            labels = {"model": model.name, "source": source, "class": str(answer.y)}
            yield labels, answer.probabilities.get(answer.y)


def _named(y: Any, lone: str) -> Iterator[tuple[object, Any]]:
    if isinstance(y, Mapping):
        return iter(y.items())
    return enumerate(y) if isinstance(y, Sequence) else iter([(lone, y)])
