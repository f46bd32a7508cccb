"""Models on their way in or out, a piece at a time. They are held in memory and never stored."""

import hashlib
from functools import partial
from time import monotonic

from msgspec import Struct

from streamcl.errors import BadInput, OverLimit, brief
from streamcl.service.core.entry import ModelEntry
from streamcl.service.core.steps import Steps, offload
from streamcl.storage.saved_model import pack_model
from streamcl.wire.refusals import Refused, Reply
from streamcl.wire.requests import PIECE_BYTES, Export, Upload

TRANSFERS_MAX = 16
BYTES_MAX = 2 * 2**30
"""For one transfer, and for all together. Past either limit the quietest is dropped."""
QUIET_S_MAX = 60.0

_Key = tuple[str, str]  # The model's name and the transfer's.


class _Transfer(Struct):
    content: bytes | bytearray  # Going out, or coming in.
    touched_at: float


class Transfers:
    def __init__(self) -> None:
        self._by_key: dict[_Key, _Transfer] = {}  # The quietest first.
        self._exports = 0

    def export(self, entry: ModelEntry, request: Export) -> Steps[Reply]:
        """Every piece is of the model as it was when the first was asked for."""
        name, offset = request.transfer, request.offset
        content: bytes | bytearray
        if name is not None:
            content = self._content((entry.name, name), bytes)
        elif offset:
            raise BadInput("'offset' needs the 'transfer' that the first reply gave")
        else:
            content, digest = yield from offload(partial(_packed, entry, request))
            self._exports += 1
            name = f"{self._exports}-{digest}"  # So no restart gives it to other bytes.
        if offset + PIECE_BYTES < len(content):
            self._keep((entry.name, name), content)
        else:
            self._by_key.pop((entry.name, name), None)
        piece = content[offset : offset + PIECE_BYTES]
        return {"ok": True, "transfer": name, "size": len(content), "data": piece}

    def upload(self, request: Upload) -> Reply:
        """A piece may be sent again, but none may be skipped."""
        key, offset = (request.model, request.transfer), request.offset
        is_new = offset == 0 and key not in self._by_key
        content = bytearray() if is_new else self._content(key, bytearray)
        assert isinstance(content, bytearray)
        if offset > len(content):
            raise BadInput(f"'offset' is {offset}, but {len(content)} bytes have come so far")
        if offset + len(request.data) > BYTES_MAX:
            self._by_key.pop(key, None)
            raise OverLimit(f"the file is over the limit of {BYTES_MAX:,} bytes for an import")
        content[offset : offset + len(request.data)] = request.data
        self._keep(key, content)
        return {"ok": True, "size": len(content)}

    def uploaded(self, model: str, name: str) -> bytes | bytearray:
        """It stays until it expires, since an import that cannot be stored is sent again."""
        self._keep((model, name), content := self._content((model, name), bytearray))
        return content

    def expire(self) -> None:
        for key, transfer in list(self._by_key.items()):
            if monotonic() - transfer.touched_at > QUIET_S_MAX:
                del self._by_key[key]

    def _content(self, key: _Key, form: type) -> bytes | bytearray:
        transfer = self._by_key.get(key)
        if transfer is None or not isinstance(transfer.content, form):
            raise Refused(
                f"there is no transfer {brief(key[1])}: it has ended or expired, or the service "
                "has restarted; begin again from the first piece",
                "unknown_transfer",
            )
        return transfer.content

    def _keep(self, key: _Key, content: bytes | bytearray) -> None:
        held = self._by_key
        held.pop(key, None)
        while held and (
            len(held) >= TRANSFERS_MAX
            or len(content) + sum(len(other.content) for other in held.values()) > BYTES_MAX
        ):
            del held[next(iter(held))]
        held[key] = _Transfer(content, monotonic())


def _packed(entry: ModelEntry, request: Export) -> tuple[bytes, str]:
    model = entry.existing_model()
    if request.format == "onnx":
        content = model.to_onnx(request.task)
    else:
        content = pack_model(model.state(), entry.metadata.kind)
    return content, hashlib.sha256(content).hexdigest()[:32]
