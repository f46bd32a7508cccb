"""One run of `streamcl feed`."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple
from functools import partial

from streamcl_adapters.feed.feeder import Feeder
from streamcl_adapters.feed.progress import feed_names, find_progress, unnamed_progress
from streamcl_adapters.provisioning import ModelSpec, ensure_model
from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.table import Sample, Table

from streamcl.commands.files.options import Labelling, Reading
from streamcl.commands.files.reading import Walk, by_model, open_table
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import counted, say, tell
from streamcl.errors import BadInput, brief

BUFFERED_ROWS_MAX = 20_000  # For all models together, while their batches fill.
_SLEEP_S_MIN = 0.002


def identifying_options(reading: Reading) -> dict[str, object]:
    """The options that change a file's steps, and so make it another feed.

    The keys, and the `repr` of the values, are a stored format: see `feed_names`.
    """
    return {
        "day_first": reading.day_first,
        "decimal": reading.decimal,
        "encoding": reading.encoding,
        "every": reading.every,
        "features": reading.features,
        "header": reading.header,
        "ignore": reading.ignore,
        "keep": reading.keep,
        "max_age_s": reading.max_age_s,
        "missing": reading.missing,
        "model_column": reading.model_column,
        "separator": reading.separator,
        "sheet": reading.sheet,
        "source_column": reading.source_column,
        "targets": reading.targets,
        "task_column": reading.task_column,
        "time": reading.time,
    }


class Feeding:
    def __init__(
        self, reading: Reading, labelling: Labelling, remote: Remote, speed: float | None
    ) -> None:
        self._reading, self._labelling, self._remote = reading, labelling, remote
        self._speed = speed
        self._session = remote.session(on_timeout=self._on_timeout)
        self._is_following = False
        self._taught = Counter[str]()
        self._last_place = ""
        self._models: dict[str, tuple[Planner, Feeder]] = {}
        self._due: tuple[float, float] | None = None  # A row's time, and when it was to be sent.

    def run(self, follow: bool, again: bool) -> None:
        with closing(self._session):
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
        status = self._session.ask({"op": "status", "model": self._remote.model})
        status = {} if reading.model_column else status
        self._is_following = follow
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
                        self._add(part, table, walk, again)
            except BadInput as error:
                if type(error) is BadInput:  # The file is at fault, so what came before is sound.
                    self._flush()
                raise
            for planner, feeder in self._models.values():
                for run in planner.rest():
                    feeder.add(run)
            self._flush()
            walk.sum_up()
            if not follow:
                walk.require_labels(labels is not None)
            return table.rows.names

    def _add(self, samples: list[Sample], table: Table, walk: Walk, again: bool) -> None:
        for model, own in by_model(samples, self._remote.model).items():
            if model not in self._models:
                self._models[model] = self._begin(model, table, walk, again)
            planner, feeder = self._models[model]
            for run in planner.runs(own):
                feeder.add(run)
        if sum(feeder.buffered for _, feeder in self._models.values()) > BUFFERED_ROWS_MAX:
            self._flush()

    def _begin(self, model: str, table: Table, walk: Walk, again: bool) -> tuple[Planner, Feeder]:
        assert table.targets
        reading, kind = self._reading, table.targets.kind
        status = ensure_model(self._session, model, ModelSpec(kind, reading.window, reading.hop))
        if status.get("frozen"):
            raise BadInput(f"{brief(model)} is frozen; let it learn with: streamcl freeze --off")
        options, (labels, delay) = status.get("options", {}), astuple(self._labelling)
        if delay and options and delay >= min(options["observed_max"], options["observed_age_s"]):
            raise BadInput(f"{brief(model)} keeps too few observed readings for --delay {delay}")
        if table.rows.is_regular:
            rows = table.survey.first
            names = feed_names(rows, reading.file, identifying_options(reading), delay, labels)
            is_new = not (status["samples"] or status["readings"])  # Or it was dropped since.
            progress = find_progress(self._session, model, names, again or is_new)
        else:
            progress = unnamed_progress()
        if progress.steps:
            say(f"{brief(model)} has had this file before: going on from where that stopped.")
        on_result = partial(self._on_result, model, walk, table.rows.unit)
        feeder = Feeder(self._session, model, kind, progress, on_result)
        return Planner(options.get("window"), delay, labels is not None), feeder

    def _on_result(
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
            if any(feeder.steps_to_skip for _, feeder in self._models.values()):
                due = now
            self._due = recorded, due
            if due - now > _SLEEP_S_MIN:
                self._flush()
                time.sleep(max(due - time.monotonic(), 0))
            yield [sample]

    def _flush(self) -> None:
        for _, feeder in self._models.values():
            feeder.flush()
        self._session.flush()

    def _on_timeout(self, cause: Exception) -> None:
        if not self._is_following:
            raise cause
        say(f"Still trying: {cause}")

    def _tell_total(self, model: str) -> None:
        status = self._session.ask({"op": "status", "model": model})
        has_window = status.get("options", {}).get("window")
        taught = counted(self._taught[model], "reading" if has_window else "sample")
        total = counted(status["samples"], "window") if has_window else f"{status['samples']:,}"
        tell(f"Taught {taught} to {brief(model)}, which now has {total}.")
        if skipped := self._models[model][1].labels_skipped:
            say(f"It had {skipped:,} of the rows before; --again would teach them once more.")
