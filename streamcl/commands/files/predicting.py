"""One run of `streamcl predict`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path

from streamcl_adapters.table import Sample, Table

from streamcl.commands.files.answerers import Answerer, Answerers
from streamcl.commands.files.options import Reading
from streamcl.commands.files.reading import Walk, open_table
from streamcl.commands.files.writers import CsvWriter, JsonWriter
from streamcl.commands.remote import Remote
from streamcl.errors import BadInput, BadSample, OverLimit
from streamcl.results import Prediction


def predict_file(
    reading: Reading, place: Path | Remote, output: Path | None, as_json: bool, follow: bool
) -> None:
    with ExitStack() as stack:
        answerers = stack.enter_context(closing(Answerers(place, reading)))
        known = () if reading.model_column else answerers.of(None).features
        writer: CsvWriter | JsonWriter | None = None
        names: Sequence[str] = ()
        while writer is None or follow:
            with open_table(
                reading, labelled=False, live=True, follow=follow, names=names, known=known
            ) as table:
                walk, names = Walk(table, reading.strict), table.rows.names
                if writer is None:
                    file = sys.stdout
                    if output:
                        file = stack.enter_context(output.open("w", encoding="utf-8", newline=""))
                    writer = JsonWriter(file) if as_json else CsvWriter(file)
                _write_all(table, walk, answerers, writer, bar=output is not None)


def _write_all(
    table: Table, walk: Walk, answerers: Answerers, writer: CsvWriter | JsonWriter, bar: bool
) -> None:
    unit, echoed = table.rows.unit, table.identifiers
    for batch in walk.batches(bar=bar):
        answers: dict[int, Prediction] = {}
        by_model = sorted(
            enumerate(batch), key=lambda pair: (pair[1].model or "", pair[1].source or "")
        )
        for (model, _, _), group in groupby(
            by_model, lambda p: (p[1].model, p[1].source, p[1].task)
        ):
            answers.update(_answered(answerers.of(model), list(group), walk))
        for at, sample in enumerate(batch):
            if at in answers:
                given = {column.name: sample.cells[column.index].strip() for column in echoed}
                writer.write(
                    {unit: sample.line} | given, answers[at], answerers.of(sample.model).targets
                )
        writer.flush()
    walk.sum_up()


def _answered(
    answerer: Answerer, rows: Sequence[tuple[int, Sample]], walk: Walk
) -> Iterator[tuple[int, Prediction]]:
    try:
        predictions = answerer.answer([sample for _, sample in rows])
    except BadInput as error:
        if error.code not in (BadSample.code, OverLimit.code):
            raise
        if len(rows) == 1:
            walk.settle(rows[0][1], error)
            return
        for row in rows:
            yield from _answered(answerer, [row], walk)
    else:
        walk.settle(rows[-1][1], None)
        yield from zip((at for at, _ in rows), predictions, strict=True)
