"""Tables and the plot."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers.training import Result

ACTIVE_NATS = 0.1  # A unit whose weights are on average this far from the prior counts as active.


def matrix(result: Result) -> str:
    return "\n".join(" ".join(f"{score:6.2f}" for score in row) for row in result.matrix)


def figures(result: Result) -> str:
    named = {"ACC": result.acc, "BWT": result.bwt, "cost of pruning": result.pruning_cost}
    said = [f"{name} {value:.2f}" for name, value in named.items() if value is not None]
    if result.sigmas:
        said.append("sigma from {:.2f} to {:.2f} of its start".format(*result.sigmas))
    if result.cuts:
        said.append(f"{result.cuts} cuts of the rate")
    return ", ".join(said)


def summary(results: dict[str, list[Result]]) -> str:
    """A Markdown table of means, with the standard deviation over seeds if there are several."""
    lines = ["| Method | ACC | BWT | Cost of pruning |", "|---|---|---|---|"]
    for method, runs in results.items():
        columns = zip(*((run.acc, run.bwt, run.pruning_cost) for run in runs), strict=True)
        lines.append(f"| {method} | {' | '.join(map(_cell, columns))} |")
    return "\n".join(lines)


def _cell(figures: tuple[float | None, ...]) -> str:
    known = [figure for figure in figures if figure is not None]
    if not known:
        return ""
    mean = f"{np.mean(known):.2f}" if any(known) else "0"
    return f"{mean} ± {np.std(known, ddof=1):.2f}" if len(known) > 1 and any(known) else mean


def plot_active_units(results: dict[str, list[Result]], title: str, path: Path) -> None:
    """Each unit's KL after each task of the first seed, and the mean count of active units."""
    found = {
        method: np.array([run.divergences for run in runs])  # [seeds, tasks, units]
        for method, runs in results.items()
        if runs[0].divergences
    }
    if not found:
        raise SystemExit("the plot needs one of the vcl methods")
    figure = Figure(figsize=(2.6 * len(found) + 4.5, 3.4), layout="constrained")
    *maps, counts = figure.subplots(1, len(found) + 1, width_ratios=[1] * len(found) + [1.4])
    highest = max(each[0].max() for each in found.values())
    for axes, (method, each) in zip(maps, found.items(), strict=True):
        _, tasks, units = each.shape
        image = axes.imshow(
            each[0].T[each[0].sum(axis=0).argsort()[::-1]],
            aspect="auto",
            extent=(0.5, tasks + 0.5, units + 0.5, 0.5),
            interpolation="nearest",
            vmin=0,
            vmax=highest,
        )
        axes.set(title=method, xlabel="after task")
        active = (each > ACTIVE_NATS).sum(axis=2).mean(axis=0)
        counts.plot(range(1, tasks + 1), active, marker="o", label=method)
        print(f"active units of {units}, {method}: {active.round(1).tolist()}")
    for axes in (*maps, counts):
        axes.locator_params(integer=True)
    maps[0].set(ylabel="unit of the first layer")
    figure.colorbar(image, ax=maps, label="KL to the prior, nats a weight")
    counts.set(xlabel="after task", ylim=0, title=f"units above {ACTIVE_NATS} nats")
    counts.legend()
    figure.suptitle(title)
    figure.savefig(path, dpi=90)
