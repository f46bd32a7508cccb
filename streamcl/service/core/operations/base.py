"""What every operation has, and the one path of those that change a model."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from msgspec import Struct, msgpack

from streamcl.errors import BadInput, brief
from streamcl.service.core.dedup import Sequenced
from streamcl.service.core.encoders import Encoders, R
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.factory import Catalog, ModelFactory
from streamcl.service.core.records import Mutation
from streamcl.service.core.steps import Pace, Steps
from streamcl.service.core.transfers import Transfers
from streamcl.wire import requests as wire
from streamcl.wire.refusals import Refused, Reply, refusal

Checked = Steps[Mutation | Reply]
"""The mutation to apply or, if there is nothing to change, the reply's own fields."""

log = logging.getLogger(__name__)


class Context(Struct, frozen=True):
    """What an operation may use, beside its own model's entry."""

    catalog: Catalog
    factory: ModelFactory
    encoders: Encoders
    transfers: Transfers
    read_snapshot: Callable[[str, int], tuple[bytes, str]]
    """From a model's name and a snapshot's number to its archive and, for messages, its origin."""
    new_pace: Callable[[], Pace]
    version: str


class Operation:
    """One request being served. A subclass's annotation of `request` says which it serves."""

    request: wire.Request
    role: ClassVar[wire.Role] = "admin"
    serves_failed: ClassVar[bool] = False
    """Whether it runs on a model that is set aside. The entry is then an empty one."""

    def __init__(self, request: wire.Request, frame: bytes, context: Context) -> None:
        self.request = request
        self.frame = frame
        self.context = context

    @classmethod
    def least_role(cls, request: Any, has_model: bool) -> wire.Role:
        return cls.role

    def answer(self, now: float) -> Reply | None:
        """Reply at once, even in the middle of another's `run`; or None to be queued for `run`."""
        return None

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        """Serve the request in steps. Each model has one of these under way at a time."""
        raise NotImplementedError

    def run_coalesced(
        self, entry: ModelEntry, following: Iterator["Operation"], now: float
    ) -> list[Reply]:
        """Serve this request and the first few of those behind it in one step, in place of `run`.

        Each gets the reply and the record that `run` would give it, and nothing else is written.
        With no replies, nothing was done.
        """
        return []

    def awaits_commit(self, reply: Reply, is_log_broken: bool) -> bool:
        """Whether the reply of `run` waits until all that the model has logged is durable."""
        return not is_log_broken

    def embedded(self, request: R, entry: ModelEntry) -> Steps[R]:
        """The request, and now `frame` too, with embeddings for its images if the model wants."""
        model, encoders = entry.model, self.context.encoders
        if model is None and encoders:
            model = yield from self.context.factory.stand_in(entry.name)
        if model is not None and model.options.encoder:
            request = yield from encoders.embedded(request, model.options)
            self.frame = msgpack.encode(request)
        return request


class Change(Operation):
    """An operation that changes a model: it is deduplicated, checked, applied and logged once."""

    request: wire.Change
    caches_reply: ClassVar[bool] = True
    """Whether a duplicate gets the reply's own fields too. They are then logged."""

    def check(self, entry: ModelEntry, now: float) -> Checked:
        """Check the request, or raise BadInput. This may make a model on first use, and no more."""
        raise NotImplementedError

    def run(self, entry: ModelEntry, now: float) -> Steps[Reply]:
        request, samples, dedup = self.request, entry.samples, entry.metadata.dedup
        if (request.producer is None) != (request.seq is None):
            raise BadInput("'producer' and 'seq' go together; give both, or neither")
        entry.check_writable()
        if request.seq is not None and (early := dedup.check(request, samples)):
            return early
        try:
            dedup.check_generation(request)
            if dedup.origins.is_repeat(request.origin):
                reply: Reply = {"ok": True, "samples": samples, "repeated": True}
                self.log(entry, now, None, reply)
                return reply
            checked = yield from self.check(entry, now)
            if isinstance(checked, Mutation):
                mutation = checked
                fields = yield from checked.apply(entry, now, self._pace(entry, request.op))
            else:
                mutation, fields = None, checked
        except Exception as error:
            if isinstance(error, Refused) and error.retry:
                raise  # It uses up no sequence number.
            return self.refuse(entry, now, error, samples)
        reply = {"ok": True, "samples": entry.samples, **fields}
        self.log(entry, now, mutation, reply if fields and self.caches_reply else None)
        return reply

    def awaits_commit(self, reply: Reply, is_log_broken: bool) -> bool:
        return True

    def refuse(self, entry: ModelEntry, now: float, error: Exception, samples: int) -> Reply:
        """Log a refusal and give its reply. `samples` is the model's count before the request."""
        if not isinstance(error, BadInput) or entry.samples != samples:
            # The model may be half changed. It is read back from disk, without this request.
            entry.fault = Refused("the model is being reloaded; try again shortly", "busy")
            error = _internal_error(self.request, error)
        reply = refusal(error)
        self.log(entry, now, None, reply)
        return reply

    def log(
        self, entry: ModelEntry, now: float, mutation: Mutation | None, reply: Reply | None
    ) -> None:
        """Log the outcome. A duplicate will get `reply` or, with None, a plain acknowledgement."""
        request = self.request
        if request.producer is not None and request.seq is not None:
            cursor = request.cursor if reply is None or reply["ok"] else None
            cached = None if reply is None else dict(reply)
            used = Sequenced(
                request.producer, request.seq, cached, request.instance, request.digest, cursor
            )
            if reply is None or reply["ok"] or reply["error"]["code"] != "stale_generation":
                used.origin = request.origin  # A stale request comes again, under another number.
            entry.log(now, mutation, used)
        elif mutation is not None:
            entry.log(now, mutation)

    def _pace(self, entry: ModelEntry, work: str) -> Pace:
        return entry.paces.get(work) or entry.paces.setdefault(work, self.context.new_pace())


def failure(request: wire.Request, error: Exception) -> Reply:
    """The reply to a request that raised `error`."""
    return refusal(error if isinstance(error, BadInput) else _internal_error(request, error))


def _internal_error(request: wire.Request, error: Exception) -> Refused:
    """Log a failure that is ours and not the request's, and give the refusal that reports it."""
    log.error("model %s: %s failed", brief(request.model), request.op, exc_info=error)
    return Refused(
        f"{request.op} failed inside the service ({type(error).__name__}) and changed nothing; "
        "its log has the details",
        "internal_error",
    )
