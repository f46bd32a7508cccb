"""Moving a saved model between a file and the service, a piece at a time."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from streamcl.client.courier import Courier
from streamcl.wire.refusals import Refused
from streamcl.wire.requests import PIECE_BYTES

ATTEMPTS = 3  # The service forgets a transfer when it restarts.


def export_to(courier: Courier, path: Path) -> None:
    """The file appears whole or not at all, and only its owner can read its samples."""
    draft = path.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        try:
            draft.touch(0o600, exist_ok=False)
            _persist(partial(_download, courier, draft))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None  # Not the draft's name.


def import_from(courier: Courier, path: Path) -> None:
    _persist(partial(_upload, courier, path))


def _persist(transfer: Callable[[], None]) -> None:
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            return transfer()
        except Refused as error:
            if error.code != "unknown_transfer" or not attempts_left:
                raise
    return None


def _download(courier: Courier, path: Path) -> None:
    with path.open("wb") as file:
        reply = courier.call({"op": "export"}, patient=True)
        while file.write(reply["data"]) and file.tell() < reply["size"]:
            request = {"op": "export", "transfer": reply["transfer"], "offset": file.tell()}
            reply = courier.call(request, patient=True)
        file.flush()
        os.fsync(file.fileno())


def _upload(courier: Courier, path: Path) -> None:
    name, offset = os.urandom(12).hex(), 0
    with path.open("rb") as file:
        while (piece := file.read(PIECE_BYTES)) or offset == 0:
            request = {"op": "upload", "transfer": name, "offset": offset, "data": piece}
            courier.call(request, patient=True)
            offset += PIECE_BYTES
    courier.call({"op": "import", "transfer": name}, numbered=True, patient=True)
