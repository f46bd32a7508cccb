"""The writers give predictions as CSV that is safe to open in a spreadsheet, or as JSON Lines."""

import csv
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, TextIO

from streamcl.commands.predict.predictor import Predictor
from streamcl.commands.terminal import plain, print_json
from streamcl.errors import BadInput
from streamcl.results import Prediction

_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
# A spreadsheet that splits on semicolons begins a cell after each, whatever the quotes say.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20])""")


@lru_cache(maxsize=1000)  # Most cells repeat a class or a source.
def escape_formula(cell: str) -> str:
    """Give text that a spreadsheet will not run.

    >>> [escape_formula(cell) for cell in ("=1+1", "-3.5", "a;@b", "ok")]
    ["'=1+1", '-3.5', "a;'@b", 'ok']
    """
    return cell if _NUMBER.fullmatch(cell) else _FORMULA.sub(r"\1'", plain(cell))


class CsvWriter:
    def __init__(self, file: TextIO) -> None:
        self.flush = file.flush
        self._writer = csv.writer(file, lineterminator="\n")
        self._heads: dict[str, None] = {}
        self._amount_heads = cache(_amount_heads)

    def write(self, given: Mapping[str, Any], result: Prediction, model: Predictor) -> None:
        own = {"prediction": result.y, "confidence": _confidence(result)}
        if model.targets:
            own = dict(zip(self._amount_heads(model), _amounts(result, model), strict=True))
        own["novelty"], own["suspect"] = result.novelty, " ".join(result.suspect)
        row = _merged(given, own)
        if not self._heads:
            self._heads = dict.fromkeys(row)
            self._writer.writerow(map(escape_formula, row))
        if not row.keys() <= self._heads.keys():
            raise BadInput(
                "the rows' models or columns differ, so they fit no one table; use --json"
            )
        cells = map(row.get, self._heads)
        self._writer.writerow([escape_formula(c) if isinstance(c, str) else c for c in cells])


def _amount_heads(model: Predictor) -> list[str]:
    targets = [f".{name}" for name in model.targets] if len(model.targets) > 1 else [""]
    leads = [f"+{lead}" for lead in model.ahead] if isinstance(model.ahead, list) else [""]
    return [
        h + t + lead for t in targets for h in ("prediction", "lower", "upper") for lead in leads
    ]


def _amounts(result: Prediction, model: Predictor) -> list[float | None]:
    """List a regressor's values and bounds, in the order of their heads."""
    amounts: list[float | None] = []
    for at, name in enumerate(model.targets):
        for y in (result.y, result.lower, result.upper):
            value = y.get(name) if isinstance(y, dict) else y[at] if isinstance(y, list) else y
            if isinstance(model.ahead, list):
                amounts += value or [None] * len(model.ahead)
            else:
                amounts.append(value)
    return amounts


class JsonWriter:
    def __init__(self, file: TextIO) -> None:
        self.flush = file.flush
        self._file = file

    def write(self, given: Mapping[str, Any], result: Prediction, model: Predictor) -> None:
        own: dict[str, Any] = {"prediction": result.y}
        if model.targets:
            own |= {"lower": result.lower, "upper": result.upper}
        else:
            own |= {"confidence": _confidence(result), "classes": [*result.probabilities]}
            own["probabilities"] = [*result.probabilities.values()]
        row = _merged(given, own | {"novelty": result.novelty, "suspect": result.suspect})
        print_json(row, indent=0, file=self._file)


def _confidence(result: Prediction) -> float | None:
    return max(result.probabilities.values(), default=None) if result.ready else None


def _merged(given: Mapping[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    return {f"given.{name}" if name in own else name: cell for name, cell in given.items()} | own
