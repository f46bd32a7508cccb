"""Runs one of the papers' protocols: python -m benchmarks.papers PROTOCOL FOLDER"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.papers import reporting
from benchmarks.papers.data import Folder, Images, Task
from benchmarks.papers.methods import METHODS
from benchmarks.papers.protocols import PROTOCOLS, Size
from benchmarks.papers.runs import run
from benchmarks.papers.training import Plan, Result

VALIDATION_SHARE = 0.15  # As in the BLLL paper.


def option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__)
    add = parser.add_argument
    add("protocol", choices=PROTOCOLS)
    add("folder", type=Path, help="where the data sets are")
    add("--full", action="store_true", help="the paper's network and training, on every row")
    add("--methods", nargs="+", choices=METHODS)
    add("--seeds", type=int, default=1, help="how many runs to average")
    add("--first-seed", type=int, default=0, help="so that seeds can run side by side")
    add("--runs", type=Path, help="save each run in this folder, and resume those that are there")
    add("--epochs", type=int)
    add("--later-rate", type=float, help="the share of the rate for tasks after the first")
    add("--rows", type=int, help="the most training rows for each task")
    add("--tasks", type=int, help="stop after this many tasks")
    add("--validate", action="store_true", help="score on training rows that are held out")
    add("--set", nargs="+", type=option, default=[], metavar="OPTION=VALUE", dest="settings")
    add("--plot", type=Path, help="draw the VCL methods' active units in this file")
    return parser.parse_args()


def cut(task: Task, size: Size, validate: bool, random: np.random.Generator) -> Task:
    def shuffled(images: Images) -> Images:
        return images.take(random.permutation(len(images.y)))

    train, test = shuffled(task.train), shuffled(task.test)
    count = round(VALIDATION_SHARE * len(train.y)) if validate or size.plateaus else 0
    held_out, train = train.take(slice(count)), train.take(slice(count, None))
    return Task(
        task.name,
        train.take(slice(size.train_rows)),
        (held_out if validate else test).take(slice(size.test_rows)),
        held_out if size.plateaus else None,
    )


def main() -> None:
    given = parse()
    protocol, folder = PROTOCOLS[given.protocol], Folder(given.folder)
    size = protocol.full if given.full else protocol.reduced
    size = replace(size, epochs=given.epochs or size.epochs)
    size = replace(size, train_rows=given.rows or size.train_rows)
    size = replace(size, later_rate=given.later_rate or size.later_rate)
    results: dict[str, list[Result]] = {name: [] for name in given.methods or protocol.methods}
    for seed in range(given.first_seed, given.first_seed + given.seeds):
        random = np.random.default_rng(seed)
        whole = protocol.tasks(folder, random)[: given.tasks]
        tasks = [cut(task, size, given.validate, random) for task in whole]
        if not tasks:
            raise SystemExit(f"{folder.path} has none of this protocol's data sets")
        for method, runs in results.items():
            settings = size.settings_for(method) | dict(given.settings) | {"seed": seed}
            start_s = time.perf_counter()
            plan = Plan(given.protocol, method, settings, size.epochs, size.later_rate)
            runs.append(run(plan, tasks, given.runs))
            took_s = time.perf_counter() - start_s
            print(f"{method}, seed {seed}, {took_s:.0f} s: {reporting.figures(runs[-1])}")
            print(reporting.matrix(runs[-1]), end="\n\n", flush=True)

    reduced = size != protocol.full or folder.shortfalls or given.tasks
    notes = [
        f"{given.protocol}, {'REDUCED' if reduced else 'full size'}",
        f"{len(tasks)} tasks of up to {max(len(task.train.y) for task in tasks):,} rows",
        f"{size.epochs} epochs",
        f"scored on {'validation' if given.validate else 'test'} rows",
        *sorted(folder.shortfalls),
        *(f"{name}={value}" for name, value in given.settings),
    ]
    print("; ".join(notes), reporting.summary(results), sep="\n\n")
    if given.plot:
        reporting.plot_active_units(results, notes[0], given.plot)


if __name__ == "__main__":
    main()
