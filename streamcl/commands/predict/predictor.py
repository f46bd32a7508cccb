"""A predictor is a model that `streamcl predict` asks, in a saved file or in a service."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import Sample

from streamcl.commands.options import TableOptions
from streamcl.commands.remote import Remote
from streamcl.commands.saving import saved_model
from streamcl.errors import BadInput, brief
from streamcl.results import TRAITS, Kind, Prediction
from streamcl.wire.refusals import Refused

SOURCES_MAX = 1000
RESENT_ROWS = 704  # A week of quarter hours, and a forecaster's lags.


class Predictor:
    """A predictor answers a source's consecutive rows, with windows made of the file's rows alone.

    A classifier has no `targets`. A forecaster that `is_served` keeps none of the rows.
    """

    def __init__(
        self,
        predict_many: Callable[..., list[Prediction]],
        features: Sequence[str],
        targets: Sequence[str],
        options: Mapping[str, Any],
        is_served: bool,
    ) -> None:
        self.features, self.targets, self.options = features, targets, options
        self.ahead: int | list[int] | None = options.get("ahead")
        self._predict_many, self._is_served = predict_many, is_served
        self._resent_rows = RESENT_ROWS if is_served and self.ahead else options["window"]
        self._tails: dict[
            str | None, list[Sample]
        ] = {}  # These go again with a source's next rows.
        self._unused_source = f"predict-{os.urandom(8).hex()}"

    def confirm(self, flags: TableOptions, has_futures: bool) -> None:
        """Refuse flags that contradict the model, whose own options decide."""
        if flags.encoder and not self.options.get("encoder"):
            raise BadInput("the model has no encoder; leave --encoder out")
        if has_futures and not self.ahead:
            raise BadInput("the model does not forecast; leave --future out")
        if has_futures and self._is_served:
            raise BadInput("--future needs a copy of the model; give an admin's key, or --load")
        own = {**self.options, "kind": "regressor" if self.targets else "classifier"}
        for name in ("kind", "window", "hop"):
            if getattr(flags, name) not in (None, own[name]):
                raise BadInput(
                    f"the model's {name} is {own[name] or 'not set'}; leave --{name} out"
                )

    def predict(self, run: Run) -> list[Prediction]:
        source, tail = run.source, self._tails.get(run.source, [])
        run = run._replace(samples=tail + run.samples)
        how: dict[str, Any] = {"source": f"{self._unused_source}-{hash(source)}"}
        if self.ahead and (times := run.own_times):  # They place the rows beside the model's own.
            how = {"source": source, "times": times}
        if futures := run.futures:
            how["futures"] = futures
        predictions = self._predict_many(run.xs, task=run.samples[-1].task, detail=True, **how)
        if size := self._resent_rows:
            if source not in self._tails and len(self._tails) == SOURCES_MAX:
                raise BadInput(f"there are over {SOURCES_MAX:,} sources; check --source-column")
            # Predicting changes nothing, so the next request begins where the latest window did.
            hop = self.options["hop"] or 1
            kept = run.samples[max(len(run.samples) - size, 0) // hop * hop :]
            self._tails[source] = [sample.detached() for sample in kept]
        return predictions[len(tail) :]


def served_predictor(remote: Remote, encoder: str | None, clients: ExitStack) -> Predictor:
    with closing(remote.session()) as session:
        status = session.ask({"op": "status", "model": remote.model})
    _check_predicts(status["kind"])
    if not (status["samples"] or status["readings"]):
        raise BadInput(
            f"the service has no model {brief(remote.model)} that has learned anything; "
            "name one with --model, or a saved one with --load"
        )
    client, options = clients.enter_context(remote.client()), status["options"]
    if options.get("forecast"):  # A copy takes the rows, as the service's own must not.
        try:
            with TemporaryDirectory() as folder:
                client.export_model(path := Path(folder, "model.npz"))
                return saved_predictor(path, encoder)
        except Refused as refusal:
            if refusal.code != "forbidden":
                raise
    targets = [target["name"] for target in status["targets"]]
    return Predictor(client.predict_many, status["features"], targets, options, is_served=True)


def saved_predictor(path: Path, encoder: str | None) -> Predictor:
    """`encoder` says where the weights of the model's own are now."""
    model = saved_model(path, written_by="evaluate")
    _check_predicts(model.kind)
    options, targets = model.options, [target.name for target in model.report().targets]
    answer: Callable[..., list[Prediction]] = (
        partial(model.observe_many, learns=False) if options.ahead else model.predict_many
    )
    predict_many = answer
    if options.encoder:
        from streamcl.vision.encoder import load_encoder

        embed = load_encoder(encoder or options.encoder, options.encoder_digest).embed_many

        def predict_many(xs: Any, **how: Any) -> list[Prediction]:
            return answer(embed(xs), **how)

    return Predictor(predict_many, model.features, targets, options.as_dict(), is_served=False)


def _check_predicts(kind: Kind | None) -> None:
    if not TRAITS[kind].takes_labels:
        raise BadInput(f"a {kind} predicts nothing; use streamcl watch --load, or streamcl feed")
