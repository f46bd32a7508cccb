"""What each part of the learner contributes: python -m benchmarks.accuracy.ablation DATA"""

import numpy as np

from benchmarks.accuracy.data import CLASSIFIED, parser_for, print_table, read
from benchmarks.accuracy.learners import ABLATIONS
from benchmarks.accuracy.protocol import scored


def main() -> None:
    folder = parser_for(__doc__).parse_args().data
    streams, rows = [read(folder, name) for name in CLASSIFIED], []
    for name, make in ABLATIONS.items():
        means = np.mean([scored(make(stream, 0), stream) for stream in streams], axis=0)
        rows.append([name, *(f"{value:.1f}" for value in means[:3])])
    print_table(["Learner", "Now", "Late", "Kept"], rows)


if __name__ == "__main__":
    main()
