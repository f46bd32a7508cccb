"""streamcl beside its peers on each stream: python -m benchmarks.accuracy.peers DATA"""

from argparse import Namespace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.accuracy import apart
from benchmarks.accuracy.data import CLASSIFIED, REGRESSED, parser_for, print_table, read
from benchmarks.accuracy.learners import CLASSIFIERS, REGRESSORS
from benchmarks.accuracy.protocol import Scores, scored

Results = dict[str, dict[str, Scores]]
TITLES = ("Now: label follows at once", "Late: 100 labels behind", "Kept: the whole history")


def measure(given: Namespace, streams: tuple[str, ...], makers: dict) -> Results:
    """streamcl's scores are means over seeds. The peers are slow, and run once."""
    results: Results = {name: {} for name in ("streamcl", *given.peers) if name in makers}
    for name in streams:
        stream = read(given.data, name)
        for learner, each in results.items():
            if learner == apart.PEER:
                runs = [apart.scored_apart(given.deep_river, given.data, name)]
            else:
                seeds = range(given.seeds if learner == "streamcl" else 1)
                runs = [scored(makers[learner](stream, seed), stream) for seed in seeds]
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
    header = [f"{stream} {column}" for stream in REGRESSED for column in Scores._fields[:3]]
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
    parser = parser_for(__doc__)
    names = list(dict.fromkeys([*CLASSIFIERS, *REGRESSORS]))[1:]
    parser.add_argument("--peers", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    parser.add_argument("--deep-river", type=Path, help="the folder that it is installed in")
    arguments = parser.parse_args()
    if apart.PEER in arguments.peers and not arguments.deep_river:
        parser.error("give --deep-river FOLDER, or leave it out with --peers")
    results = measure(arguments, CLASSIFIED, CLASSIFIERS)
    print_classified(results)
    if arguments.plot:
        plot(results, arguments.plot)
    print_regressed(measure(arguments, REGRESSED, REGRESSORS))


if __name__ == "__main__":
    main()
