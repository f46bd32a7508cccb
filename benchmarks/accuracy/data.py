"""The streams. Each is DATA/streams/NAME.npz, with x, y and feature_names in recorded order.

With no DATA, the headline benchmarks take data sets that are installed with river.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from river import datasets

CLASSIFIED = ("gas", "outdoor", "wall", "weather", "insects", "elec", "rialto")
REGRESSED = ("sarcos", "airquality")
BUNDLED_CLASSIFIED = ("ImageSegments", "Phishing", "Bananas", "Shuttle")
BUNDLED_REGRESSED = ("TrumpApproval", "ChickWeights")


@dataclass(frozen=True)
class Stream:
    xs: list[dict[str, float]]
    ys: list[Any]
    classes: int
    """0 for regression."""


def read(folder: Path, name: str, gaps: bool = False) -> Stream:
    """With the first target. Rows with a gap are left out unless asked for: peers refuse them."""
    with np.load(folder / "streams" / f"{name}.npz") as file:
        inputs, targets, names = file["x"], file["y"], file["feature_names"].tolist()
    targets = targets if targets.ndim == 1 else targets[:, 0]
    used = ~np.isnan(np.column_stack([inputs, targets])).any(axis=1) | gaps
    xs = [dict(zip(names, values, strict=True)) for values in inputs[used].tolist()]
    return Stream(xs, targets[used].tolist(), 0 if name in REGRESSED else int(targets.max()) + 1)


def streams(folder: Path | None, regression: bool = False) -> Iterator[tuple[str, Stream]]:
    """The folder's streams by name, or with no folder those that river ships."""
    if folder:
        return ((name, read(folder, name)) for name in (REGRESSED if regression else CLASSIFIED))
    names = BUNDLED_REGRESSED if regression else BUNDLED_CLASSIFIED
    return ((name, _bundled(name, regression)) for name in names)


def _bundled(name: str, regression: bool) -> Stream:
    xs, ys = zip(*getattr(datasets, name)(), strict=True)
    if regression:
        return Stream([*xs], [*ys], 0)
    classes, numbers = np.unique(ys, return_inverse=True)
    return Stream([*xs], numbers.tolist(), len(classes))


def parser_for(description: str | None, needs_data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    nargs = None if needs_data else "?"
    parser.add_argument("data", type=Path, nargs=nargs, help="the folder that holds streams/")
    return parser


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)
