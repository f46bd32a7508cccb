"""The codes with which the service refuses a request."""

from typing import Any

from streamcl.errors import BadInput

TRANSIENT_CODES = ("busy", "disk_full", "storage_failed")
"""The same request may succeed later, so it is safe and useful to send it again."""

CODES = (
    *TRANSIENT_CODES,
    "bad_file",
    "bad_frame",
    "bad_option",
    "bad_request",
    "bad_sample",
    "duplicate_id",
    "forbidden",
    "frozen",
    "internal_error",
    "kind_needed",
    "model_exists",
    "model_failed",
    "out_of_order",
    "over_limit",
    "producer_in_use",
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
        return self.code in TRANSIENT_CODES


def refusal(error: BadInput) -> Reply:
    """The reply that reports `error`.

    >>> refusal(Refused("wait", "busy"))
    {'ok': False, 'error': {'code': 'busy', 'message': 'wait', 'retry': True}}
    """
    retry = error.code in TRANSIENT_CODES
    return {"ok": False, "error": {"code": error.code, "message": str(error), "retry": retry}}
