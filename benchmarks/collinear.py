"""The linear model's factor over 100 million repeated, collinear rows.

python -m benchmarks.collinear

A narrow model absorbs the same rows of rank 3 again and again. The errors are from the closed form.
"""

import numpy as np

from streamcl.learner.kernel.arrays import PANEL
from streamcl.learner.least_squares import RIDGE, LeastSquares
from streamcl.learner.linear_model import BLOCK_MAX

ROWS = 10**4, 10**6, 10**8


def main() -> None:
    random, posterior = np.random.default_rng(0), LeastSquares(PANEL)
    posterior.make_room(1)
    block, weights, blocks = posterior.blank_rows(BLOCK_MAX), np.zeros((1, PANEL), np.float32), 0
    block[0] = random.integers(9, size=(BLOCK_MAX, 3)) @ random.integers(9, size=(3, PANEL)) / 64
    block[1, :, 0] = random.random(BLOCK_MAX)
    rows, goals = block[0].astype(float), block[1, :, 0].astype(float)
    left, singular, right = np.linalg.svd(rows, full_matrices=False)
    unseen = right[-1].astype(np.float32)
    print("| Rows | Error of the means | Of their variances | Variance of an unseen direction |")
    print("|---|---|---|---|")
    for count in ROWS:
        while blocks * BLOCK_MAX < count:
            posterior.absorb(block.copy())
            blocks += 1
        posterior.solve(weights)
        shrinkage = singular**2 / (blocks * singular**2 + RIDGE)
        means, variances = left @ (blocks * shrinkage * (goals @ left)), left**2 @ shrinkage
        mean_error = abs(rows @ weights[0] - means).max()
        whitened = np.linalg.solve(posterior.matrices(1)[0].T, np.c_[rows.T, unseen])
        *found, of_unseen = (whitened**2).sum(axis=0)
        variance_error = abs(found / variances - 1).max()
        prior = f"{of_unseen:.4f}, for {1 / RIDGE:g}"
        print(f"| {count:,} | {mean_error:.0e} | {variance_error:.0e} | {prior} |", flush=True)


if __name__ == "__main__":
    main()
