"""100 `kill -9`s under a client that resends: python -m benchmarks.service.kills [KILLS]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.kills import survive

if __name__ == "__main__":
    kills = int(sys.argv[1]) if sys.argv[1:] else 100
    with TemporaryDirectory() as home:
        taught, is_identical = survive(Path(home), kills, seed=1)
    print(f"{kills} kills over {taught:,} samples; identical to an unbroken model: {is_identical}")
    sys.exit(not is_identical)
