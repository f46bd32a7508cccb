"""The arguments of a benchmark that repeats each of its streams with many seeds."""

import argparse

from benchmarks.accuracy.data import parser_for

FIRST_SEED = 100  # The thresholds were set on lower ones.


def parsed_arguments(description: str | None) -> argparse.Namespace:
    parser = parser_for(description)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--only", default="", help="the streams whose name holds this")
    arguments = parser.parse_args()
    arguments.seeds = range(FIRST_SEED, FIRST_SEED + arguments.runs)
    return arguments
