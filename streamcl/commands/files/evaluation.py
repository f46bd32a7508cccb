"""One run of `streamcl evaluate`, and its results."""

from pathlib import Path
from typing import Any

from streamcl_adapters.table import Table

from streamcl.commands import display
from streamcl.commands.files.options import Labelling, Reading
from streamcl.commands.files.reading import Walk, by_model, open_table
from streamcl.commands.terminal import say
from streamcl.errors import BadInput

MODELS_MAX = 200  # Each is held in memory.
_MOMENT_ROWS = 50


class Evaluation:
    """Making one reads the whole file."""

    def __init__(
        self, reading: Reading, labelling: Labelling, compare: bool, with_moments: bool
    ) -> None:
        with open_table(reading, labels=labelling.labels) as table:
            walk = Walk(table, reading.strict)
            # Only now, so that a mistake in the command is told at once.
            from streamcl.commands.files.trial import Trial
            from streamcl.model import Options

            assert table.targets
            self._table, self._notes, self._kind = table, walk.notes, table.targets.kind
            self._is_several = reading.model_column is not None
            self._trials: dict[str, Trial] = {}
            options = Options.parse({"window": reading.window, "hop": reading.hop})
            for batch in walk.batches():
                for name, samples in by_model(batch, table.rows.name).items():
                    if name not in self._trials:
                        _check_room(len(self._trials), table)
                        trial = Trial(self._kind, options, labelling, walk.settle, compare)
                        self._trials[name] = trial
                    trial = self._trials[name]
                    step = _MOMENT_ROWS if with_moments else len(samples)
                    for start in range(0, len(samples), step):
                        trial.take(samples[start : start + step])
                        if with_moments:
                            trial.note_moment()
        self._reports = {name: trial.finish() for name, trial in self._trials.items()}
        walk.sum_up()
        walk.require_labels(labelling.labels is not None)
        if not any(report.samples for report in self._reports.values()):
            why = "no window has one label throughout; try a smaller --window"
            raise BadInput(f"nothing was learned: {why if reading.window else 'all was refused'}")

    def show(self, as_json: bool) -> None:
        if as_json:
            models = {name: self._fields(name) for name in self._trials}
            display.print_json({"models": models} if self._is_several else models.popitem()[1])
            return
        for at, (name, report) in enumerate(self._reports.items()):
            if at:
                print()
            scores = {who: score.value for who, score in self._trials[name].scores.items()}
            display.show_report(name, report, scores=scores)

    def save(self, path: Path) -> None:
        from streamcl.storage.archive import MODEL_FORM, MODEL_VERSION, save_state

        (model,) = (trial.model for trial in self._trials.values())
        snapshots = [vars(snapshot) for snapshot in model.snapshots]
        save_state(path, MODEL_FORM, MODEL_VERSION, model.state() | {"snapshots": snapshots})
        say(f"Saved the model to {path}. To serve it: streamcl import {path}")

    def write_page(self, path: Path) -> None:
        from streamcl.commands.files.page import page

        text = page(self._table.rows.name, self._notes, self._trials)
        path.write_text(text, encoding="utf-8", errors="replace")
        say(f"Wrote the report to {path}")

    def _fields(self, model: str) -> dict[str, Any]:
        (_, ours), *others = self._trials[model].scores.items()
        fields = display.fields_of(self._reports[model])
        fields |= {"features": self._table.features, display.score_name(self._kind): ours.value}
        if others:
            fields["compare"] = dict(
                zip(("forest", "no_change"), (s.value for _, s in others), strict=True)
            )
        return fields


def _check_room(count: int, table: Table) -> None:
    if count == MODELS_MAX:
        raise BadInput(f"{table.rows.name} names over {MODELS_MAX} models; check --model-column")
