"""One run of `streamcl feed`."""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from streamcl_adapters.feed.feeder import Feeder, Target
from streamcl_adapters.feed.names import (
    IDENTIFYING,
    feed_names,
    naming_rows,
    settings_digest,
    settings_text,
)
from streamcl_adapters.feed.progress import Cursor, EditedLabels, OtherFile, Round, Rounds
from streamcl_adapters.model_queue import RETRY_S
from streamcl_adapters.provisioning import ModelSpec, ensure_model
from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.self_labelled import unlabelled
from streamcl_adapters.tables.table import Table

from streamcl.client.sender import new_instance
from streamcl.client.session import Producer, accepted
from streamcl.commands.horizon import with_futures
from streamcl.commands.leads import forecast_options
from streamcl.commands.options import LabelOptions, TableOptions
from streamcl.commands.reader import TableReader, by_model, follow_log, open_table
from streamcl.commands.remote import Remote
from streamcl.commands.terminal import counted, say, tell
from streamcl.errors import BadInput, brief
from streamcl.results import TRAITS, Retraction
from streamcl.wire.refusals import Refused

BUFFERED_ROWS_MAX = 20_000  # For all models together, while their batches fill.
HELD_ROWS_MAX = 200_000  # For all models together. Past it, reading waits for the models.
STOP_WAIT_S = 1.0
_SLEEP_S_MIN = 0.002


def identifying_options(options: TableOptions) -> dict[str, object]:
    return {name: getattr(options, name) for name in IDENTIFYING}


