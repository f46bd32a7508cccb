"""A reading is usable if the model can answer it with more than a guess.

It is not if its row has no value, or if its keys look misnamed.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamcl.samples import looks_misnamed
from streamcl.schema.features import natural
from streamcl.schema.limits import NAME_CHARACTERS_MAX
from streamcl.sensing.preprocessing import Inputs

UNKNOWN_MAX = 100  # Keys that one prediction names.


class Doubt(NamedTuple):
    """A doubt says what is wrong with one reading."""

    unknown: list[str]
    """Its keys that were not used."""
    usable: bool


def doubts_about(
    inputs: Inputs, channels: list[str], unused: list[int], passed_over: Mapping[str, list[int]]
) -> dict[int, Doubt]:
    """The doubt about each reading that has a row, and has unknown keys or is not usable.

    `unused` are the channels that mean nothing to the model, and `passed_over` lists the readings
    that have each key with no channel.
    """
    rows, known = inputs.rows, len(channels) - len(unused)
    if not (passed_over or unused or any(map(math.isnan, rows[:, :1].ravel().tolist()))):
        return {}
    present, holders = ~np.isnan(inputs.readings), defaultdict(list, passed_over)
    for column in unused:
        name = channels[column]
        holders[name] = holders[name] + np.flatnonzero(present[:, column]).tolist()
    unknown = defaultdict(list)
    for name in sorted(holders, key=natural):
        for reading in holders[name]:
            unknown[reading].append(name[:NAME_CHARACTERS_MAX])

    present[:, unused] = False
    values, keys = present.sum(axis=1), np.zeros(len(present), int)
    keys[[*unknown]] = [*map(len, unknown.values())]
    is_empty, row_of_each = np.append(np.isnan(rows).all(axis=1), True), inputs.row_of_each()
    # A model that knows no feature answers from the labels alone.
    unusable = (is_empty[row_of_each] & (known > 0)) | looks_misnamed(values, keys, known)
    doubted = np.flatnonzero((unusable | (keys > 0)) & (row_of_each >= 0))
    return {at: Doubt(unknown[at][:UNKNOWN_MAX], not unusable[at]) for at in doubted.tolist()}
