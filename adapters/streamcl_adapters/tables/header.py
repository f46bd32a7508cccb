"""Finds the columns that a user named, however the file spells them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatchcase

from streamcl.errors import brief

_NAMES_SHOWN_MAX = 8
_NOT_A_WORD = re.compile(r"[\W_]+")
_UNIT = re.compile(r"\s+[(\[].*[)\]]$")


def folded(name: str) -> str:
    """A name without its letter case, spaces and punctuation.

    >>> folded(" Motor_Temp (C)"), folded("/imu/acc[0]")
    ('motor.temp.c', 'imu.acc.0')
    """
    return _NOT_A_WORD.sub(".", unicodedata.normalize("NFKC", name).casefold()).strip(".") or name


def words_of(name: str) -> str:
    """Folded, with the words of camelCase parted too."""
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def matching(wanted: str, names: Sequence[str]) -> list[str]:
    """The columns that a name, the start of a path, or a pattern with * stands for.

    >>> names = ["Time", "imu.acc.x", "imu.acc.y", "CO(GT)", "Load (kg)"]
    >>> [matching(wanted, names) for wanted in ("time", "imu/acc", "*(gt)", "load", "CO")]
    [['Time'], ['imu.acc.x', 'imu.acc.y'], ['CO(GT)'], ['Load (kg)'], []]
    """
    with suppress(UnicodeError):  # In an ASCII locale, an argument's UTF-8 comes undecoded.
        wanted = wanted.encode(errors="surrogateescape").decode()
    if wanted in names:
        return [wanted]
    if "*" in wanted:
        pattern = wanted.casefold().replace("[", "[[]")
        return [name for name in names if fnmatchcase(name.casefold(), pattern)]
    plain, key = wanted.strip().casefold(), folded(wanted)
    return (
        [name for name in names if name.casefold() == plain]
        or [name for name in names if folded(name).replace(".", "") == key.replace(".", "")]
        or [name for name in names if folded(_UNIT.sub("", name)) == key]
        or [name for name in names if key in map(folded, _parents(name))]
    )


def all_matching(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    return [name for each in wanted for name in matching(each, names)]


def distinct(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name.

    >>> distinct(["x", "", "x", "", "x_2"])
    ['x', '', 'x_3', '', 'x_2']
    """
    taken, counts, result = set(names), Counter[str](), []
    for name in (unicodedata.normalize("NFC", name) for name in names):
        counts[name] += 1
        own = name
        while name and counts[name] > 1 and (own := f"{name}_{counts[name]}") in taken:
            counts[name] += 1
        taken.add(own)
        result.append(own)
    return result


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
    by_folded = {name.casefold(): name for name in names}
    close = get_close_matches(wanted.casefold(), by_folded, n=1) or [
        name for name in by_folded if folded(name).startswith(f"{folded(wanted)}.")
    ]
    if close:
        return f"did you mean {brief(by_folded[close[0]])}?"
    return f"it has {listed(names) or 'none'}"


def _parents(name: str) -> list[str]:
    return [name[: dot.start()] for dot in re.finditer(r"\.", name)]
