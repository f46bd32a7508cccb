"""Numbers the bridge's requests, so that each is applied once and in order."""

import os

from streamcl.client.session import REJECTION_CODES, OnReply, Request, Session, error_code
from streamcl.wire.refusals import TRANSIENT_CODES, Reply

PRODUCERS_MAX = 10_000  # Past it all are forgotten, and found again by their next message.
_UNUSED_NUMBER_CODES = (*REJECTION_CODES, *TRANSIENT_CODES)


class Sequencer:
    """A request keeps its device's `producer` and `seq`, or else gets the bridge's own.

    With `is_shared`, other bridges have the numbers in between, so there is no order to keep.
    """

    def __init__(self, session: Session, is_shared: bool) -> None:
        self._session = session
        self._is_shared = is_shared
        self._own_names: dict[str, str] = {}  # By model.
        self._last_seqs: dict[tuple[str, str], int] = {}

    def send(self, request: Request, on_reply: OnReply) -> None:
        """Only a request whose number follows the last one's may be in flight with it."""
        if len(self._last_seqs) >= PRODUCERS_MAX or len(self._own_names) >= PRODUCERS_MAX:
            self._session.flush()
            self._last_seqs.clear()
            self._own_names.clear()
        model, is_own = request["model"], "producer" not in request
        if is_own:
            name = self._own_names.setdefault(model, f"bridge-{os.urandom(12).hex()}")
            request |= {"producer": name, "seq": self._last_seqs.get((model, name), 0) + 1}
        key, seq = (model, request["producer"]), request["seq"]

        def on_numbered_reply(reply: Reply) -> None:
            if error_code(reply) in _UNUSED_NUMBER_CODES:
                self._last_seqs.pop(key, None)
                if self._own_names.get(model) == key[1]:
                    del self._own_names[model]
            on_reply(reply)

        if is_own or (self._last_seqs.get(key) == seq - 1 and not self._is_shared):
            self._session.send(request, on_reply=on_numbered_reply)
        else:
            if not self._is_shared:
                self._session.flush()
            self._session.send(request | {"allow_gap": True}, on_reply=on_numbered_reply)
        self._last_seqs[key] = seq
