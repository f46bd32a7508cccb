"""`streamcl evaluate`: a prequential evaluation of a file, with no service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.structs import asdict
from streamcl_adapters.tables.table import Table

from streamcl.commands import display
from streamcl.commands.options import (
    AsJson,
    LabelOptions,
    OptionPairs,
    TableOptions,
    check_output,
    grouped,
    model_options,
)
from streamcl.commands.reader import MODELS_MAX, TableReader, by_model, open_table
from streamcl.commands.suffixes import check_model_suffix
from streamcl.commands.terminal import print_json, say
from streamcl.errors import BadInput

if TYPE_CHECKING:
    from streamcl.commands.evaluate.prequential import Evaluator


@grouped
def evaluate(
    options: TableOptions,
    labelling: LabelOptions,
    pairs: OptionPairs = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also run river's forest and the no-change baseline.")
    ] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Keep the model that was learned.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write one page with plots.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try the learner on a file or a bag, with no service: predict each row, then learn it."""
    wanted = model_options(pairs, window=options.window, hop=options.hop)
    if save and options.model_column:
        raise BadInput("--save keeps one model; use --source-column in place of --model-column")
    check_model_suffix(save)
    check_output(save, [options.file, labelling.labels])
    check_output(report, [options.file, labelling.labels, save])
    with open_table(options, labels=labelling.labels) as table:
        reader = TableReader(table, options.strict)
        evaluators = _evaluate(table, reader, wanted, labelling, compare, report is not None)
    if as_json:
        models = {name: _fields(each, table.features) for name, each in evaluators.items()}
        several = options.model_column is not None
        print_json({"models": models} if several else models.popitem()[1])
    else:
        for at, (name, evaluator) in enumerate(evaluators.items()):
            if at:
                print()
            display.show_report(name, evaluator.model.report(), scores=evaluator.overall())
    if save:
        (evaluator,) = evaluators.values()
        evaluator.save(save)
        say(f"Saved the model to {save}. To serve it: streamcl import {save}")
    if report:
        from streamcl.commands.evaluate.html_report import page

        text = page(table.rows.name, reader.notes, evaluators)
        report.write_text(text, encoding="utf-8", errors="replace")
        say(f"Wrote the report to {report}")


def _evaluate(
    table: Table,
    reader: TableReader,
    wanted: dict[str, Any],
    labelling: LabelOptions,
    compare: bool,
    track_retention: bool,
) -> "dict[str, Evaluator]":
    """Read the whole file. Returns an evaluator for each model that it names."""
    # The learner loads only now, so that a mistake in the command is told at once.
    from streamcl.commands.evaluate.prequential import Evaluator
    from streamcl.model import Options

    assert table.targets
    kind = table.targets.kind
    options = Options.parse(wanted)
    evaluators: dict[str, Evaluator] = {}
    for batch in reader.batches():
        for name, samples in by_model(batch, table.rows.name).items():
            if name not in evaluators:
                if len(evaluators) == MODELS_MAX:
                    raise BadInput(
                        f"{table.rows.name} names over {MODELS_MAX} models; check --model-column"
                    )
                evaluators[name] = Evaluator(kind, options, labelling, reader.record, compare)
            evaluators[name].add(samples, track_retention)
    for evaluator in evaluators.values():
        evaluator.finish()
    reader.summarize()
    reader.require_labels(labelling.labels is not None)
    if not any(evaluator.model.samples for evaluator in evaluators.values()):
        why = "no window has one label throughout; try a smaller --window"
        raise BadInput(f"nothing was learned: {why if options.window else 'all was refused'}")
    return evaluators


def _fields(evaluator: "Evaluator", features: list[str]) -> dict[str, Any]:
    report, (overall, *baselines) = evaluator.model.report(), evaluator.overall().values()
    fields = asdict(report) | {"features": features, display.score_name(report.kind): overall}
    if baselines:
        fields["compare"] = dict(zip(("forest", "no_change"), baselines, strict=True))
    return fields
