"""Tells a storage fault of one model, which must not hold up the rest, from one of the store."""

import logging
import random
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from time import monotonic

from streamcl.client.session import REJECTION_CODES, Producer, Request, Session, error_code
from streamcl.errors import BadInput, brief
from streamcl.wire.refusals import Refused

STORAGE_FAILED = "storage_failed"
"""Not `disk_full`: a full disk may still take a small write, which then shows nothing."""
PROBES = 3
"""So many in a row, over the whole wait, must show that other models are being stored."""
WAIT_S_MIN = 3.0  # When the store is back, the service takes a second to resume each model.
MODELS_MAX = 10_000  # Past it all are waited for again.

log = logging.getLogger(__name__)


@dataclass
class _Fault:
    probe_at: float
    probes_stored: int = 0


class StorageFaults:
    """`connect` opens a session for a probe, since the bridge's own is held up by the fault."""

    def __init__(self, connect: Callable[[], Session], wait_s: float) -> None:
        self._connect = connect
        self._interval_s = max(wait_s, WAIT_S_MIN) / (PROBES - 1)
        self._faults: dict[str, _Fault] = {}

    def gives_up(self, request: Request, refusal: Refused) -> bool:
        """Whether the request's model has been refused for the whole wait, and others have not."""
        if refusal.code != STORAGE_FAILED:
            return False
        if len(self._faults) > MODELS_MAX:
            self._faults.clear()
        model = request["model"]
        fault = self._faults.setdefault(model, _Fault(monotonic()))
        if fault.probes_stored < PROBES and monotonic() >= fault.probe_at:
            fault.probes_stored = fault.probes_stored + 1 if self._stores_another(model) else 0
            fault.probe_at = monotonic() + self._interval_s
            if fault.probes_stored == PROBES:
                log.warning(
                    "the service cannot store model %s, though it stores others; "
                    "that model's messages are skipped until it can",
                    brief(model),
                )
        return fault.probes_stored == PROBES

    def note_stored(self, model: str) -> None:
        self._faults.pop(model, None)

    def _stores_another(self, model: str) -> bool:
        """The probe is a batch of no samples, which logs only its sequence number."""
        try:
            with closing(self._connect()) as session:
                models = session.ask({"op": "models"})["models"]
                sound = {each["name"] for each in models if not each.get("problem")}
                if not (others := [*sound - {model}]):
                    return False
                probe = {"op": "learn", "model": random.choice(others), "xs": [], "ys": []}
                reply = session.call(probe, Producer(), waits_if_stalled=False)
                return error_code(reply) not in REJECTION_CODES
        except (BadInput, TimeoutError):
            return False
