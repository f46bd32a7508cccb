"""`streamcl predict`: writes a prediction for each row of a file."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.files.options import Follow, Reading
from streamcl.commands.files.outputs import check_output
from streamcl.commands.grouping import grouped
from streamcl.commands.remote import Remote
from streamcl.errors import BadInput


@grouped
def predict(
    reading: Reading,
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
    follow: Follow = False,
) -> None:
    """Predict each row of a file or a bag, with confidence and novelty. Nothing is learned."""
    from streamcl.commands.files.predicting import predict_file

    if load and reading.model_column:
        raise BadInput("--load gives one model, so it cannot go with --model-column")
    check_output(output, [reading.file, load])
    is_named_so = output is not None and output.suffix.lower() in (".jsonl", ".ndjson", ".json")
    predict_file(reading, load or remote, output, as_json or is_named_so, follow)
