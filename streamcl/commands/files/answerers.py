"""The models that `streamcl predict` asks, in a saved file or in a service."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from streamcl_adapters.table import Sample

from streamcl.commands.files.options import Reading
from streamcl.commands.remote import Remote
from streamcl.errors import BadInput, brief
from streamcl.results import Prediction

MODELS_MAX = 200  # Each has a connection.
SOURCES_MAX = 1000


@dataclass
class Answerer:
    """Answers consecutive rows of a source, whose windows are made of the file's rows alone."""

    predict_many: Callable[..., list[Prediction]]
    features: Sequence[str]
    targets: Sequence[str]
    """Empty for a classifier."""
    window: int | None
    hop: int | None
    _tails: dict[str | None, list[dict[str, Any]]] = field(default_factory=dict)
    _unused_source: str = field(default_factory=lambda: f"predict-{os.urandom(8).hex()}")

    def answer(self, samples: Sequence[Sample]) -> list[Prediction]:
        source, task = samples[0].source, samples[0].task
        tail = self._tails.get(source, [])
        xs = tail + [sample.x for sample in samples]
        answers = self.predict_many(xs, task=task, source=self._unused_source, detail=True)
        if self.window and self.hop:
            if source not in self._tails and len(self._tails) == SOURCES_MAX:
                raise BadInput(f"there are over {SOURCES_MAX:,} sources; check --source-column")
            # Asking changes nothing, so the next request begins where the latest window did.
            self._tails[source] = xs[max(len(xs) - self.window, 0) // self.hop * self.hop :]
        return answers[len(tail) :]


class Answerers:
    def __init__(self, place: Path | Remote, reading: Reading) -> None:
        self._place, self._reading = place, reading
        self._made: dict[str | None, Answerer] = {}
        self._clients = ExitStack()

    def of(self, model: str | None) -> Answerer:
        if model not in self._made:
            if len(self._made) == MODELS_MAX:
                raise BadInput(f"the file names over {MODELS_MAX} models; check --model-column")
            place = self._place
            if isinstance(place, Path):
                answerer = _saved(place)
            else:
                answerer = self._served(replace(place, model=model or place.model))
            self._check(answerer)
            self._made[model] = answerer
        return self._made[model]

    def close(self) -> None:
        self._clients.close()

    def _served(self, remote: Remote) -> Answerer:
        with closing(remote.session()) as session:
            status = session.ask({"op": "status", "model": remote.model})
        if not (status["samples"] or status["readings"]):
            raise BadInput(
                f"the service has no model {brief(remote.model)} that has learned anything; "
                "name one with --model, or a saved one with --load"
            )
        client, options = self._clients.enter_context(remote.client()), status["options"]
        targets = [target["name"] for target in status["targets"]]
        return Answerer(
            client.predict_many, status["features"], targets, options["window"], options["hop"]
        )

    def _check(self, answerer: Answerer) -> None:
        """These options are the model's to decide, so they can only be confirmed."""
        reading, kind = self._reading, "regressor" if answerer.targets else "classifier"
        for name, actual in (("kind", kind), ("window", answerer.window), ("hop", answerer.hop)):
            if getattr(reading, name) not in (None, actual):
                raise BadInput(f"the model's {name} is {actual or 'not set'}; leave --{name} out")


def _saved(path: Path) -> Answerer:
    if not path.is_file():
        raise BadInput(f"there is no file {path}; `streamcl evaluate --save` writes a model")
    from streamcl.service.recovery import read_model

    model = read_model(path)
    targets = [target.name for target in model.report().targets]
    return Answerer(
        model.predict_many, model.features, targets, model.options.window, model.options.hop
    )
