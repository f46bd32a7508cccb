"""Writing to a terminal, where users' text must stay text."""

import json
import sys
from typing import TextIO

import msgspec


def plain(text: object) -> str:
    """Spell out whatever a terminal would act on rather than show.

    >>> print(plain("\\x1b[31mred\\n"))
    \\x1b[31mred\\n
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(message: str) -> None:
    """Tell the user something on standard error, which keeps standard output for results."""
    print(plain(message), file=sys.stderr)


def tell(result: str) -> None:
    """Print a command's result."""
    print(plain(result), flush=True)


def print_json(value: object, indent: int | None = 2, file: TextIO | None = None) -> None:
    # msgspec writes null where JSON has no such number, and json escapes all that is not ASCII.
    print(json.dumps(json.loads(msgspec.json.encode(value)), indent=indent), file=file)


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(2500, "row")
    ('1 row', '2,500 rows')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
