"""The models that `streamcl predict` asks, in a saved file or in a service."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import Sample

from streamcl.commands.options import TableOptions
from streamcl.commands.reader import MODELS_MAX
from streamcl.commands.remote import Remote
from streamcl.errors import BadInput, brief
from streamcl.results import TRAITS, Kind, Prediction
from streamcl.wire.refusals import Refused

SOURCES_MAX = 1000
RESENT_ROWS = 704  # A week of quarter hours, and a forecaster's lags.


@dataclass
class ModelHandle:
    """Predicts consecutive rows of a source, whose windows are made of the file's rows alone."""

    predict_many: Callable[..., list[Prediction]]
    features: Sequence[str]
    targets: Sequence[str]
    """Empty for a classifier."""
    window: int | None
    hop: int | None
    encoder: str | None
    leads: int | tuple[int, ...] | None = None
    """A forecaster's, whose `predict_many` takes times."""
    resent: int | None = None
    """How many of a source's rows go again with its next ones, where the model keeps none."""
    _tails: dict[str | None, list[Sample]] = field(default_factory=dict)
    _unused_source: str = field(default_factory=lambda: f"predict-{os.urandom(8).hex()}")

    def predict(self, samples: Sequence[Sample]) -> list[Prediction]:
        source, task = samples[0].source, samples[0].task
        tail = self._tails.get(source, [])
        run = Run("observe", source, [*tail, *samples], 0)
        how: dict[str, Any] = {"source": f"{self._unused_source}-{hash(source)}"}
        if self.leads and (times := run.own_times):  # They place the rows beside the model's own.
            how = {"source": source, "times": times}
        predictions = self.predict_many([s.x for s in run.samples], task=task, detail=True, **how)
        if size := self.window or self.resent:
            if source not in self._tails and len(self._tails) == SOURCES_MAX:
                raise BadInput(f"there are over {SOURCES_MAX:,} sources; check --source-column")
            # Predicting changes nothing, so the next request begins where the latest window did.
            hop = self.hop or 1
            kept = run.samples[max(len(run.samples) - size, 0) // hop * hop :]
            self._tails[source] = [sample.detached() for sample in kept]
        return predictions[len(tail) :]


class ModelPool:
    """Opens each model when a row first names it."""

    def __init__(self, origin: Path | Remote, options: TableOptions) -> None:
        self._origin, self._options = origin, options
        self._handles: dict[str | None, ModelHandle] = {}
        self._clients = ExitStack()

    def get(self, model: str | None) -> ModelHandle:
        if model not in self._handles:
            if len(self._handles) == MODELS_MAX:
                raise BadInput(f"the file names over {MODELS_MAX} models; check --model-column")
            origin = self._origin
            if isinstance(origin, Path):
                handle = _saved(origin, self._options.encoder)
            else:
                handle = self._served(replace(origin, model=model or origin.model))
            self._check(handle)
            self._handles[model] = handle
        return self._handles[model]

    def close(self) -> None:
        self._clients.close()

    def _served(self, remote: Remote) -> ModelHandle:
        with closing(remote.session()) as session:
            status = session.ask({"op": "status", "model": remote.model})
        _check_predicts(status["kind"])
        if not (status["samples"] or status["readings"]):
            raise BadInput(
                f"the service has no model {brief(remote.model)} that has learned anything; "
                "name one with --model, or a saved one with --load"
            )
        client, options = self._clients.enter_context(remote.client()), status["options"]
        if options.get("forecast"):  # A copy takes the rows, as the service's own must not.
            try:
                with TemporaryDirectory() as folder:
                    client.export_model(path := Path(folder, "model.npz"))
                    return _saved(path, self._options.encoder)
            except Refused as refusal:
                if refusal.code != "forbidden":
                    raise
        targets, ahead = [target["name"] for target in status["targets"]], options.get("ahead")
        return ModelHandle(
            client.predict_many,
            status["features"],
            targets,
            options["window"],
            options["hop"],
            options.get("encoder"),
            tuple(ahead) if isinstance(ahead, list) else ahead,
            ahead and RESENT_ROWS,
        )

    def _check(self, handle: ModelHandle) -> None:
        """These options are the model's to decide, so they can only be confirmed."""
        options, kind = self._options, "regressor" if handle.targets else "classifier"
        if options.encoder and not handle.encoder:
            raise BadInput("the model has no encoder; leave --encoder out")
        for name, actual in (("kind", kind), ("window", handle.window), ("hop", handle.hop)):
            if getattr(options, name) not in (None, actual):
                raise BadInput(f"the model's {name} is {actual or 'not set'}; leave --{name} out")


def _check_predicts(kind: Kind | None) -> None:
    if not TRAITS[kind].takes_labels:
        raise BadInput(f"a {kind} predicts nothing; use streamcl watch --load, or streamcl feed")


def _saved(path: Path, encoder: str | None) -> ModelHandle:
    """`encoder` says where the weights of the model's own are now."""
    if not path.is_file():
        raise BadInput(f"there is no file {path}; `streamcl evaluate --save` writes a model")
    from streamcl.service.recovery import read_model

    model = read_model(path)
    _check_predicts(model.kind)
    targets = [target.name for target in model.report().targets]
    options = model.options
    answer: Callable[..., list[Prediction]] = (
        partial(model.observe_many, learns=False) if options.ahead else model.predict_many
    )
    predict_many = answer
    if options.encoder:
        from streamcl.vision.encoder import load_encoder

        embed = load_encoder(encoder or options.encoder, options.encoder_digest).embed_many

        def predict_many(xs: Any, **how: Any) -> list[Prediction]:
            return answer(embed(xs), **how)

    return ModelHandle(
        predict_many,
        model.features,
        targets,
        options.window,
        options.hop,
        options.encoder,
        options.ahead,
    )
