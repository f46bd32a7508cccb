"""Topic filters, and names that are made from the levels which their wildcards matched."""

import re
from collections.abc import Sequence
from functools import cache

from streamcl.errors import BadInput, brief

_TOPIC_BYTES_MAX = 65_535
_PLACE = re.compile(r"\{(\d+|model)\}")


def wildcards(pattern: str, topic: str) -> list[str] | None:
    """What each wildcard of a filter stands for, or None if the topic does not match.

    >>> wildcards("robots/+/#", "robots/r2/imu/raw"), wildcards("robots/+", "cells/4")
    (['r2', 'imu/raw'], None)
    """
    regex = re.escape(unshared(pattern)).replace(r"\+", "([^/]*)").replace(r"/\#", "(?:/(.*))?")
    found = re.fullmatch(regex.replace(r"\#", "(.*)"), topic, re.DOTALL)
    return list(found.groups("")) if found else None


def unshared(pattern: str) -> str:
    """The filter of a shared subscription, without its group."""
    return pattern.split("/", 2)[-1] if pattern.startswith("$share/") else pattern


def places(template: str) -> set[int]:
    """The wildcards that a template uses, counted from 1."""
    return {int(place) for place in _PLACE.findall(template) if place != "model"}


def filled(template: str, levels: Sequence[str], model: str = "") -> str:
    """
    >>> filled("arm-{1}/{model}", ["r2"], "m")
    'arm-r2/m'
    """
    return _PLACE.sub(lambda at: model if at[1] == "model" else levels[int(at[1]) - 1], template)


@cache
def made_from(template: str) -> re.Pattern[str]:
    """Matches every topic that the template can give."""
    return re.compile(".*".join(map(re.escape, _PLACE.split(template)[::2])), re.DOTALL)


def is_publishable(topic: str) -> bool:
    return 0 < len(topic.encode()) <= _TOPIC_BYTES_MAX and not {"+", "#"} & set(topic)


def check(patterns: Sequence[str], templates: Sequence[str]) -> None:
    for pattern in patterns:
        if not pattern or not re.fullmatch(r"((\+|[^+#/]*)/)*(\+|#|[^+#/]*)", pattern):
            raise BadInput(
                f"--topic {brief(pattern)} is no filter: + is a whole level, and # the last"
            )
        count = pattern.count("+") + pattern.count("#")
        for template in templates:
            for place in places(template):
                if not 1 <= place <= count:
                    raise BadInput(
                        f"{brief(template)} needs wildcard {place} of each topic, "
                        f"but {brief(pattern)} has {count}"
                    )
