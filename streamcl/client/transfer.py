"""Moving a saved model between a file and the service, a piece at a time."""

import os
from collections.abc import Callable
from pathlib import Path

from streamcl.client.session import Request
from streamcl.wire.refusals import Refused, Reply
from streamcl.wire.requests import PIECE_BYTES

ATTEMPTS = 3  # The service forgets a transfer when it restarts.

Ask = Callable[[Request], Reply]


def download(ask: Ask, path: Path, request: Request) -> None:
    """The file appears whole or not at all, and only its owner can read its samples."""
    draft = path.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        try:
            draft.touch(0o600, exist_ok=False)
            _retry_transfer(lambda: _download_pieces(ask, draft, request))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None  # Not the draft's name.


def upload(ask: Ask, path: Path) -> None:
    """Make the model from a file."""
    _retry_transfer(lambda: _upload_pieces(ask, path))


def _retry_transfer(transfer: Callable[[], None]) -> None:
    """Run a transfer, and begin it again if the service has forgotten it."""
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            transfer()
            return
        except Refused as error:
            if error.code != "unknown_transfer" or not attempts_left:
                raise


def _download_pieces(ask: Ask, path: Path, request: Request) -> None:
    with path.open("wb") as file:
        reply = ask(request)
        while file.write(reply["data"]) and file.tell() < reply["size"]:
            reply = ask({"op": "export", "transfer": reply["transfer"], "offset": file.tell()})
        file.flush()
        os.fsync(file.fileno())


def _upload_pieces(ask: Ask, path: Path) -> None:
    name, offset = os.urandom(12).hex(), 0
    with path.open("rb") as file:
        while (piece := file.read(PIECE_BYTES)) or offset == 0:
            ask({"op": "upload", "transfer": name, "offset": offset, "data": piece})
            offset += PIECE_BYTES
    ask({"op": "import", "transfer": name})
