"""One run of `streamcl predict`."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from streamcl_adapters.steps import Run
from streamcl_adapters.tables.sample import Sample
from streamcl_adapters.tables.table import Table

from streamcl.commands.options import TableOptions
from streamcl.commands.predict.models import ModelHandle, ModelPool
from streamcl.commands.predict.writers import CsvWriter, JsonWriter
from streamcl.commands.reader import TableReader, apply_or_name, follow_log, open_table
from streamcl.commands.remote import Remote
from streamcl.results import Prediction


def write_predictions(
    options: TableOptions, origin: Path | Remote, output: Path | None, as_json: bool, follow: bool
) -> None:
    with ExitStack() as stack:
        models = stack.enter_context(closing(ModelPool(origin, options)))
        needs: dict[str, Any] = {}
        if not options.model_column:
            model = models.get(None)
            options = replace(options, encoder=model.encoder)
            needs = {"known": model.features, "ahead": model.leads and str(model.leads)}
        writer: CsvWriter | JsonWriter | None = None

        def read(names: Sequence[str]) -> Table:
            nonlocal writer
            with open_table(
                options,
                labelled=False,
                live=True,
                keeps_copies=True,
                follow=follow,
                names=names,
                **needs,
            ) as table:
                reader = TableReader(table, options.strict)
                if writer is None:
                    file = sys.stdout
                    if output:
                        file = stack.enter_context(output.open("w", encoding="utf-8", newline=""))
                    writer = JsonWriter(file) if as_json else CsvWriter(file)
                _write_all(table, reader, models, writer, bar=output is not None)
                return table

        follow_log(options.file, follow, read)


def _write_all(
    table: Table, reader: TableReader, models: ModelPool, writer: CsvWriter | JsonWriter, bar: bool
) -> None:
    unit, echoed = table.rows.unit, table.identifiers
    for batch in reader.batches(bar=bar):
        predictions: dict[int, Prediction] = {}
        rows = sorted(enumerate(batch), key=lambda row: (row[1].model or "", row[1].source or ""))
        for (model, _, _), group in groupby(rows, lambda r: (r[1].model, r[1].source, r[1].task)):
            predictions.update(_predictions(models.get(model), list(group), reader))
        for at, sample in enumerate(batch):
            if at in predictions:
                given = {column.name: sample.cell(column.index) for column in echoed}
                writer.write({unit: sample.line} | given, predictions[at], models.get(sample.model))
        writer.flush()
    reader.summarize()


def _predictions(
    model: ModelHandle, rows: Sequence[tuple[int, Sample]], reader: TableReader
) -> dict[int, Prediction]:
    """By each row's place in its batch. A row that is refused has none."""
    places, found = [at for at, _ in rows], dict[int, Prediction]()

    def predict(run: Run) -> None:
        found.update(zip(places[run.reading :], model.predict(run.samples), strict=False))

    apply_or_name(Run("observe", None, [sample for _, sample in rows], 0), predict, reader.record)
    return found
