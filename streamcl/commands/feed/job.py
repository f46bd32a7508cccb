"""One run of `streamcl feed`."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from streamcl_adapters.feed.feeder import Feeder
from streamcl_adapters.feed.progress import (
    OtherFile,
    feed_names,
    find_progress,
    naming_rows,
    unnamed_progress,
)
from streamcl_adapters.provisioning import ModelSpec, ensure_model
from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.self_labelled import unlabelled
from streamcl_adapters.tables.table import Table

from streamcl.commands.options import (
    LabelOptions,
    TableOptions,
    forecast_options,
)
from streamcl.commands.reader import TableReader, by_model, open_table
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import counted, say, tell
from streamcl.errors import BadInput, brief
from streamcl.results import TRAITS

BUFFERED_ROWS_MAX = 20_000  # For all models together, while their batches fill.
_SLEEP_S_MIN = 0.002


def identifying_options(options: TableOptions) -> dict[str, object]:
    """The options that change a file's steps, and so make it another feed.

    The keys, and the `repr` of the values, are a stored format: see `feed_names`.
    """
    return {
        "day_first": options.day_first,
        "decimal": options.decimal,
        "encoding": options.encoding,
        "every": options.every,
        "features": options.features,
        "header": options.header,
        "ignore": options.ignore,
        "keep": options.keep,
        "max_age_s": options.max_age_s,
        "missing": options.missing,
        "model_column": options.model_column,
        "separator": options.separator,
        "sheet": options.sheet,
        "source_column": options.source_column,
        "targets": options.targets,
        "task_column": options.task_column,
        "time": options.time,
    }


class FeedJob:
    """Sends the steps of each model that the file names, through one session."""

    def __init__(
        self,
        options: TableOptions,
        labelling: LabelOptions,
        remote: Remote,
        wanted: dict[str, Any],
        speed: float | None,
    ) -> None:
        self._options, self._labelling, self._remote = options, labelling, remote
        self._wanted, self._speed = wanted, speed
        self._session = remote.session(on_timeout=self._on_timeout)
        self._is_following = self._has_stopped = False
        self._other_rounds: set[str] = set()
        self._taught = Counter[str]()
        self._counted_ops: tuple[str, ...] = ("learn", "label")
        self._last_place = ""
        self._models: dict[str, tuple[Planner, Feeder]] = {}
        self._due: tuple[float, float] | None = None  # A row's time, and when it was to be sent.

    def run(self, follow: bool, again: bool) -> None:
        with closing(self._session):
            try:
                names = self._feed_file(follow, again, ())
                while follow:
                    say(f"{self._options.file} was rotated or emptied; reading it from the start.")
                    names = self._feed_file(follow, True, names)
            except (BadInput, OSError, KeyboardInterrupt):
                if taught := self._taught.total():
                    say(f"Stopped after {counted(taught, 'row')}, at {self._last_place}.")
                raise
            for model in self._models:
                self._tell_total(model)

    def _feed_file(self, follow: bool, again: bool, names: Sequence[str]) -> Sequence[str]:
        """Returns the names of its columns. A file that only begins like another is read twice."""
        while True:
            try:
                return self._try_file(follow, again, names)
            except OtherFile as error:
                self._other_rounds.add(str(error))
                self._session.flush()
                say(f"{self._options.file} begins like a file that was fed before, but differs.")

    def _try_file(self, follow: bool, again: bool, names: Sequence[str]) -> Sequence[str]:
        options, labels = self._options, self._labelling.labels
        status = self._session.ask({"op": "status", "model": self._remote.model})
        status = {} if options.model_column else status
        encoder = self._wanted.get("encoder") or status.get("options", {}).get("encoder")
        self._is_following = follow
        kind = options.kind or status.get("kind")
        is_labelled = TRAITS[kind].takes_labels
        if not is_labelled and (labels or self._labelling.delay):
            raise BadInput(f"a {kind} takes no labels; leave --labels and --delay out")
        if not is_labelled or self._labelling.ahead:
            self._counted_ops = ("observe",)
        forecast = status.get("options", {}).get("forecast") or ()
        if forecast and not self._labelling.ahead:
            ahead = status["options"]["ahead"]
            raise BadInput(f"{brief(self._remote.model)} forecasts; feed it with --ahead {ahead}")
        with open_table(
            replace(options, encoder=encoder),
            labelling=self._labelling,
            timed=self._speed is not None,
            labelled=is_labelled,
            live=True,
            follow=follow,
            names=names,
            model_kind=status.get("kind"),
            known=[name for name in status.get("features", ()) if name not in forecast],
        ) as table:
            reader, self._models = TableReader(table, options.strict), {}
            try:
                for batch in reader.batches(self._pause):
                    for part in self._paced(batch):
                        self._add(part, table, reader, again)
            except BadInput as error:
                # If the file is at fault, what came before is sound, and no step has been dropped.
                if type(error) is BadInput and not self._has_stopped:
                    self._flush()
                raise
            for planner, feeder in self._models.values():
                feeder.finish(planner.rest())
            self._flush()
            reader.summarize()
            if is_labelled and not follow:
                reader.require_labels(labels is not None)
            return table.rows.names

    def _add(self, samples: list[Sample], table: Table, reader: TableReader, again: bool) -> None:
        for model, own in by_model(samples, self._remote.model).items():
            if model not in self._models:
                self._models[model] = self._begin(model, table, reader, again)
            planner, feeder = self._models[model]
            was_skipping = feeder.steps_to_skip
            for run in planner.runs(map(unlabelled, own) if self._labelling.ahead else own):
                feeder.add(run)
            if was_skipping and not feeder.steps_to_skip:
                say(f"{brief(model)} has had this file before: going on from where that stopped.")
        if sum(feeder.buffered for _, feeder in self._models.values()) > BUFFERED_ROWS_MAX:
            self._flush()

    def _begin(
        self, model: str, table: Table, reader: TableReader, again: bool
    ) -> tuple[Planner, Feeder]:
        options, kind = self._options, table.targets.kind if table.targets else "detector"
        labelling, targets = self._labelling, table.targets.names if table.targets else []
        spec = ModelSpec(kind, self._wanted | forecast_options(labelling.ahead, targets), targets)
        status = ensure_model(self._session, model, spec)
        if status.get("frozen"):
            raise BadInput(f"{brief(model)} is frozen; let it learn with: streamcl freeze --off")
        actual, labels, delay = status.get("options", {}), labelling.labels, labelling.delay
        limits = [actual.get(name, math.inf) for name in ("observed_max", "observed_age_s")]
        if delay and delay >= min(limits):
            raise BadInput(f"{brief(model)} keeps too few observed readings for --delay {delay}")
        if table.rows.is_regular:
            rows = naming_rows(table.rows, table.survey.first)
            own_labels = {"ahead": labelling.ahead, "time_to_end": labelling.time_to_end}
            identifying = identifying_options(options) | own_labels
            names = feed_names(rows, options.file, identifying, delay, labels)
            is_new = not (status["samples"] or status["readings"])  # Or it was dropped since.
            progress = find_progress(
                self._session, model, names, again or is_new, self._other_rounds
            )
        else:
            progress = unnamed_progress()
        if progress.steps and not progress.unverified:
            say("An older streamcl began to feed it, so only its first rows can be compared.")
        on_result = partial(self._on_result, model, reader, table.rows.unit)
        feeder = Feeder(self._session, model, kind, progress, on_result)
        keeps_unlabelled = not table.targets or bool(labelling.ahead)
        return Planner(actual.get("window"), delay, labels is not None, keeps_unlabelled), feeder

    def _on_result(
        self, model: str, reader: TableReader, unit: str, run: Run, refusal: BadInput | None
    ) -> None:
        self._has_stopped = True
        reader.record(run.samples[-1], refusal)
        self._has_stopped = False
        if refusal is None and run.op in self._counted_ops:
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

    def _pause(self) -> None:
        for _, feeder in self._models.values():
            feeder.pause()
        self._session.flush()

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
        if TRAITS[status["kind"]].has_alarms:
            alarmed = counted(status["sources_in_alarm"], "source")
            sent = counted(self._taught[model], "reading")
            tell(f"Sent {sent} to {brief(model)}, which now has {alarmed} in alarm.")
            return
        has_window = status.get("options", {}).get("window")
        taught = counted(self._taught[model], "reading" if has_window else "sample")
        total = counted(status["samples"], "window") if has_window else f"{status['samples']:,}"
        tell(f"Taught {taught} to {brief(model)}, which now has {total}.")
        if skipped := self._models[model][1].labels_skipped:
            say(f"It had {skipped:,} of the rows before; --again would teach them once more.")
