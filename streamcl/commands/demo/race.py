"""The demo's stream, and the three models that learn it over the socket."""

import random
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from streamcl.client import Client
from streamcl.results import Report

CONDITIONS = "ABCD"
STEPS = 20  # For each condition.
TEST_ROWS = 300
# The stream is short, so it sets more samples aside than the default 2% to measure forgetting.
PROBE_SHARE = 0.1
ENTRANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "default": ("sigma-scaled steps, with memory", {}),
    "reg": ("sigma-scaled steps, no memory", {"memory": 0}),
    "sgd": ("plain SGD, no memory", {"rule": "sgd", "memory": 0}),
}


class Rows(NamedTuple):
    xs: list[list[float]]
    ys: list[str]


@dataclass
class Standing:
    """How one model is doing."""

    name: str
    about: str
    report: Report = field(default_factory=Report)
    tested: list[float] = field(default_factory=list)
    """For each condition so far, the accuracy on rows that were never taught."""


def race(endpoint: str) -> Generator[list[Standing], None, None]:
    """Teach every model the same stream, and give their standings after each step."""
    standings = [Standing(name, about) for name, (about, _) in ENTRANTS.items()]
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(endpoint, name)) for name in ENTRANTS]
        for client, (_, options) in zip(clients, ENTRANTS.values(), strict=True):
            client.create("classifier", {"probe_share": PROBE_SHARE, **options})
        tests: list[Rows] = []
        for taught, test in _conditions():
            tests.append(test)
            for step in range(STEPS):
                for client, standing in zip(clients, standings, strict=True):
                    client.learn_many(taught.xs[step::STEPS], taught.ys[step::STEPS])
                    standing.report = client.status()
                    standing.tested = [_accuracy(client, rows) for rows in tests]
                yield standings


def _conditions() -> Iterator[tuple[Rows, Rows]]:
    """Rows to teach and rows to test on. Each condition after the first shuffles the inputs."""
    from river.datasets import ImageSegments

    generator = random.Random(0)
    segments = [(list(x.values()), y) for x, y in ImageSegments()]  # type: ignore[no-untyped-call]
    generator.shuffle(segments)
    wiring = list(range(len(segments[0][0])))
    for _ in CONDITIONS:
        yield _wired(segments[TEST_ROWS:], wiring), _wired(segments[:TEST_ROWS], wiring)
        generator.shuffle(wiring)


def _wired(segments: Sequence[tuple[list[float], str]], wiring: Sequence[int]) -> Rows:
    return Rows([[float(x[i]) for i in wiring] for x, _ in segments], [y for _, y in segments])


def _accuracy(client: Client, rows: Rows) -> float:
    answers = client.predict_many(rows.xs)
    return fmean(answer.y == y for answer, y in zip(answers, rows.ys, strict=True))
