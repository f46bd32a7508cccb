"""One run of `streamcl feed`."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, replace
from functools import partial

from streamcl_adapters.service import resuming
from streamcl_adapters.service.feeder import Feeder
from streamcl_adapters.service.models import Wanted, prepared
from streamcl_adapters.service.pipeline import Pipeline
from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.table import Sample, Table

from streamcl.client.link import Link
from streamcl.commands.files.options import Labelling, Reading
from streamcl.commands.files.reading import Walk, by_model, open_table
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import counted, say, tell
from streamcl.errors import BadInput, brief

HELD_ROWS_MAX = 20_000  # For all models together, while their batches fill.
_SLEEP_S_MIN = 0.002


class Feeding:
    def __init__(
        self, reading: Reading, labelling: Labelling, remote: Remote, speed: float | None
    ) -> None:
        self._reading, self._labelling, self._remote = reading, labelling, remote
        self._speed = speed
        self._link = Link(remote.connect, remote.key, remote.server_key)
        self._pipeline = Pipeline(self._link, remote.timeout_s, self._stalled)
        self._is_patient = False
        self._taught = Counter[str]()
        self._last_place = ""
        self._models: dict[str, tuple[Planner, Feeder]] = {}
        self._due: tuple[float, float] | None = None  # A row's time, and when it was to be sent.

    def run(self, follow: bool, again: bool) -> None:
        with closing(self._link):
            try:
                names = self._feed_file(follow, again, ())
                while follow:
                    say(f"{self._reading.file} was rotated or emptied; reading it from the start.")
                    names = self._feed_file(follow, True, names)
            except (BadInput, OSError, KeyboardInterrupt):
                if taught := self._taught.total():
                    say(f"Stopped after {counted(taught, 'row')}, at {self._last_place}.")
                raise
            for model in self._models:
                self._tell_total(model)

    def _feed_file(self, follow: bool, again: bool, names: Sequence[str]) -> Sequence[str]:
        """Returns the names of its columns."""
        reading, labels = self._reading, self._labelling.labels
        status = self._pipeline.ask({"op": "status", "model": self._remote.model})
        status = {} if reading.model_column else status
        self._is_patient = follow
        with open_table(
            reading,
            labels=labels,
            timed=self._speed is not None,
            live=True,
            follow=follow,
            names=names,
            model_kind=status.get("kind"),
            known=status.get("features", ()),
        ) as table:
            walk, self._models = Walk(table, reading.strict), {}
            try:
                for batch in walk.batches(self._flush):
                    for part in self._paced(batch):
                        self._take(part, table, walk, again)
            except BadInput as error:
                if type(error) is BadInput:  # The file is at fault, so what came before is sound.
                    self._flush()
                raise
            for planner, feeder in self._models.values():
                for run in planner.rest():
                    feeder.take(run)
            self._flush()
            walk.sum_up()
            if not follow:
                walk.require_labels(labels is not None)
            return table.rows.names

    def _take(self, samples: list[Sample], table: Table, walk: Walk, again: bool) -> None:
        for model, own in by_model(samples, self._remote.model).items():
            if model not in self._models:
                self._models[model] = self._begin(model, table, walk, again)
            planner, feeder = self._models[model]
            for run in planner.runs(own):
                feeder.take(run)
        if sum(feeder.held for _, feeder in self._models.values()) > HELD_ROWS_MAX:
            self._flush()

    def _begin(self, model: str, table: Table, walk: Walk, again: bool) -> tuple[Planner, Feeder]:
        assert table.targets
        reading, kind = self._reading, table.targets.kind
        status = prepared(self._pipeline, model, Wanted(kind, reading.window, reading.hop))
        if status.get("frozen"):
            raise BadInput(f"{brief(model)} is frozen; let it learn with: streamcl freeze --off")
        options, (labels, delay) = status.get("options", {}), astuple(self._labelling)
        if delay and options and delay >= min(options["observed_max"], options["observed_age_s"]):
            raise BadInput(f"{brief(model)} keeps too few observed readings for --delay {delay}")
        if table.rows.is_regular:
            # Whatever changes the steps makes it another feed.
            settings = replace(reading, file="", strict=False, kind=None, window=None, hop=None)
            given = {name: value for name, value in vars(settings).items() if value}
            text = repr((sorted(given.items()), delay, labels and os.path.realpath(labels)))
            names = resuming.names_for(table.survey.first, reading.file, text)
            is_new = not (status["samples"] or status["readings"])  # Or it was dropped since.
            numbering = resuming.numbering_for(self._pipeline, model, names, again or is_new)
        else:
            numbering = resuming.fresh_numbering()
        if numbering.steps:
            say(f"{brief(model)} has had this file before: going on from where that stopped.")
        settled = partial(self._settled, model, walk, table.rows.unit)
        feeder = Feeder(self._pipeline, model, kind, numbering, settled)
        return Planner(options.get("window"), delay, labels is not None), feeder

    def _settled(
        self, model: str, walk: Walk, unit: str, run: Run, refusal: BadInput | None
    ) -> None:
        walk.settle(run.samples[-1], refusal)
        if refusal is None and run.op in ("learn", "label"):
            self._taught[model] += len(run.samples)
            self._last_place = f"{unit} {run.samples[-1].line}"

    def _paced(self, batch: list[Sample]) -> Iterator[list[Sample]]:
        """A time that goes back is passed without a wait, and so are rows that were fed before."""
        if self._speed is None:
            yield batch
            return
        for sample in batch:
            recorded, now = sample.time or 0.0, time.monotonic()
            before, due = self._due or (recorded, now)
            due += max(recorded - before, 0) / self._speed
            if any(feeder.to_pass for _, feeder in self._models.values()):
                due = now
            self._due = recorded, due
            if due - now > _SLEEP_S_MIN:
                self._flush()
                time.sleep(max(due - time.monotonic(), 0))
            yield [sample]

    def _flush(self) -> None:
        for _, feeder in self._models.values():
            feeder.flush()
        self._pipeline.drain()

    def _stalled(self, cause: Exception) -> None:
        if not self._is_patient:
            raise cause
        say(f"Still trying: {cause}")

    def _tell_total(self, model: str) -> None:
        status = self._pipeline.ask({"op": "status", "model": model})
        has_window = status.get("options", {}).get("window")
        taught = counted(self._taught[model], "reading" if has_window else "sample")
        total = counted(status["samples"], "window") if has_window else f"{status['samples']:,}"
        tell(f"Taught {taught} to {brief(model)}, which now has {total}.")
        if passed := self._models[model][1].passed:
            say(f"It had {passed:,} of the rows before; --again would teach them once more.")
