"""Checks a table's first row, and finds in it the columns that the user named."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from streamcl.errors import BadInput, brief
from streamcl_adapters.delimited import BadRow, Rows

_NAMES_SHOWN_MAX = 8
_OTHER_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars"}


def read_header(rows: Rows, wanted: Iterable[str]) -> list[str]:
    """The names of the columns, which must include each of `wanted`."""
    header = next(rows, None)
    if header is None:
        raise BadInput(f"{rows.name} is empty; it needs a header and a line for each sample")
    if isinstance(header, BadRow):
        raise BadInput(f"cannot read the header of {rows.name}, line {header.line}: {header.cause}")
    names = header.cells
    for name in wanted:
        if name not in names:
            raise BadInput(f"{rows.name} has no column {brief(name)}; {_advice(name, names)}")
    for name, count in Counter(names).items():
        if name and count > 1:
            raise BadInput(f"{rows.name} has {count} columns named {brief(name)}; rename them")
    return names


def listed(names: Sequence[str]) -> str:
    """Quote the first few names.

    >>> listed(list("abcdefghij"))
    "'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h' and 2 more"
    """
    more = len(names) - _NAMES_SHOWN_MAX
    shown = ", ".join(map(brief, names[:_NAMES_SHOWN_MAX]))
    return f"{shown} and {more} more" if more > 0 else shown


def suggestion(wanted: str, names: Sequence[str]) -> str:
    """What to tell someone who asked for a name that is not among `names`.

    >>> suggestion("ouptut", ["S1", "OUTPUT"]), suggestion("x", ["S1", "OUTPUT"])
    ("did you mean 'OUTPUT'?", "it has 'S1', 'OUTPUT'")
    """
    return _nearest(wanted, names) or f"it has {listed(names) or 'none'}"


def _advice(wanted: str, names: Sequence[str]) -> str:
    if len(names) == 1:
        for separator, plural in _OTHER_SEPARATORS.items():
            if separator in names[0]:
                return f"it seems to be separated by {plural}, so save it with commas"
        return f"its first line, {brief(names[0])}, must be the names, separated by commas"
    if nearest := _nearest(wanted, names):
        return nearest
    return f"its first line must name the columns, and has {listed([n for n in names if n])}"


def _nearest(wanted: str, names: Sequence[str]) -> str | None:
    by_folded = {name.casefold(): name for name in names}
    close = get_close_matches(wanted.casefold(), by_folded, n=1)
    return f"did you mean {brief(by_folded[close[0]])}?" if close else None
