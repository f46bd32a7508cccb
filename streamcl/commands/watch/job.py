"""Runs a detector over a table, and tells of each alarm as it starts and ends."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace
from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.tables.header import folded, listed
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.table import Table

from streamcl.commands.options import TableOptions
from streamcl.commands.reader import TableReader, apply_or_name, follow_log, open_table
from streamcl.commands.terminal import counted, say, tell
from streamcl.commands.watch.episodes import AlarmLog, Episode
from streamcl.errors import BadInput, brief
from streamcl.model import Model
from streamcl.results import described

_TRUTH_NAMES = {"anomaly", "isanomaly", "fault", "faulty", "failure", "label", "alarm"}
_ALARMED_SHARE_MAX = 0.5  # Past it, the normal readings are the likelier fault.


class WatchJob:
    def __init__(self, model: Model, options: TableOptions, log: AlarmLog, told_max: float) -> None:
        self.title = self.unit = ""
        self.notes: list[str] = []
        self._model, self._options, self._log, self._told_max = model, options, log, told_max
        self._normal_text: str | None = None
        self._unknown: set[str] = set()
        self._time_columns: list[int] = []

    def run(self, follow: bool) -> None:
        follow_log(self._options.file, follow, partial(self._watch_file, follow))
        self._check_outcome()

    def _check_outcome(self) -> None:
        log, options = self._log, self._model.options
        counted_in = "windows" if options.window else "readings"
        if not log.scored:
            raise BadInput(
                f"nothing was watched: no source of {self.title} has over {options.normal:,} "
                f"{counted_in} with numbers in them, which its normal running takes; "
                "give a smaller --normal"
            )
        if 0 < self._told_max < log.raised:
            say(f"Only the first {self._told_max} alarms are shown; --json and --report list more.")
        if log.alarmed > _ALARMED_SHARE_MAX * log.scored:
            self._note(
                "Warning: most readings are in alarm. If the machine was sound, its first "
                f"{options.normal:,} {counted_in} did not show all its normal running, such as "
                "each load or season; give a --normal that spans them all, or --ignore what drifts."
            )
        if faulty := log.faulty_while_learning:
            self._note(
                f"Warning: {faulty:,} of the readings that were learned as normal are faulty."
            )

    def _watch_file(self, follow: bool, names: Sequence[str]) -> Table:
        options = self._options
        with open_table(
            options,
            labelled=bool(options.targets),
            live=True,
            follow=follow,
            names=names,
            model_kind="classifier",
            known=self._model.features,
        ) as table:
            self._describe(table)
            reader = TableReader(table, options.strict, self.notes)
            planner = Planner(None, 0, False, keeps_unlabelled=True)
            for batch in reader.batches(bar=not follow):
                for run in planner.runs(
                    replace(sample, task=None) if sample.task else sample for sample in batch
                ):
                    apply_or_name(run, self._observe, reader.record)
            reader.summarize()
            return table

    def _describe(self, table: Table) -> None:
        self.title, self.unit, notes = table.rows.name, table.rows.unit, table.notes
        if table.targets:
            learning = notes.index(table.targets.notes[0])
            notes[learning] = f"{listed(table.targets.names)} is the truth."
        self._time_columns = [c.index for c in table.identifiers if c.role == "times"][:2]
        if truths := [name for name in table.features if folded(name) in _TRUTH_NAMES]:
            self._note(
                f"{listed(truths)} is watched as a sensor; if it is the truth, use --target."
            )

    def _observe(self, run: Run) -> None:
        times = [sample.time for sample in run.samples]
        answers = self._model.observe_many(
            run.xs, None if None in times else times, None, run.source
        )
        for sample, answer in zip(run.samples, answers, strict=True):
            if episode := self._log.add(sample, answer, self._is_faulty(sample.y), self._time):
                self._tell(episode, sample)
        named = dict.fromkeys(name for answer in answers for name in answer.unknown)
        if unknown := [name for name in named if name not in self._unknown]:
            self._unknown.update(unknown)
            self._note(f"Not watched, as text or as absent from normal running: {listed(unknown)}.")

    def _is_faulty(self, truth: Any) -> bool | None:
        if not isinstance(truth, str):
            return None if truth is None else bool(truth)
        if self._normal_text is None:
            self._normal_text = truth
            self._note(
                f"The first truth, {brief(truth)}, counts as normal, and any other as a fault."
            )
        return truth != self._normal_text

    def _time(self, sample: Sample) -> str:
        return " ".join(map(sample.cell, self._time_columns))

    def _tell(self, episode: Episode, sample: Sample) -> None:
        if self._log.raised > self._told_max:
            return
        where = ", ".join(
            filter(None, [f"{self.unit} {sample.line}", self._time(sample), sample.source])
        )
        if episode.end is None:
            tell(f"{where}: ALARM for {described(episode)}")
        else:
            lasted = counted(episode.readings, "reading")
            tell(f"{where}: normal again after {lasted}, with a peak of {episode.peak:.1f}")

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            say(note)
