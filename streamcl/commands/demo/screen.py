"""Shows the race as it runs: in place on a terminal, and once for each condition in a log."""

import time
from collections.abc import Sequence
from contextlib import closing
from statistics import fmean

from rich.console import Group
from rich.live import Live
from rich.text import Text

from streamcl.commands.demo.race import CONDITIONS, PROBE_SHARE, STEPS, TEST_ROWS, Standing, race
from streamcl.commands.display import console, percent, table
from streamcl.monitor.verdict import FORGETTING_ALERT

STEP_S = 0.25  # Slow enough to follow by eye.

_STORY = f"""
The stream is real: patches of outdoor photographs, each with 18 measurements and one of 7 \
classes (UCI Image Segmentation). The changes are staged: {len(CONDITIONS) - 1} times, with no \
signal, the 18 inputs are rewired. Can a model learn each wiring and still know the earlier ones?
"""
_KEY = f"""\
{CONDITIONS[0]}-{CONDITIONS[-1]}: accuracy under each wiring, on {TEST_ROWS} rows that are never \
taught. Retained and Forgetting are the service's own estimates, as on /metrics: it knows nothing \
of the wirings, and scores a share of the stream that it holds back ({PROBE_SHARE:.0%} here).
"""


def show_race(endpoint: str) -> None:
    out = console()
    out.print(_STORY)
    with Live(console=out, auto_refresh=False) as live, closing(race(endpoint)) as steps:
        due = time.monotonic()
        for step, standings in enumerate(steps):
            condition, done = divmod(step, STEPS)
            board = _board(standings, CONDITIONS[condition])
            if out.is_interactive:
                live.update(Group(board, _KEY), refresh=True)
            elif done == STEPS - 1:
                out.print(board)
            due += STEP_S
            time.sleep(max(0.0, due - time.monotonic()))
    if not out.is_interactive:
        out.print(_KEY)
    out.print(f"In the end, over all {len(CONDITIONS)} wirings:", style="bold")
    for standing in standings:
        mean = fmean(standing.tested)
        out.print(f"  {standing.name:8}", _accuracy(mean), f" {standing.about}")
    out.print()


def _board(standings: Sequence[Standing], condition: str) -> Group:
    rows = []
    for standing in standings:
        report = standing.report
        to_come = [""] * (len(CONDITIONS) - len(standing.tested))
        alarming = (report.forgetting or 0.0) > FORGETTING_ALERT
        rows.append(
            [
                standing.name,
                *map(_accuracy, standing.tested),
                *to_come,
                _accuracy(report.retained_accuracy),
                Text(percent(report.forgetting), "bold red" if alarming else ""),
            ]
        )
    heads = ["Model", *(f"{name:>6}" for name in CONDITIONS), "Retained", "Forgetting"]
    title = Text(f"Learning wiring {condition}: {standings[0].report.samples:,} samples", "bold")
    return Group(title, table(heads, rows), "")


def _accuracy(value: float | None) -> Text:
    style = (
        "" if value is None else "green" if value >= 0.8 else "yellow" if value >= 0.6 else "red"
    )
    return Text(percent(value), style)
