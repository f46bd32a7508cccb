"""The streams. Each is DATA/streams/NAME.npz, with x, y and feature_names in recorded order."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CLASSIFIED = ("gas", "outdoor", "wall", "weather", "insects", "elec", "rialto")
REGRESSED = ("sarcos", "airquality")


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


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds streams/")
    return parser


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)
