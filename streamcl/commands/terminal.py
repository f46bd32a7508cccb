"""This writes to a terminal, where users' text must stay text."""

import json
import logging
import re
import sys
from typing import TextIO

import msgspec

from streamcl.results import TRAITS, Report

_NOT_ASCII = re.compile(r"[^\n -~]+")


def plain(text: object) -> str:
    """Spell out whatever a terminal would act on rather than show.

    >>> print(plain("\\x1b[31mred\\n"))
    \\x1b[31mred\\n
    """
    if (whole := str(text)).isprintable():
        return whole
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in whole)


def say(message: str) -> None:
    """Tell the user something on standard error, which keeps standard output for results."""
    print(plain(message), file=sys.stderr)


def tell(result: str) -> None:
    """Print a command's result."""
    print(plain(result), flush=True)


def print_json(value: object, indent: int = 2, file: TextIO | None = None) -> None:
    """Print JSON in ASCII, with null for NaN and infinity. An `indent` of 0 gives one line."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    print(_NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text), file=file)


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(2500, "row")
    ('1 row', '2,500 rows')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def extent(report: Report) -> str:
    """Say how much a model has taken in. One that takes no labels has no samples."""
    if TRAITS[report.kind].takes_labels:
        return counted(report.samples, "sample")
    return counted(report.readings, "reading")


class _PlainFormatter(logging.Formatter):
    """Keeps whatever a client sent on its own line, and out of the terminal's control."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    for package in ("streamcl", "streamcl_adapters"):
        logging.getLogger(package).setLevel(logging.INFO)


def announce(addresses: dict[str, str]) -> None:
    """The line that tells a supervisor that a server is ready, and where."""
    tell(" ".join(["ready", *(f"{name}={address}" for name, address in addresses.items())]))
