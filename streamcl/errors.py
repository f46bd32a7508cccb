"""What streamcl raises when it is given something it cannot use."""

import reprlib

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80


class BadInput(ValueError):
    """The input was refused and nothing changed. `code` is its name on the wire."""

    code = "bad_request"


class BadSample(BadInput):
    """A feature or a label cannot be used."""

    code = "bad_sample"


class BadOption(BadInput):
    """An option is unknown, out of range, or at odds with another."""

    code = "bad_option"


class UnknownTask(BadInput):
    """The model has no task of that name."""

    code = "unknown_task"


class UnknownSnapshot(BadInput):
    """The model has no snapshot of that name."""

    code = "unknown_snapshot"


class OverLimit(BadInput):
    """The input would take something past its stated limit."""

    code = "over_limit"


class BadFile(BadInput):
    """A stored file is damaged, is not streamcl's, or comes from a later release."""

    code = "bad_file"


def brief(value: object) -> str:
    """Quote a user's value for a message: short, and with control characters escaped.

    >>> brief("two\\nlines")
    "'two\\\\nlines'"
    """
    if isinstance(value, int) and value.bit_length() > 256:  # Too long for Python to print.
        return f"an integer of {value.bit_length()} bits"
    return _BRIEF.repr(value)
