"""`streamcl demo`: a real service, fed a real stream whose conditions change with no signal."""

import signal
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
    tell("Starting a service on a temporary state folder. Its very first start takes longer.")
    with temporary_service() as service:
        tell(f"Dashboard: {service.url}/")
        tell(f"Metrics:   {service.url}/metrics")
        show_race(service.endpoint)
        if not keep:
            tell("Run streamcl demo --keep to explore the dashboard afterwards.")
            return
        tell(f"The dashboard stays at {service.url}/ until Ctrl-C. In another terminal, try:")
        tell(f"  streamcl status --model sgd --connect {service.endpoint}")
        service.wait_for_interrupt()
