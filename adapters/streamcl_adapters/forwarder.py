"""The forwarder, which delivers an adapter's requests to many models over one session.

A model that refuses for a passing cause gets a backlog in a spool, and the others go on. The
backlog keeps its sequence numbers, so each request is applied once and in order, even after a kill.
"""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from streamcl.client.session import (
    REJECTION_CODES,
    Producer,
    Request,
    Session,
    error_code,
    refusal_in,
)
from streamcl.client.spool import DEFAULT_SPOOL_BYTES, Spool, spooled_models, stamp_readings
from streamcl.client.values import pack
from streamcl.errors import BadInput, BadOption, OverLimit, brief
from streamcl.wire.refusals import PASSING_CODES, Refused, Reply, refusal
from streamcl_adapters.provisioning import ModelSpec, ensure_model

MODELS_MAX = 10_000  # Past it, those with no backlog are looked up again.
SPOOLS_MAX = 200  # Each has two open files. Further backlogs wait in memory for one to end.
UNSTORED_MAX = 256  # Requests that wait in memory for a spool. Past it, `is_full`.
_RETRY_S = 0.5
_BATCH = 64  # Requests of a backlog that are sent together, while the other models wait.
_HOLDING_CODES = (*REJECTION_CODES, "stale_generation")
_QUERY_FIELDS = {"model", "kind", "source", "task", "x", "id", "detail"}

log = logging.getLogger(__name__)


class Message(NamedTuple):
    request: Request
    tag: str
    """The adapter's own note of where it came from. It is spooled with the request."""
    on_stored: Callable[[], None] = lambda: None
    """Is called once the service has given a final reply, or a spool has the request on disk."""


OnReply = Callable[[Message, Reply], None]


@dataclass
class _Backlog:
    numbering: Producer
    """The name and number of its first request, for a spool that is yet to be made."""
    spool: Spool | None = None
    unstored: deque[Message] = field(default_factory=deque)
    cause: str = ""
    """The code of the refusal that was last logged."""
    batch: int = 1
    """It is 1 until a reply shows that none of the numbers after it has been used."""
    retry_at: float = 0.0
    store_at: float = 0.0
    readings: Producer = field(default_factory=Producer)
    """Numbers the readings that go past the backlog of a frozen model, to be answered at once."""


@dataclass
class _Model:
    name: str
    producer: Producer = field(default_factory=Producer)
    status: Reply | None = None
    """None until the model has been checked against the spec, in its present generation."""
    is_frozen: bool = False
    """While there is no status, whether it may be."""


def gives_up(request: Request, cause: Refused) -> bool:
    """The retry policy of a forwarder's session, which must not wait for any one model."""
    return bool(request["op"] != "predict")  # That cannot be spooled, and is refused only briefly.


