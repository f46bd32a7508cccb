"""`streamcl demo`: three models in a real service learn a stream whose inputs are permuted."""

import random
import shutil
import signal
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import Group
from rich.live import Live
from rich.text import Text

from streamcl.client import Client
from streamcl.commands.demo.process import temporary_service
from streamcl.commands.display import console, percent, table
from streamcl.commands.terminal import tell
from streamcl.results import FORGETTING_ALERT, Report

TASKS = "ABCD"  # Each is a permutation of the inputs. The models are told of no boundary.
STEPS = 20  # For each task.
STEP_S = 0.25  # Slow enough to follow by eye.
TEST_ROWS = 300
# The stream is short, so it holds out more samples than the default 2% to measure forgetting.
PROBE_SHARE = 0.1
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "default": ("the Bayesian posterior, and a replay buffer", {}),
    "posterior": ("the Bayesian posterior, with no replay buffer", {"memory": 0}),
    "sgd": ("plain SGD, with no replay buffer", {"rule": "sgd", "memory": 0}),
}

_INTRODUCTION = f"""
The stream is real: patches of outdoor photographs, each with 18 measurements and one of 7 \
classes (UCI Image Segmentation). The changes are staged: {len(TASKS) - 1} times, with no \
signal, the 18 inputs are rewired. Can a model learn each wiring and still know the earlier ones?
"""
_LEGEND = f"""\
{TASKS[0]}-{TASKS[-1]}: accuracy under each wiring, on {TEST_ROWS} rows that are never \
taught. Retained and Forgetting are the service's own estimates, as on /metrics: it knows nothing \
of the wirings, and scores a share of the stream that it holds back ({PROBE_SHARE:.0%} here).
"""


class _Split(NamedTuple):
    xs: list[list[float]]
    ys: list[str]


@dataclass
class _Result:
    name: str
    description: str
    report: Report = field(default_factory=Report)
    test_accuracies: list[float] = field(default_factory=list)
    """One for each task so far."""


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave the service running at the end, until Ctrl-C.")
    ] = False,
) -> None:
    """Watch three models learn a changing stream, and see what each keeps."""
    # SIGTERM then unwinds as Ctrl-C does, so that the service and its folder never outlive us.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tell("Starting a temporary service. The first start after an install takes longer.")
    with temporary_service() as service:
        tell(f"Dashboard: {service.url}/")
        tell(f"Metrics:   {service.url}/metrics")
        _show_training(service.endpoint)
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


def _show_training(endpoint: str) -> None:
    """In place on a terminal, and once for each task in a log."""
    out = console()
    out.print(_INTRODUCTION)
    with Live(console=out, auto_refresh=False) as live, closing(_train(endpoint)) as steps:
        due = time.monotonic()
        for step, results in enumerate(steps):
            task, done = divmod(step, STEPS)
            shown = _results_table(results, TASKS[task])
            if out.is_interactive:
                live.update(Group(shown, _LEGEND), refresh=True)
            elif done == STEPS - 1:
                out.print(shown)
            due += STEP_S
            time.sleep(max(0.0, due - time.monotonic()))
    if not out.is_interactive:
        out.print(_LEGEND)
    out.print(f"In the end, over all {len(TASKS)} wirings:", style="bold")
    for result in results:
        mean = fmean(result.test_accuracies)
        out.print(f"  {result.name:10}", _coloured(mean), f" {result.description}")
    out.print()


def _train(endpoint: str) -> Generator[list[_Result], None, None]:
    """Teach every model the same stream, and give their results after each step."""
    results = [_Result(name, description) for name, (description, _) in MODELS.items()]
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(endpoint, name)) for name in MODELS]
        for client, (_, options) in zip(clients, MODELS.values(), strict=True):
            client.create("classifier", {"probe_share": PROBE_SHARE, **options})
        tests: list[_Split] = []
        for train, test in _permuted_tasks():
            tests.append(test)
            for step in range(STEPS):
                for client, result in zip(clients, results, strict=True):
                    client.learn_many(train.xs[step::STEPS], train.ys[step::STEPS])
                    result.report = client.status()
                    result.test_accuracies = [_accuracy(client, each) for each in tests]
                yield results


def _permuted_tasks() -> Iterator[tuple[_Split, _Split]]:
    """Each task's training and test rows. The first has the inputs in their own order."""
    from river.datasets import ImageSegments

    generator = random.Random(0)
    segments = [(list(x.values()), y) for x, y in ImageSegments()]
    generator.shuffle(segments)
    ys, permutation = [y for _, y in segments], list(range(len(segments[0][0])))
    for _ in TASKS:
        xs = [[float(x[i]) for i in permutation] for x, _ in segments]
        yield _Split(xs[TEST_ROWS:], ys[TEST_ROWS:]), _Split(xs[:TEST_ROWS], ys[:TEST_ROWS])
        generator.shuffle(permutation)


def _accuracy(client: Client, test: _Split) -> float:
    predictions = client.predict_many(test.xs)
    return fmean(prediction.y == y for prediction, y in zip(predictions, test.ys, strict=True))


def _results_table(results: Sequence[_Result], task: str) -> Group:
    rows = []
    for result in results:
        report = result.report
        to_come = [""] * (len(TASKS) - len(result.test_accuracies))
        alarming = (report.forgetting or 0.0) > FORGETTING_ALERT
        rows.append(
            [
                result.name,
                *map(_coloured, result.test_accuracies),
                *to_come,
                _coloured(report.retained_accuracy),
                Text(percent(report.forgetting), "bold red" if alarming else ""),
            ]
        )
    heads = ["Model", *(f"{name:>6}" for name in TASKS), "Retained", "Forgetting"]
    title = Text(f"Learning wiring {task}: {results[0].report.samples:,} samples", "bold")
    return Group(title, table(heads, rows), "")


def _coloured(value: float | None) -> Text:
    style = (
        "" if value is None else "green" if value >= 0.8 else "yellow" if value >= 0.6 else "red"
    )
    return Text(percent(value), style)
