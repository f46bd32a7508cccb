"""The forwarder, which delivers the bridge's messages, and spools those that must wait.

A model that refuses for a passing cause gets a backlog in a spool, and the others go on. The
backlog keeps its sequence numbers, so each request is applied once and in order, even after a kill.
"""

import logging
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from streamcl.client.session import REJECTION_CODES, UNSENDABLE, Producer, Session, refusal_in
from streamcl.client.spool import DEFAULT_SPOOL_BYTES, Spool, spooled_models, stamp_readings
from streamcl.client.values import pack
from streamcl.errors import BadInput, BadOption, OverLimit, brief
from streamcl.wire.refusals import PASSING_CODES, Refused, Reply, refusal
from streamcl_adapters.model_queue import RETRY_S
from streamcl_adapters.outbox import Message, Outbox, RemoteModel, Replies
from streamcl_adapters.provisioning import ModelSpec

SPOOLS_MAX = 200  # Each has two open files. A further backlog waits in memory for one to end.
_BATCH = 64  # Requests of a backlog that are sent together, while the other models wait.

log = logging.getLogger(__name__)


@dataclass
class _Backlog:
    model: RemoteModel
    numbering: Producer
    """The name and number of its first request, for a spool that is empty."""
    spool: Spool | None = None
    unstored: deque[Message] = field(default_factory=deque)
    cause: str = ""
    """The code of the refusal that was last logged."""
    batch: int = 1
    """It is 1 until a reply shows that none of the numbers after it has been used."""
    retry_at: float = 0.0
    has_failed_to_store: bool = False


