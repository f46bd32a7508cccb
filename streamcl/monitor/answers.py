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

Series = tuple[str, dict[str, str], float | None]
"""A metric's name, with the labels and the value of one of its series."""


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


def answer_series(model: ModelView) -> Iterator[Series]:
    """Give each source's likeliest class, or else its amount for each target and lead."""
    return islice(_all_series(model), SERIES_MAX)


def _all_series(model: ModelView) -> Iterator[Series]:
    targets = model.report.targets
    lone = targets[0].name if len(targets) == 1 else "y"
    for source, (_, answer) in sorted(model.answers.items()):
        if answer.probabilities:
            labels = {"model": model.name, "source": source, "class": str(answer.y)}
            yield "predicted_class", labels, answer.probabilities.get(answer.y)
            continue
        for target, value in _by_target(answer.y, lone).items():
            labels = {"model": model.name, "source": source, "target": str(target)}
            if isinstance(value, Sequence):
                for lead, each in zip(model.leads, value, strict=False):
                    yield "prediction", labels | {"lead": str(lead)}, each
            else:
                yield "prediction", labels, value


def _by_target(y: Any, lone: str) -> Mapping[Any, Any]:
    """Key a regressor's answer by its targets' names or places. `lone` names a bare number."""
    if isinstance(y, Mapping):
        return y
    return dict(enumerate(y)) if isinstance(y, Sequence) else {lone: y}
