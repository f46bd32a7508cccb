"""Predictions as CSV that is safe to open in a spreadsheet, or as JSON Lines."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

import msgspec

from streamcl.commands.terminal import plain
from streamcl.errors import BadInput
from streamcl.results import Prediction

_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
# A spreadsheet that splits on semicolons begins a cell after each, whatever the quotes say.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20])""")


def defused(cell: object) -> str:
    """Text that a spreadsheet will not run.

    >>> [defused(cell) for cell in ("=1+1", "-3.5", -2, "a;@b", "ok", None)]
    ["'=1+1", '-3.5', '-2', "a;'@b", 'ok', '']
    """
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    return cell if _NUMBER.fullmatch(cell) else _FORMULA.sub(r"\1'", plain(cell))


class CsvWriter:
    def __init__(self, file: TextIO) -> None:
        self.flush = file.flush
        self._writer = csv.writer(file, lineterminator="\n")
        self._heads: list[str] = []

    def write(self, given: Mapping[str, Any], said: Prediction, targets: Sequence[str]) -> None:
        own: dict[str, Any] = {}
        if not targets:
            own = {"prediction": said.y, "confidence": _confidence(said)}
        for at, name in enumerate(targets):
            suffix = f".{name}" if len(targets) > 1 else ""
            for head, y in (("prediction", said.y), ("lower", said.lower), ("upper", said.upper)):
                own[head + suffix] = (
                    y.get(name) if isinstance(y, dict) else y[at] if isinstance(y, list) else y
                )
        row = _joined(given, own | {"novelty": said.novelty, "suspect": " ".join(said.suspect)})
        if not self._heads:
            self._heads = list(row)
            self._writer.writerow(map(defused, self._heads))
        if not row.keys() <= set(self._heads):
            raise BadInput(
                "the rows' models or columns differ, so they fit no one table; use --json"
            )
        self._writer.writerow([defused(row.get(head)) for head in self._heads])


class JsonWriter:
    def __init__(self, file: TextIO) -> None:
        self.flush = file.flush
        self._file = file

    def write(self, given: Mapping[str, Any], said: Prediction, targets: Sequence[str]) -> None:
        own: dict[str, Any] = {"prediction": said.y}
        if targets:
            own |= {"lower": said.lower, "upper": said.upper}
        else:
            own |= {"confidence": _confidence(said), "classes": [*said.probabilities]}
            own["probabilities"] = [*said.probabilities.values()]
        row = _joined(given, own | {"novelty": said.novelty, "suspect": said.suspect})
        # msgspec writes null where JSON has no such number, and json escapes what is not ASCII.
        print(json.dumps(json.loads(msgspec.json.encode(row))), file=self._file)


def _confidence(said: Prediction) -> float | None:
    return max(said.probabilities.values(), default=None) if said.ready else None


def _joined(given: Mapping[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    return {f"given.{name}" if name in own else name: cell for name, cell in given.items()} | own
