"""This runs a detector over a table, and tells of each alarm as it starts and ends."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from msgspec import structs
from streamcl_adapters.steps import Planner, Run
from streamcl_adapters.tables.header import folded, listed
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.table import Table

from streamcl.commands import display
from streamcl.commands.options import TableOptions
from streamcl.commands.reader import TableReader, apply_or_name, follow_log, open_table
from streamcl.commands.saving import saved_model
from streamcl.commands.terminal import counted, print_json, say, tell
from streamcl.commands.watch.episodes import AlarmLog, Episode
from streamcl.errors import BadInput, brief
from streamcl.model import Model, Options, new_model
from streamcl.model.detector import check_detector_options
from streamcl.results import TRAITS, described

_TRUTH_NAMES = {"anomaly", "isanomaly", "fault", "faulty", "failure", "label", "alarm"}
_ALARMED_SHARE_MAX = 0.5  # Past it, the normal readings are the likelier fault.
_SCORES = {
    "f1": ("F1", "Of being in alarm, against the truth"),
    "false_alarms": ("False alarms", "Share of normal readings that were in alarm"),
    "missed": ("Missed", "Share of faulty readings that were not"),
}


def detector(load: Path | None, wanted: dict[str, Any]) -> Model:
    if load is None:
        check_detector_options(wanted)
        return new_model("detector", Options.parse(wanted))
    if wanted:
        raise BadInput(f"a saved detector keeps its options; leave out {', '.join(wanted)}")
    if not TRAITS[(model := saved_model(load, written_by="watch")).kind].has_alarms:
        raise BadInput(f"{load} holds a {model.kind}; use it with streamcl predict --load")
    return model


class WatchJob:
    def __init__(
        self, model: Model, options: TableOptions, follow: bool, as_json: bool, is_traced: bool
    ) -> None:
        self.model, self.log, self.title, self.unit = model, AlarmLog(is_traced), "", ""
        self.notes: list[str] = []
        self._options, self._follow, self._as_json = replace(options, kind=None), follow, as_json
        self._told_max = 0 if as_json else math.inf if follow else display.ROWS_MAX
        self._normal_text: str | None = None
        self._unknown: set[str] = set()
        self._time_columns: list[int] = []

    def run(self) -> None:
        follow_log(self._options.file, self._follow, self._watch_file)
        self._check_outcome()
        log, report = self.log, self.model.report()
        if self._as_json:
            counts = {"watched": log.scored, "in_alarm": log.alarmed, "alarms_raised": log.raised}
            lists = {"episodes": list(map(asdict, log.episodes)), "features": self.model.features}
            print_json(structs.asdict(report) | counts | lists | self._score())
            return
        if log.raised:
            print()
        display.show_report(self.title, report, self.findings())

    def findings(self) -> display.Findings:
        log, percent = self.log, display.percent
        watched = f"Of the {log.scored:,} readings that came after the normal ones"
        rows = [
            ("Alarms raised", f"{log.raised:,}", "In the whole file"),
            ("In alarm", percent(log.alarmed / log.scored), watched),
            *((_SCORES[k][0], percent(v), _SCORES[k][1]) for k, v in self._score().items()),
        ]
        return display.Findings(rows)

    def _score(self) -> dict[str, float | None]:
        return self.log.score() if self._options.targets else {}

    def _check_outcome(self) -> None:
        log, options = self.log, self.model.options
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

    def _watch_file(self, names: Sequence[str]) -> Table:
        options = self._options
        with open_table(
            options,
            labelled=bool(options.targets),
            live=True,
            follow=self._follow,
            names=names,
            model_kind="classifier",
            known=self.model.features,
        ) as table:
            self._describe(table)
            reader = TableReader(table, options.strict, self.notes)
            planner = Planner(None, 0, False, keeps_unlabelled=True)
            for batch in reader.batches(bar=not self._follow):
                for run in planner.runs(
                    structs.replace(s, task=None) if s.task else s for s in batch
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
        answers = self.model.observe_many(run.xs, run.own_times, None, run.source)
        for sample, answer in zip(run.samples, answers, strict=True):
            if episode := self.log.add(sample, answer, self._is_faulty(sample.y), self._time):
                self._tell(episode, sample)
        named = dict.fromkeys(name for answer in answers for name in answer.unknown)
        if unknown := [name for name in named if name not in self._unknown]:
            self._unknown.update(unknown)
            self._note(f"Not watched, as text or as absent from normal running: {listed(unknown)}.")
        if self.log.scored and (misnamed := self.model.unknown_names(self.model.options.ignore)):
            self._note(f"Warning: option 'ignore' names {listed(misnamed)}, which no reading has.")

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
        if self.log.raised > self._told_max:
            return
        place = f"{self.unit} {sample.line}", self._time(sample), sample.source
        where = ", ".join(filter(None, place))
        if episode.end is None:
            tell(f"{where}: ALARM for {described(episode)}")
        else:
            lasted = counted(episode.readings, "reading")
            tell(f"{where}: normal again after {lasted}, with a peak of {episode.peak:.1f}")

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            say(note)
