"""Accuracy beside the peers on each stream: python -m benchmarks.accuracy.peers [DATA]"""

from argparse import Namespace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.accuracy.data import parser_for, print_table, streams
from benchmarks.accuracy.learners import CLASSIFIERS, REGRESSORS
from benchmarks.accuracy.protocol import Scores, scored_by_name
from benchmarks.harness.apart import call_apart

Results = dict[str, dict[str, Scores]]
TITLES = ("Now: label follows at once", "Late: 100 labels behind", "Kept: the whole history")


def measure(given: Namespace, regression: bool) -> Results:
    """streamcl's scores are means over seeds. The peers are slow, and run once."""
    makers = REGRESSORS if regression else CLASSIFIERS
    results: Results = {name: {} for name in ("streamcl", *given.peers) if name in makers}
    for name, stream in streams(given.data, regression):
        for learner, each in results.items():
            if learner == "deep-river":
                runs = [call_apart(given.deep_river, scored_by_name, learner, stream, 0)]
            else:
                seeds = range(given.seeds if learner == "streamcl" else 1)
                runs = [scored_by_name(learner, stream, seed) for seed in seeds]
            each[name] = Scores(*np.mean(runs, axis=0))
    return results


def print_classified(results: Results) -> None:
    means = {learner: np.mean([*each.values()], axis=0) for learner, each in results.items()}
    rows = [[learner, *(f"{value:.1f}" for value in mean)] for learner, mean in means.items()]
    print_table(["Learner", "Now", "Late", "Kept", "µs a sample"], rows)
    peers, rows = [learner for learner in results if learner != "streamcl"], []
    for stream, scores in results["streamcl"].items():
        rows.append([stream])
        for column in range(3):
            best, peer = max((results[peer][stream][column], peer) for peer in peers)
            rows[-1] += [f"{scores[column]:.1f}", f"{best:.1f} {peer}"]
    print_table(["Stream", "Now", "Best peer", "Late", "Best peer", "Kept", "Best peer"], rows)


def print_regressed(results: Results) -> None:
    header = [f"{name} {each}" for name in results["streamcl"] for each in ("now", "late", "kept")]
    rows = [
        [learner, *(f"{value:.3f}" for scores in each.values() for value in scores[:3])]
        for learner, each in results.items()
    ]
    print_table(["Learner", *header], rows)


def plot(results: Results, path: Path) -> None:
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, 3, sharey=True)):
        for (learner, each), marker in zip(results.items(), "o*s^vDPX|", strict=False):
            values = [scores[column] for scores in each.values()]
            look = (
                {"s": 70, "c": "black", "zorder": 3} if learner == "streamcl" else {"alpha": 0.75}
            )
            axes.scatter(values, [*each], marker=marker, label=learner, **look)
        axes.set(title=TITLES[column], xlabel="accuracy, %", xlim=(-3, 103))
        axes.grid(axis="y", alpha=0.3)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = parser_for(__doc__, needs_data=False)
    names = list(dict.fromkeys([*CLASSIFIERS, *REGRESSORS]))[1:]
    parser.add_argument(
        "--peers", nargs="+", choices=names, default=["adaptive-forest", "last-label"]
    )
    parser.add_argument("--all", action="store_const", const=names, dest="peers", help="every peer")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    parser.add_argument("--deep-river", type=Path, help="the folder that it is installed in")
    arguments = parser.parse_args()
    if "deep-river" in arguments.peers and not arguments.deep_river:
        parser.error("give --deep-river FOLDER, or leave it out with --peers")
    results = measure(arguments, regression=False)
    print_classified(results)
    if arguments.plot:
        plot(results, arguments.plot)
    print_regressed(measure(arguments, regression=True))


if __name__ == "__main__":
    main()