class Forwarder:
    """The way to the service for the bridge's messages.

    Its session must give up on each passing refusal. A fault that would hold back every request is
    raised, such as a key that may not teach.
    """

    def __init__(
        self, session: Session, spec: ModelSpec, folder: Path, has_one_model: bool
    ) -> None:
        self._session, self._folder = session, folder
        self._has_one_model = has_one_model
        self._outbox = Outbox(session, spec)
        self._backlogs = {
            name: _Backlog(self._outbox.new_model(name), Producer(), self._spool(name))
            for name in [*spooled_models(folder)]
        }

    @property
    def held(self) -> int:
        """How many requests the spools have."""
        return sum(len(each.spool or ()) for each in self._backlogs.values())

    @property
    def has_unstored(self) -> bool:
        """Whether a message is only in memory, since no spool has room for it."""
        return any(each.unstored for each in self._backlogs.values())

    @property
    def is_retry_due(self) -> bool:
        return any(monotonic() >= each.retry_at for each in self._backlogs.values())

    def forward(self, messages: Iterable[Message]) -> Replies:
        """Deliver each message or, where there is room, spool it. Returns the final replies."""
        for backlog in [*self._backlogs.values()]:
            if monotonic() >= backlog.retry_at:
                self._retry(backlog)
        for message in messages:
            self._send(message)
        for model, cause in self._outbox.flush().items():
            self._keep(model, cause)
        for backlog in self._backlogs.values():
            if backlog.unstored:
                self._store(backlog)
        return self._outbox.take_replies()

    def close(self) -> None:
        for backlog in self._backlogs.values():
            if backlog.spool is not None:
                backlog.spool.close()

    def _send(self, message: Message) -> None:
        """Readings go past the backlog of a frozen model, to be answered at once."""
        backlog = self._backlogs.get(message.request["model"])
        if backlog is None or (backlog.cause == "frozen" and message.request["op"] == "observe"):
            self._outbox.send([message])
        else:
            backlog.unstored.append(message)

    def _keep(self, model: RemoteModel, cause: BadInput) -> None:
        """Begin or add to a backlog, unless the refusal is final, as that of a bad name is."""
        self._raise_if_general(model, cause)
        if isinstance(cause, Refused) and not cause.retry:
            model.conclude(model.unsent, {}, refusal(cause))
        else:
            backlog = self._backlogs.setdefault(model.name, _Backlog(model, model.queue.producer))
            backlog.unstored += model.unsent
            self._hold(backlog, cause)

    def _raise_if_general(self, model: RemoteModel, cause: BadInput) -> None:
        """A key that may not make a model with options may still teach those that exist."""
        is_forbidden = cause.code == "forbidden"
        is_passing = cause.code in PASSING_CODES and not is_forbidden
        if cause.code == BadOption.code or (is_forbidden and model.generation is not None):
            raise cause
        if self._has_one_model and not is_passing:
            raise cause

    def _hold(self, backlog: _Backlog, cause: BadInput) -> None:
        """Note why the model takes nothing for now."""
        self._raise_if_general(backlog.model, cause)
        if cause.code != backlog.cause:
            log.warning("%s; holding the messages of %s", cause, brief(backlog.model.name))
        backlog.cause, backlog.retry_at = cause.code, monotonic() + RETRY_S

    def _spool(self, name: str) -> Spool:
        return Spool(self._folder, name, None, DEFAULT_SPOOL_BYTES)

    def _store(self, backlog: _Backlog) -> None:
        try:
            if backlog.spool is None:
                if sum(each.spool is not None for each in self._backlogs.values()) >= SPOOLS_MAX:
                    raise OverLimit(f"{SPOOLS_MAX} models have a backlog already")
                backlog.spool = self._spool(backlog.model.name)
            if not len(backlog.spool):
                backlog.spool.rename(backlog.numbering)
            while backlog.unstored:
                self._append(backlog.model, backlog.spool, backlog.unstored[0])
                backlog.unstored.popleft()
        except (OverLimit, OSError) as error:
            if not backlog.has_failed_to_store:
                log.warning("%s; so every model waits for %s", error, brief(backlog.model.name))
            backlog.has_failed_to_store = True

    def _append(self, model: RemoteModel, spool: Spool, message: Message) -> None:
        """A request that could never be sent is refused, or it would hold up the backlog."""
        request = message.request | {"tag": message.tag}
        stamp_readings(request)
        try:
            pack(request | {"ref": bytes(512)})  # With room for its numbers.
        except UNSENDABLE as error:
            model.conclude([message], request, refusal(error))
        else:
            spool.append(request)

    def _retry(self, backlog: _Backlog) -> None:
        """Send the front of the backlog, and wait for the replies."""
        model, spool = backlog.model, backlog.spool
        if spool is None:
            backlog.retry_at = monotonic() + RETRY_S
            return
        if model.generation is None:
            try:
                model.resync()
            except BadInput as error:
                self._hold(backlog, error)
                return
        first = spool.last_seq - len(spool) + 1
        producer, numbers = Producer(spool.producer.name, first), range(first, spool.last_seq + 1)
        requests, replies = [spool.read(seq) for seq in numbers[: backlog.batch]], list[Reply]()
        messages = [Message(request, request.pop("tag")) for request in requests]
        for message in messages:
            self._session.send(model.request([message]), producer, replies.append)
        self._session.flush()
        for seq, message, reply in zip(numbers, messages, replies, strict=False):
            if not reply["ok"] and refusal_in(reply).code in (*REJECTION_CODES, "stale_generation"):
                self._mend(backlog, spool, seq, reply)
                break
            backlog.cause, backlog.batch = "", 1 if "duplicate" in reply else _BATCH
            spool.acknowledge(seq)
            model.conclude([message], message.request, reply)
        spool.trim()
        backlog.numbering = Producer(spool.producer.name, spool.last_seq + 1)
        if not (len(spool) or backlog.unstored):
            del self._backlogs[model.name]
            spool.close()
            spool.path.unlink()

    def _mend(self, backlog: _Backlog, spool: Spool, seq: int, reply: Reply) -> None:
        """Wait for a passing refusal to end. After any other, the spool needs new numbers."""
        cause, backlog.batch = refusal_in(reply), 1
        if cause.retry:
            self._hold(backlog, cause)
            return
        if cause.code == "out_of_order":
            line = "model %s has lost %d stored messages, as when a backup is restored"
            log.warning(line, brief(backlog.model.name), seq - reply["expected"])
        backlog.model.generation = None
        spool.rename()