class Forwarder:
    """The way to the service for an adapter's messages. `on_reply` is given each final reply.

    A fault that would hold back every request is raised, such as a key that may not teach.
    """

    def __init__(
        self,
        session: Session,
        spec: ModelSpec,
        folder: Path,
        has_one_model: bool,
        on_reply: OnReply,
    ) -> None:
        self._session, self._spec, self._folder = session, spec, folder
        self._has_one_model, self._on_reply = has_one_model, on_reply
        self._models = {name: _Model(name, is_frozen=True) for name in spooled_models(folder)}
        self._backlogs = {name: _Backlog(Producer(), self._spool(name)) for name in self._models}
        self._has_new_backlog = False

    @property
    def held(self) -> int:
        """How many requests the spools have."""
        return sum(len(each.spool or ()) for each in self._backlogs.values())

    @property
    def is_full(self) -> bool:
        return sum(len(each.unstored) for each in self._backlogs.values()) >= UNSTORED_MAX

    @property
    def is_busy(self) -> bool:
        """Whether `poll` has work to do now."""
        is_due = (monotonic() >= each.retry_at for each in self._backlogs.values())
        return self._session.oldest is not None or any(is_due)

    def send(self, message: Message) -> None:
        """Raises BadInput for a request that can never be sent. This waits only for the service."""
        request, is_reading = message.request, message.request["op"] == "observe"
        is_query = is_reading and "id" in request and not self._may_teach
        request["kind"], model = self._spec.kind, self._model(request["model"])
        may_send = model.name not in self._backlogs or model.is_frozen
        if model.status is None and may_send and (error := self._provision(model)):
            self._finish(message, refusal(error))
            return
        self._collect_refused()
        backlog, status = self._backlogs.get(model.name), model.status or {}
        if is_query:
            query = {key: request[key] for key in request.keys() & _QUERY_FIELDS}
            self._finish(message, self._session.call(query | {"op": "predict"}, may_be_repeat=True))
        elif backlog is None:
            on_reply = partial(self._replied, model, message, model.producer.next_seq)
            self._session.send(suited(request, status), model.producer, on_reply)
        elif is_reading and model.is_frozen and status:
            on_reply = partial(self._replied_past_backlog, model, message)
            self._session.send(suited(request, status), backlog.readings, on_reply)
        else:
            pack(request | {"tag": message.tag, "ref": bytes(512)})  # With room for its numbers.
            backlog.unstored.append(message)

    def poll(self, waits: bool) -> None:
        """Take the replies, spool what was refused, and retry the backlogs that are due."""
        if waits and self._session.oldest:
            self._session.poll()
        else:
            self._session.poll_if_due()
        for name, backlog in [*self._backlogs.items()]:
            self._collect_refused()
            self._store(name, backlog)
            if monotonic() >= backlog.retry_at:
                self._retry(self._models[name], backlog)

    def flush(self) -> None:
        """Wait until each request has had its reply or, where there is room, is in a spool."""
        self._session.flush()
        for name, backlog in self._backlogs.items():
            self._store(name, backlog)

    def close(self) -> None:
        for backlog in self._backlogs.values():
            if backlog.spool is not None:
                backlog.spool.close()

    def _model(self, name: str) -> _Model:
        if name not in self._models and len(self._models) >= MODELS_MAX + len(self._backlogs):
            self._session.flush()
            self._models = {each: self._models[each] for each in self._backlogs}
        return self._models.get(name) or self._models.setdefault(name, _Model(name))

    def _provision(self, model: _Model) -> Refused | None:
        """Get the model's status, or hold it. Returns a refusal that is final, as of a bad name."""
        self._session.flush()  # What earlier replies raise is not this model's fault.
        try:
            model.status = status = ensure_model(self._session, model.name, self._spec)
        except BadInput as error:
            is_passing = isinstance(error, Refused) and error.retry and error.code != "forbidden"
            if error.code == BadOption.code or (self._has_one_model and not is_passing):
                raise
            if isinstance(error, Refused) and not error.retry:
                return error
            self._hold(model, error)
            return None
        if "generation" not in status:
            raise BadOption("the service is of an earlier release than this; upgrade it first")
        model.is_frozen = bool(status.get("frozen"))
        return None

    @cached_property
    def _may_teach(self) -> bool:
        return error_code(self._session.call({"op": "learn", "xs": [], "ys": []})) != "forbidden"

    def _replied(self, model: _Model, message: Message, seq: int, reply: Reply) -> None:
        """After a refusal the backlog takes all that follows, since it goes on with the numbers."""
        if model.name in self._backlogs:
            self._backlogs[model.name].unstored.append(message)
        elif error_code(reply) in _HOLDING_CODES:
            self._hold(model, refusal_in(reply), seq).unstored.append(message)
        else:
            self._finish(message, reply)

    def _replied_past_backlog(self, model: _Model, message: Message, reply: Reply) -> None:
        if error_code(reply) in _HOLDING_CODES:
            backlog = self._hold(model, refusal_in(reply))
            backlog.readings = Producer()
            backlog.unstored.append(message)
        else:
            self._finish(message, reply)

    def _finish(self, message: Message, reply: Reply) -> None:
        self._on_reply(message, reply)
        message.on_stored()

    def _hold(self, model: _Model, cause: BadInput, seq: int | None = None) -> _Backlog:
        """Note why the model takes nothing for now. A new backlog begins at `seq`, or the next."""
        if cause.code == "forbidden" and model.status is not None:  # A role holds for every model.
            raise cause
        if model.name not in self._backlogs:
            numbering = Producer(model.producer.name, seq or model.producer.next_seq)
            self._backlogs[model.name] = _Backlog(numbering)
            self._has_new_backlog = True
        backlog, model.is_frozen = self._backlogs[model.name], cause.code == "frozen"
        if cause.code == "stale_generation":
            model.status, model.is_frozen = None, True
        elif cause.code in PASSING_CODES or cause.code not in REJECTION_CODES:  # Else, renumbered.
            if cause.code != backlog.cause:
                log.warning("%s; holding the messages of %s", cause, brief(model.name))
            backlog.cause, backlog.retry_at = cause.code, monotonic() + _RETRY_S
        return backlog

    def _collect_refused(self) -> None:
        """What was in flight when a backlog began must be the first in it."""
        if self._has_new_backlog:
            self._session.flush()
            self._has_new_backlog = False

    def _spool(self, name: str) -> Spool:
        return Spool(self._folder, name, None, DEFAULT_SPOOL_BYTES)

    def _store(self, name: str, backlog: _Backlog) -> None:
        """What no spool has room for stays unacknowledged, with whoever sent it."""
        if not backlog.unstored or monotonic() < backlog.store_at:
            return
        try:
            if backlog.spool is None:
                if sum(each.spool is not None for each in self._backlogs.values()) >= SPOOLS_MAX:
                    raise OverLimit(f"{SPOOLS_MAX} models have a backlog already")
                backlog.spool = self._spool(name)
            if not len(backlog.spool):
                backlog.spool.rename(backlog.numbering)
            while backlog.unstored:
                request, tag, _ = backlog.unstored[0]
                stamp_readings(request)
                backlog.spool.append(request | {"tag": tag})
                backlog.unstored.popleft().on_stored()
        except (OverLimit, OSError) as error:
            if not backlog.store_at:
                log.warning("%s; so every model waits for %s", error, brief(name))
            backlog.store_at = monotonic() + _RETRY_S

    def _retry(self, model: _Model, backlog: _Backlog) -> None:
        """Send the front of the backlog, and wait for the replies."""
        if model.status is None and (error := self._provision(model)):
            self._hold(model, error)
        spool, status = backlog.spool, model.status
        if spool is None or status is None:
            backlog.retry_at = monotonic() + _RETRY_S
            return
        first = spool.last_seq - len(spool) + 1
        producer, numbers = Producer(spool.producer.name, first), range(first, spool.last_seq + 1)
        requests, replies = [spool.read(seq) for seq in numbers[: backlog.batch]], list[Reply]()
        messages = [Message(request, request.pop("tag")) for request in requests]
        for request in requests:
            self._session.send(suited(request, status), producer, replies.append)
        self._session.flush()
        for seq, message, reply in zip(numbers, messages, replies, strict=False):
            is_held = error_code(reply) in _HOLDING_CODES
            backlog.batch = 1 if is_held or "duplicate" in reply else _BATCH
            if is_held:
                self._hold(model, cause := refusal_in(reply))
                if cause.code == "out_of_order":
                    log.warning(
                        "model %s has lost %d stored messages, as when a backup is restored",
                        brief(model.name),
                        seq - reply["expected"],
                    )
                if not cause.retry:
                    spool.rename()
                break
            backlog.cause = ""
            spool.acknowledge(seq)
            self._finish(message, reply)
        spool.trim()
        backlog.numbering = Producer(spool.producer.name, spool.last_seq + 1)
        if not (len(spool) or backlog.unstored):
            model.producer = self._backlogs.pop(model.name).numbering
            spool.close()
            spool.path.unlink()


def suited(request: Request, status: Reply) -> Request:
    """A copy of the request for the model of that status, which no later generation will take."""
    copy, x = request | {"generation": status["generation"]}, request.get("x")
    if status.get("options", {}).get("encoder") and isinstance(x, dict) and len(x) == 1:
        (copy["x"],) = x.values()  # The one field holds the image, in base64.
    return copy
