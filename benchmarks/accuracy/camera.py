"""Eleven toys, shown in turn: python -m benchmarks.accuracy.camera DATA

DATA/images/icub.npz has the frames `x`, their toys `y`, and in `segment` the tool in the scene.
Frames with one tool are taught, and frames with the others are scored.
"""

import numpy as np

from benchmarks.accuracy.data import parser_for, print_table
from streamcl import Classifier

SHOWN, SCORED = 20, 300
MODELS = {
    '`encoder="facebook/dinov2-small"`': {"encoder": "facebook/dinov2-small"},
    '`network="conv"`': {"network": "conv", "input_shape": (64, 64, 3)},
}


def main() -> None:
    with np.load(parser_for(__doc__).parse_args().data / "images" / "icub.npz") as file:
        frames, toys, is_taught = file["x"], file["y"], file["segment"] == 0
    random, rows = np.random.default_rng(0), []
    own = (np.flatnonzero(is_taught & (toys == toy)) for toy in np.unique(toys))
    shown = np.concatenate([random.choice(each, SHOWN, replace=False) for each in own])
    scored = random.choice(np.flatnonzero(~is_taught), SCORED, replace=False)
    for name, options in MODELS.items():
        model = Classifier(**options)
        model.learn_many(frames[shown], toys[shown])
        answers = model.predict_many(frames[scored])
        shares = np.mean(answers == toys[scored]), np.mean(answers == toys[shown[-1]])
        rows.append([name, *(f"{100 * share:.1f}" for share in shares)])
    print_table(["Model", "Right, %", "Answered with the last toy, %"], rows)


if __name__ == "__main__":
    main()
