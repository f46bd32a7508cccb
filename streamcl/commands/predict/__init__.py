"""`streamcl predict`: writes a prediction for each row of a file."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.options import Follow, Future, TableOptions
from streamcl.commands.remote import Remote
from streamcl.commands.saving import check_output
from streamcl.errors import BadInput


def predict(
    options: TableOptions,
    remote: Remote,
    load: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Ask a saved model, not a service.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Not standard output.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", "--jsonl", help="JSON Lines, as for an output named .jsonl.")
    ] = False,
    future: Future = None,
    follow: Follow = False,
) -> None:
    """Predict each row of a file or a bag, with confidence and novelty. Nothing is learned."""
    if load and options.model_column:
        raise BadInput("--load gives one model, so it cannot go with --model-column")
    if future and (follow or options.model_column):
        raise BadInput("--future cannot go with --follow or --model-column")
    check_output(output, [options.file, load])
    as_json |= output is not None and output.suffix.lower() in (".jsonl", ".ndjson", ".json")
    from streamcl.commands.predict.job import PredictionJob

    PredictionJob(options, load or remote, future or (), output, as_json).run(follow)
