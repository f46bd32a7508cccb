"""`streamcl demo`: a real service, fed a real stream whose conditions change with no signal."""

import shutil
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamcl.commands.terminal import tell


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave the service running at the end, until Ctrl-C.")
    ] = False,
) -> None:
    """Watch three models learn a changing stream, and see what each keeps."""
    from streamcl.commands.demo.process import temporary_service
    from streamcl.commands.demo.screen import show_race

    # SIGTERM then unwinds as Ctrl-C does, so that the service and its folder never outlive us.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tell("Starting a temporary service. The first start after an install takes longer.")
    with temporary_service() as service:
        tell(f"Dashboard: {service.url}/")
        tell(f"Metrics:   {service.url}/metrics")
        show_race(service.endpoint)
        # Under `make demo` the environment is not active, so the command is not on PATH.
        program = (
            "streamcl" if shutil.which("streamcl") else Path(sys.executable).with_name("streamcl")
        )
        if not keep:
            tell(f"Run {program} demo --keep to explore the dashboard afterwards.")
            return
        tell(f"The dashboard stays at {service.url}/ until Ctrl-C. In another terminal, try:")
        tell(f"  {program} status --model sgd --connect {service.endpoint}")
        service.wait_for_interrupt()
