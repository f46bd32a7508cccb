"""`streamcl merge`: pools what copies of one base have learned."""

from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.saving import check_model_output
from streamcl.commands.terminal import counted, tell


def merge(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Saved models that began as the base.")
    ],
    base: Annotated[Path, typer.Option(help="The saved model that they are copies of.")],
    output: Annotated[Path, typer.Option(help="Where to save the merged model.")],
    force: Annotated[
        bool, typer.Option("--force", help="Replace the output if it exists.")
    ] = False,
) -> None:
    """Merge saved models that began as copies of one base, into one that knows what they all do."""
    check_model_output(output, may_replace=force)
    from streamcl import estimators

    models = {str(file): estimators.load(file) for file in files}
    merged = estimators.merge(models, base=estimators.load(base))
    merged.save(output)
    samples = counted(merged.report().samples, "sample")
    tell(f"Merged {counted(len(models), 'model')} into {output}, with {samples}.")
