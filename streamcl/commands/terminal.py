"""Writing to a terminal, where users' text must stay text."""

import sys


def plain(text: object) -> str:
    """Spell out whatever a terminal would act on rather than show.

    >>> print(plain("\\x1b[31mred\\n"))
    \\x1b[31mred\\n
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(message: str) -> None:
    """Tell the user something on standard error, which keeps standard output for results."""
    print(plain(message), file=sys.stderr)
