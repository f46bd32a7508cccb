"""Warnings about input that is accepted, and is most likely not read as its sender meant."""

import inspect
import warnings
from collections.abc import Callable, Sequence

from streamcl.errors import brief

WARNINGS_MAX = 100  # For each model. Later ones are dropped.
_NAMED_MAX = 5


class InputWarning(UserWarning):
    """Part of a sample was unused or read as something else."""


def warn(message: str) -> None:
    """Issue an `InputWarning` at the first caller outside streamcl."""
    frame, level = inspect.currentframe(), 1
    while frame and str(frame.f_globals.get("__name__")).startswith(("streamcl.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)


class InputWarnings:
    """Passes each warning to `emit` once. It is no part of a model's state.

    >>> told = InputWarnings(print)
    >>> for _ in range(2):
    ...     told.unknown_keys(["rmp"], has_usable_value=True)
    the model passes over 'rmp': never taught, or taught as numbers and sent as text, or the reverse
    """

    def __init__(self, emit: Callable[[str], None] | None = None) -> None:
        self.unknown_inputs = 0
        """How many inputs had an unknown key, or no usable value."""
        self._emit = emit
        self._given: set[tuple[str, str]] = set()

    def unknown_keys(self, names: Sequence[str], has_usable_value: bool) -> None:
        self.unknown_inputs += 1
        if not self._is_first("unknown" if has_usable_value else "unusable"):
            return
        listed = ", ".join(map(brief, names[:_NAMED_MAX])) + ", ..." * (len(names) > _NAMED_MAX)
        cause = f"{listed}: never taught, or taught as numbers and sent as text, or the reverse"
        if has_usable_value:
            self._say(f"the model passes over {cause}")
        else:
            cause = f"it passes over {cause}" if names else "every feature is missing"
            self._say(f"x has no value that the model can use; {cause}")

    def number_as_text(self, feature: str, value: str) -> None:
        if self._is_first("text", feature):
            self._say(
                f"feature {brief(feature)} has the text {brief(value)}, which is learned as a "
                "category; if it is an amount, send it as a number"
            )

    def saturated(self, feature: str, categories: int) -> None:
        if self._is_first("saturated", feature):
            self._say(
                f"feature {brief(feature)} has reached the limit of {categories:,} categories, so "
                "further ones count as missing; if it is an id or a timestamp, leave it out"
            )

    def no_such_feature(self, option: str, feature: str) -> None:
        if self._is_first(option, feature):
            self._say(
                f"option {option!r} names {brief(feature)}, and no reading has a number for it; "
                "check its spelling"
            )

    def future_renamed(self, new: str, lacking: str) -> None:
        if self._is_first("future", new):
            self._say(
                f"'future' lacks {brief(lacking)} and has {brief(new)}, which is learned as a new "
                "input; check its spelling"
            )

    def times_run_backwards(self, source: str) -> None:
        if self._is_first("backwards", source):
            self._say(
                f"the times of source {brief(source)} run backwards, so its readings are not "
                "learned; send the oldest first"
            )

    def time_not_in_seconds(self, time: float) -> None:
        if self._is_first("time"):
            self._say(f"the time {time:.0f} is no date, so no day or week is learned; send seconds")

    def readings_expired(self, source: str) -> None:
        if self._is_first("expired", source):
            self._say(
                f"a label for source {brief(source)} covers readings that had expired or been "
                "thinned, so it teaches only the rest; see 'observed_max' and 'observed_age_s'"
            )

    def _is_first(self, kind: str, feature: str = "") -> bool:
        if (kind, feature) in self._given or len(self._given) == WARNINGS_MAX:
            return False
        self._given.add((kind, feature))
        return True

    def _say(self, message: str) -> None:
        if self._emit:
            self._emit(message)
