"""This is one run of `streamcl predict`, from the file's rows to the output's."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.table import Table

from streamcl.commands.horizon import with_futures
from streamcl.commands.options import TableOptions
from streamcl.commands.predict.predictor import Predictor, saved_predictor, served_predictor
from streamcl.commands.predict.writers import CsvWriter, JsonWriter
from streamcl.commands.reader import MODELS_MAX, TableReader, apply_or_name, follow_log, open_table
from streamcl.commands.remote import Remote
from streamcl.errors import BadInput
from streamcl.results import Prediction


@dataclass
class PredictionJob:
    """A job opens each model when a row first names it."""

    options: TableOptions
    origin: Path | Remote
    future_columns: Sequence[str]
    output: Path | None
    as_json: bool
    _predictors: dict[str | None, Predictor] = field(default_factory=dict)
    _opened: ExitStack = field(default_factory=ExitStack)

    def run(self, follow: bool) -> None:
        with self._opened:
            follow_log(self.options.file, follow, partial(self._predict_file, follow))

    @cached_property
    def _writer(self) -> CsvWriter | JsonWriter:
        """The output is opened only for a table that can be read, so a mistake leaves it whole."""
        file = sys.stdout
        if self.output:
            file = self._opened.enter_context(self.output.open("w", encoding="utf-8", newline=""))
        return JsonWriter(file) if self.as_json else CsvWriter(file)

    def _predict_file(self, follow: bool, names: Sequence[str]) -> Table:
        options = self.options
        needs: dict[str, Any] = {"labelled": False, "live": True, "keeps_copies": True}
        if not options.model_column:
            model = self._predictor(None)
            options = replace(options, encoder=model.options.get("encoder"))
            ahead = model.ahead and str(model.ahead).strip("[]")  # As --ahead would give it.
            needs |= {"known": model.features, "ahead": ahead}
        with open_table(options, follow=follow, names=names, **needs) as table:
            reader = TableReader(table, options.strict)
            writer, batches = self._writer, reader.batches(bar=self.output is not None)
            if columns := self.future_columns:
                batches = with_futures(batches, columns, table, str(ahead), model.options)
            unit, echoed = table.rows.unit, table.identifiers
            for batch in batches:
                for sample, prediction in self._predicted(batch, reader):
                    given = {unit: sample.line} | {c.name: sample.cell(c.index) for c in echoed}
                    writer.write(given, prediction, self._predictors[sample.model])
                writer.flush()
            reader.summarize()
            return table

    def _predicted(
        self, batch: list[Sample], reader: TableReader
    ) -> list[tuple[Sample, Prediction]]:
        """Give the rows that are not refused, in their order. Each source's are asked together."""
        found: dict[int, Prediction] = {}

        def predict(predictor: Predictor, run: Run) -> None:
            found.update(zip(map(id, run.samples), predictor.predict(run), strict=True))

        ordered = sorted(batch, key=lambda sample: (sample.model or "", sample.source or ""))
        for (model, source, _), group in groupby(ordered, attrgetter("model", "source", "task")):
            run = Run("observe", source, [*group], 0)
            apply_or_name(run, partial(predict, self._predictor(model)), reader.record)
        return [(sample, found[id(sample)]) for sample in batch if id(sample) in found]

    def _predictor(self, name: str | None) -> Predictor:
        if name not in self._predictors:
            if len(self._predictors) == MODELS_MAX:
                raise BadInput(f"the file names over {MODELS_MAX} models; check --model-column")
            origin, encoder = self.origin, self.options.encoder
            if isinstance(origin, Path):
                predictor = saved_predictor(origin, encoder)
            else:
                remote = replace(origin, model=name or origin.model)
                predictor = served_predictor(remote, encoder, self._opened)
            predictor.confirm(self.options, bool(self.future_columns))
            self._predictors[name] = predictor
        return self._predictors[name]
