"""Predictions as CSV that is safe to open in a spreadsheet, or as JSON Lines."""

import csv
import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, TextIO

from streamcl.commands.predict.models import ModelHandle
from streamcl.commands.terminal import plain, print_json
from streamcl.errors import BadInput
from streamcl.results import Prediction

_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
# A spreadsheet that splits on semicolons begins a cell after each, whatever the quotes say.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20])""")


def escape_formula(cell: object) -> str:
    """Text that a spreadsheet will not run.

    >>> [escape_formula(cell) for cell in ("=1+1", "-3.5", -2, "a;@b", "ok", None)]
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

    def write(self, given: Mapping[str, Any], result: Prediction, model: ModelHandle) -> None:
        own: dict[str, Any] = {}
        targets = model.targets
        if not targets:
            own = {"prediction": result.y, "confidence": _confidence(result)}
        values = {"prediction": result.y, "lower": result.lower, "upper": result.upper}
        for at, name in enumerate(targets):
            suffix = f".{name}" if len(targets) > 1 else ""
            for head, y in values.items():
                value = y.get(name) if isinstance(y, dict) else y[at] if isinstance(y, list) else y
                if isinstance(model.leads, tuple):
                    own |= zip_longest((f"{head}{suffix}+{n}" for n in model.leads), value or ())
                else:
                    own[head + suffix] = value
        row = _merged(given, own | {"novelty": result.novelty, "suspect": " ".join(result.suspect)})
        if not self._heads:
            self._heads = list(row)
            self._writer.writerow(map(escape_formula, self._heads))
        if not row.keys() <= set(self._heads):
            raise BadInput(
                "the rows' models or columns differ, so they fit no one table; use --json"
            )
        self._writer.writerow([escape_formula(row.get(head)) for head in self._heads])


class JsonWriter:
    def __init__(self, file: TextIO) -> None:
        self.flush = file.flush
        self._file = file

    def write(self, given: Mapping[str, Any], result: Prediction, model: ModelHandle) -> None:
        own: dict[str, Any] = {"prediction": result.y}
        if model.targets:
            own |= {"lower": result.lower, "upper": result.upper}
        else:
            own |= {"confidence": _confidence(result), "classes": [*result.probabilities]}
            own["probabilities"] = [*result.probabilities.values()]
        row = _merged(given, own | {"novelty": result.novelty, "suspect": result.suspect})
        print_json(row, indent=None, file=self._file)


def _confidence(result: Prediction) -> float | None:
    return max(result.probabilities.values(), default=None) if result.ready else None


def _merged(given: Mapping[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    return {f"given.{name}" if name in own else name: cell for name, cell in given.items()} | own