class FeedJob:
    """Sends the steps of each model that the file names, through one session.

    A model that refuses for a passing cause holds up no other. Its rows wait for as long as that
    lasts if the input is followed or is a pipe. Else it is left after a timeout, for a later run.
    """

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
        self._session = remote.session(
            on_timeout=self._on_timeout,
            gives_up=lambda request, _: "seq" in request or request["op"] == "name_target",
        )
        self._is_following = self._is_live = self._has_stopped = False
        self._other_rounds: set[str] = set()
        self._counts = defaultdict[str, Counter[str]](Counter)
        self._counted_ops: tuple[str, ...] = ("learn", "label")
        self._last_place = ""
        self._planners: dict[str, Planner] = {}  # For the present file.
        self._feeders: dict[str, Feeder] = {}
        self._left: set[str] = set()
        self._told_at: dict[str, float] = {}
        self._due: tuple[float, float] | None = None  # A row's time, and when it was to be sent.

    def run(self, follow: bool, again: bool) -> None:
        self._is_following = follow
        with closing(self._session):
            try:
                follow_log(self._options.file, follow, partial(self._feed_file, follow, again))
                self._await_held(0)
                for model in self._feeders:
                    self._tell_total(model)
                if self._left:
                    left = counted(len(self._left), "model")
                    raise BadInput(f"{left} did not get the whole file; run this again to go on")
            except (BadInput, OSError, KeyboardInterrupt):
                self._take_last_replies()
                if taught := sum(map(_taught, self._counts.values())):
                    say(f"Stopped after {counted(taught, 'row')}, at {self._last_place}.")
                for model, feeder in self._feeders.items():
                    if backlog := feeder.backlog:
                        say(f"Read, but not taught to {brief(model)}: {counted(backlog, 'row')}.")
                raise
            finally:
                for model in self._counts:
                    self._tell_discarded(model)

    def _take_last_replies(self) -> None:
        """Wait a moment for what is in flight, so that a stop counts all that the model took."""
        deadline = time.monotonic() + STOP_WAIT_S
        with suppress(BadInput, OSError):
            while self._session.oldest and time.monotonic() < deadline:
                self._session.poll()

    def _feed_file(self, follow: bool, again: bool, names: Sequence[str]) -> Table:
        """A file that only begins like another is read twice."""
        while True:
            try:
                return self._try_file(follow, again or bool(names), names)
            except OtherFile as error:
                self._other_rounds.add(str(error))
                self._session.flush()
                self._feeders = {}
                say(f"{self._options.file} begins like a file that was fed before, but differs.")
            except EditedLabels as edited:
                self._flush()
                self._feeders = {}
                self._retract(edited.model, edited.fed)

    def _retract(self, model: str, fed: Round) -> None:
        """Take back all that a round has taught, and rewind its cursor in the same request."""
        request = {"op": "retract", "model": model, "fed": True, "cursor": str(Cursor())}
        reply = self._session.call(request, Producer(fed.name, fed.seq, new_instance(), fed.seq))
        counts = msgspec.convert(accepted(reply), Retraction)
        say(f"{self._labelling.labels} was edited, so {brief(model)} is taught the file anew.")
        say(f"First, {counts}.")

    def _try_file(self, follow: bool, again: bool, names: Sequence[str]) -> Table:
        options, labels = self._options, self._labelling.labels
        status = self._session.ask({"op": "status", "model": self._remote.model})
        status = {} if options.model_column else status
        encoder = self._wanted.get("encoder") or status.get("options", {}).get("encoder")
        kind = options.kind or status.get("kind")
        is_labelled = TRAITS[kind].takes_labels
        if not is_labelled and (labels or self._labelling.delay):
            raise BadInput(f"a {kind} takes no labels; leave --labels and --delay out")
        if not is_labelled or self._labelling.ahead:
            self._counted_ops = ("observe",)
        forecast = status.get("options", {}).get("forecast") or ()
        if forecast and not self._labelling.ahead:
            leads = str(status["options"]["ahead"]).strip("[]").replace(" ", "")
            raise BadInput(f"{brief(self._remote.model)} forecasts; feed it with --ahead {leads}")
        with open_table(
            replace(options, encoder=encoder),
            labelling=self._labelling,
            timed=self._speed is not None,
            labelled=is_labelled,
            live=True,
            keeps_copies=True,  # The cursor counts every row.
            follow=follow,
            names=names,
            model_kind=status.get("kind"),
            known=[name for name in status.get("features", ()) if name not in forecast],
        ) as table:
            reader, self._planners = TableReader(table, options.strict), {}
            self._is_live = follow or not table.rows.is_regular
            batches, ahead = reader.batches(self._pause), self._labelling.ahead
            if ahead and (future := self._labelling.future):
                known = status.get("options", {}) | self._wanted
                batches = with_futures(batches, future, table, ahead, known)
            try:
                for batch in batches:
                    for part in self._paced(batch):
                        self._add(part, table, reader, again)
            except BadInput as error:
                # If the file is at fault, what came before is sound, and no step has been dropped.
                if type(error) is BadInput and not self._has_stopped:
                    self._flush()
                raise
            for model, planner in self._planners.items():
                self._feeders[model].finish(planner.rest())
            self._flush()
            reader.summarize()
            if is_labelled and not follow:
                reader.require_labels(labels is not None)
            return table

    def _add(self, samples: list[Sample], table: Table, reader: TableReader, again: bool) -> None:
        for model, own in by_model(samples, self._remote.model).items():
            if model not in self._planners and model not in self._left:
                try:
                    self._begin(model, own, table, reader, again)
                except Refused as error:
                    if not error.retry:
                        raise
                    self._leave(model, error)
            if model in self._left:
                continue
            planner, feeder = self._planners[model], self._feeders[model]
            was_skipping = feeder.position.steps_to_skip
            for run in planner.runs(map(unlabelled, own) if self._labelling.ahead else own):
                feeder.add(run)
            if was_skipping and not feeder.position.steps_to_skip:
                say(f"{brief(model)} has had this file before: going on from where that stopped.")
                if feeder.rows_lacking > 0:
                    say(
                        f"It lacks {counted(feeder.rows_lacking, 'row')} before that point: "
                        "refused, discarded, or undone by a rollback that a running feed went "
                        "past. Only --again teaches those, with all the others."
                    )
        if sum(feeder.buffered for feeder in self._feeders.values()) > BUFFERED_ROWS_MAX:
            self._flush()
        self._await_held(HELD_ROWS_MAX)

    def _begin(
        self, model: str, first: list[Sample], table: Table, reader: TableReader, again: bool
    ) -> None:
        kind = table.targets.kind if table.targets else "detector"
        labelling, targets = self._labelling, table.targets.names if table.targets else []
        if earlier := self._feeders.get(model):
            spec = earlier.target.spec
        else:
            forecast = forecast_options(labelling.ahead, targets, self._wanted, first)
            spec = ModelSpec(kind, self._wanted | forecast, targets)
        status = ensure_model(self._session, model, spec)
        if status.get("frozen") and not self._is_live:
            raise Refused(
                f"{brief(model)} is frozen, so no row was sent to it, and none discarded; run "
                f"`streamcl freeze --off --model {brief(model)}`, and then this again",
                "frozen",
            )
        actual, labels, delay = status.get("options", {}), labelling.labels, labelling.delay
        limits = [actual.get(name) or math.inf for name in ("observed_max", "observed_age_s")]
        if delay and delay >= min(limits):
            raise BadInput(f"{brief(model)} keeps too few observed readings for --delay {delay}")
        window, keeps_unlabelled = actual.get("window"), not table.targets or bool(labelling.ahead)
        if window:  # The steps are planned for it.
            spec = replace(spec, options={**spec.options, "window": window})
        on_result = partial(self._on_result, model, reader, table.rows.unit)
        on_loss = partial(self._on_loss, model)
        spans_crc = table.spans.crc if table.spans else 0
        target = Target(model, spec, status["generation"], spans_crc, on_result, on_loss)
        if earlier and earlier.backlog:  # The service may not have heard of its round yet.
            self._other_rounds.add(earlier.producer.name)
        resumed = self._round(model, table, again, not (status["samples"] or status["readings"]))
        self._feeders[model] = Feeder(self._session, target, resumed, earlier)
        self._planners[model] = Planner(window, delay, labels is not None, keeps_unlabelled)

    def _round(self, model: str, table: Table, again: bool, is_empty: bool) -> Round:
        if not table.rows.is_regular:  # It cannot be read again, and so is never resumed.
            return Round(f"feed-{os.urandom(16).hex()}")
        path, labelling = self._options.file, self._labelling
        ahead = labelling.ahead and (
            int(labelling.ahead) if labelling.ahead.isdecimal() else labelling.ahead
        )
        own_labels = {
            "ahead": ahead,
            "time_to_end": labelling.time_to_end,
            "future": labelling.future,
        }
        identifying = identifying_options(self._options) | own_labels
        settings = settings_text(identifying, labelling.delay, labelling.labels)
        digest = settings_digest(identifying, labelling.delay, labelling.labels)
        rows = naming_rows(table.rows, table.survey.first)
        rounds, names = Rounds(self._session, model, self._other_rounds), feed_names(rows, path)
        old_names = [] if is_empty else feed_names(rows, path, settings)  # A drop left those.
        found = None if again else rounds.latest(names, old_names, digest, is_empty)
        if found and not found.cursor.size:
            say("An older streamcl began to feed it, so only its first rows can be compared.")
        return found or rounds.unused(names[0], digest)

    def _on_loss(self, model: str, cause: str, rows: int) -> None:
        self._counts[model][cause] += rows
        if cause == "undone" and rows > 0:
            say(f"{brief(model)} was rolled back, which undid {counted(rows, 'row')} of this file.")

    def _on_result(
        self, model: str, reader: TableReader, unit: str, run: Run, refusal: BadInput | None
    ) -> None:
        self._has_stopped = True
        reader.record(run.samples[-1], refusal)
        self._has_stopped = False
        if refusal is None and run.op in self._counted_ops:
            self._counts[model]["taught"] += len(run.samples)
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
            if any(feeder.position.steps_to_skip for feeder in self._feeders.values()):
                due = now
            self._due = recorded, due
            if due - now > _SLEEP_S_MIN:
                self._flush()
                time.sleep(max(due - time.monotonic(), 0))
            yield [sample]

    def _pause(self) -> None:
        for feeder in self._feeders.values():
            feeder.position.require_match(may_grow=True)
        self._flush()

    def _flush(self) -> None:
        for feeder in self._feeders.values():
            feeder.flush()
        self._check_models()

    def _await_held(self, rows_max: int) -> None:
        self._check_models()
        while sum(feeder.backlog for feeder in self._feeders.values()) > rows_max:
            time.sleep(RETRY_S)
            self._flush()

    def _check_models(self) -> None:
        now, timeout_s = time.monotonic(), self._remote.timeout_s
        for model, feeder in [*self._feeders.items()]:
            cause, since = feeder.queue.held, feeder.queue.held_since
            is_overdue = now - since >= timeout_s and not self._is_live
            if failure := feeder.queue.failure or (cause if is_overdue else None):
                self._leave(model, failure)
            elif now - self._told_at.get(model, -math.inf) >= timeout_s:
                if cause:
                    say(f"Keeping the rows of {brief(model)}, and still trying: {cause}")
                if self._tell_discarded(model) or cause:
                    self._told_at[model] = now

    def _tell_discarded(self, model: str) -> bool:
        """Of the rows that were discarded since it last told. Returns whether there were any."""
        if rows := self._counts[model].pop("discarded", 0):
            say(f"{brief(model)} was frozen with --discard, and discarded {counted(rows, 'row')}.")
        return bool(rows)

    def _leave(self, model: str, cause: BadInput) -> None:
        """Send a model no more, and go on with any others."""
        if not self._options.model_column:
            raise cause
        self._left.add(model)
        self._planners.pop(model, None)
        self._feeders.pop(model, None)
        say(f"Leaving out the rest of the rows of {brief(model)}: {cause}")

    def _on_timeout(self, cause: Exception) -> None:
        if not self._is_following:
            raise cause
        say(f"Still trying: {cause}")

    def _tell_total(self, model: str) -> None:
        feeder, counts = self._feeders[model], self._counts[model]
        feeder.resync()
        status = self._session.ask({"op": "status", "model": model})
        if TRAITS[status["kind"]].has_alarms:
            alarmed = counted(status["sources_in_alarm"], "source")
            sent = counted(_taught(counts), "reading")
            tell(f"Sent {sent} to {brief(model)}, which now has {alarmed} in alarm.")
            return
        has_window = status.get("options", {}).get("window")
        unit = "sample" if not has_window else "window" if self._labelling.delay else "reading"
        total = counted(status["samples"], "window") if has_window else f"{status['samples']:,}"
        if self._labelling.ahead:
            unit, total = "reading", counted(status["samples"], "sample")
        tell(f"Taught {counted(_taught(counts), unit)} to {brief(model)}, which now has {total}.")
        if (had := feeder.rows_had - max(counts["undone"] - counts["taught"], 0)) > 0:
            say(f"It had {had:,} of the rows before; --again would teach them once more.")


def _taught(counts: Counter[str]) -> int:
    return max(counts["taught"] - counts["undone"], 0)
