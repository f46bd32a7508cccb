"""From a message's topic to its model, its source and the topic of its answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from streamcl.errors import BadInput, brief
from streamcl_adapters.mqtt import topics


class Route(NamedTuple):
    topic: str
    model: str
    source: str | None
    reply: str
    ask: str
    field: str
    """The name of a bare value on this topic."""


@dataclass(frozen=True, kw_only=True)
class Routes:
    """Each name may hold {1}, {2}... for what the wildcards matched."""

    topics: list[str]
    model: str
    source: str | None
    reply: str
    ask: str = "streamcl/{model}/ask"

    def __post_init__(self) -> None:
        topics.check(self.topics, [self.model, self.source or "", self.reply, self.ask])
        for flag, own in (("--reply", self.reply), ("--ask", self.ask)):
            if not topics.is_publishable(own):
                raise BadInput(f"{flag} is {brief(own)}; give a topic with no + or #")
            if any(topics.made_from(own).fullmatch(topic) for topic in self.topics):
                raise BadInput(f"{flag} {brief(own)} could be any message's topic; make it longer")

    @property
    def has_one_model(self) -> bool:
        return "{" not in self.model

    @cached_property
    def is_shared(self) -> bool:
        """Whether other bridges may get some of a device's messages."""
        return any(topics.unshared(pattern) != pattern for pattern in self.topics)

    def route(self, topic: str, answering: str = "") -> Route | None:
        """None for the bridge's own answers. Raises BadInput for a filter of an earlier run.

        `answering` is the model that the topics of its answers name.

        >>> Routes(topics=["+/sensor/+/state"], model="m-{1}", source=None, reply="out/{1}").route(
        ...     "pump7/sensor/rpm/state", "m-pump7"
        ... )[1:]
        ('m-pump7', None, 'out/pump7', 'streamcl/m-pump7/ask', 'rpm')
        """
        if any(topics.made_from(own).fullmatch(topic) for own in (self.reply, self.ask)):
            return None
        for pattern in self.topics:
            if (levels := topics.wildcards(pattern, topic)) is not None:
                model = topics.filled(self.model, levels)
                source = self.source and topics.filled(self.source, levels)
                reply, ask = (topics.filled(t, levels, answering) for t in (self.reply, self.ask))
                return Route(topic, model, source, reply, ask, self._field(pattern, topic, levels))
        raise BadInput("no --topic matches it now")

    def _field(self, pattern: str, topic: str, levels: list[str]) -> str:
        """The levels that neither name the device nor stand in every filter; or else the last."""
        device = topics.places(f"{self.model} {self.source}")
        matched = iter(enumerate(levels, start=1))
        parts = []
        for at, part in enumerate(topics.unshared(pattern).split("/")):
            if part in ("+", "#"):
                place, level = next(matched)
                parts += [] if place in device else level.split("/")
            elif any(topics.unshared(t).split("/")[at : at + 1] != [part] for t in self.topics):
                parts.append(part)
        return ".".join(filter(None, parts)) or topic.rpartition("/")[2]
