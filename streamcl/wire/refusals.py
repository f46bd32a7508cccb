"""The codes with which the service refuses a request, and which of those refusals can pass.

A refusal is passing if its cause is the service's state, so that the same request can succeed
later. It never uses up a sequence number, and the sender keeps the request and resends it under
that number. Any other refusal is final.
"""

from typing import Any

from streamcl.errors import BadInput

TRANSIENT_CODES = ("busy", "disk_full", "storage_failed")
"""These passing refusals may end at any moment, so they are worth waiting for."""
BLOCKING_CODES = ("base_missing", "forbidden", "frozen", "model_failed", "model_limit")
"""These passing refusals last until an operator lifts them."""
PASSING_CODES = (*TRANSIENT_CODES, *BLOCKING_CODES)

CODES = (
    *PASSING_CODES,
    "bad_file",
    "bad_frame",
    "bad_option",
    "bad_request",
    "bad_sample",
    "discarded",
    "duplicate_id",
    "internal_error",
    "kind_needed",
    "model_exists",
    "out_of_order",
    "over_limit",
    "producer_in_use",
    "stale_generation",
    "unconfirmed",
    "unknown_id",
    "unknown_model",
    "unknown_producer",
    "unknown_snapshot",
    "unknown_task",
    "unknown_transfer",
    "wrong_kind",
)

Reply = dict[str, Any]


class Refused(BadInput):
    """The service refused a request, which changed nothing. `code` names the cause."""

    def __init__(self, message: str, code: str = BadInput.code) -> None:
        super().__init__(message)
        self.code = code
        self.kept: bool | None = None
        """From a `Client` call that changes the model: whether that change is still on its way."""
        self.lost: dict[str, int] = {}
        """From a `Client`: how many earlier requests this reports as lost, by code."""

    @property
    def retry(self) -> bool:
        """Whether the same request may succeed later."""
        return self.code in PASSING_CODES


def refusal(error: BadInput) -> Reply:
    """The reply that reports `error`.

    >>> refusal(Refused("wait", "busy"))
    {'ok': False, 'error': {'code': 'busy', 'message': 'wait', 'retry': True}}
    """
    retry = error.code in PASSING_CODES
    return {"ok": False, "error": {"code": error.code, "message": str(error), "retry": retry}}
