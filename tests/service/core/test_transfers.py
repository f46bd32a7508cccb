import base64
import io

import numpy as np
import pytest

from benchmarks.harness.samples import SMALL, fingerprint, samples, taught
from streamcl.service.core import transfers
from streamcl.storage.saved_model import pack_model, unpack_model

XS, YS = samples(60)


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(transfers, "PIECE_BYTES", 10_000)


def exported(rig, between=lambda: None):
    reply = rig.ok("export")
    content = base64.b64decode(reply["data"])
    while len(content) < reply["size"]:
        between()
        reply = rig.ok("export", transfer=reply["transfer"], offset=len(content))
        content += base64.b64decode(reply["data"])
    return content


def piece(content, offset=0, transfer="t"):
    data = base64.b64encode(content).decode()
    return {"model": "new", "transfer": transfer, "offset": offset, "data": data}


def test_an_export_is_of_one_moment_and_its_import_is_exact_and_durable(rig):
    rig.ok("learn", xs=XS, ys=YS)
    before = rig.fingerprint()
    content = exported(rig, lambda: rig.ok("learn", x=XS[0], y=YS[0]))
    assert rig.model().samples > 61
    for start, stop in ((0, 500), (500, 900), (0, 500), (900, None)):
        rig.ok("upload", **piece(content[start:stop], start))
    request = {"model": "new", "transfer": "t", "producer": "p", "seq": 1}
    assert rig.ok("import", **request)["samples"] == 60
    rig.crash_and_restart()
    assert rig.ok("import", **request)["duplicate"]
    assert rig.fingerprint("new") == before
    rig.ok("upload", **piece(content))
    rig.refused("model_exists", "import", model="new", transfer="t")


def test_a_model_with_no_kind_yet_still_has_none_after_moving(rig):
    rig.ok("boundary", task="yard")
    content = exported(rig)
    assert unpack_model(content, "test")[1] is None
    rig.ok("upload", **piece(content))
    rig.ok("import", model="new", transfer="t")
    rig.ok("learn", model="new", x=XS[0], y=0.5)
    assert rig.ok("status", model="new")["kind"] == "regressor"


def unusable_files():
    state = taught(XS, YS, SMALL).state()
    sound, pickled = pack_model(state, "classifier"), io.BytesIO()
    np.savez(pickled, manifest=np.array([object()]))
    yield from (b"", sound[:-100], sound[:500] + b"!" + sound[501:], pickled.getvalue())
    for change in ({"kind": "regressor"}, {"tasks": 5}, {"options": {"hidden": [9]}}):
        yield pack_model(state | change, "classifier")


def test_an_unusable_file_makes_no_model(rig):
    for content in unusable_files():
        rig.ok("upload", **piece(content))
        assert "imported file" in rig.refused("bad_file", "import", model="new", transfer="t")
    assert rig.ok("models")["models"] == []


def test_pieces_must_follow_on_and_belong_to_their_model_and_direction(rig):
    rig.refused("unknown_model", "export")
    rig.ok("learn", xs=XS, ys=YS)
    rig.refused("bad_request", "export", offset=5)
    rig.refused("unknown_transfer", "upload", **piece(b"late", offset=5))
    rig.ok("upload", **piece(b"abc"))
    rig.refused("bad_request", "upload", **piece(b"gap", offset=5))
    rig.refused("unknown_transfer", "import", model="other", transfer="t")
    rig.refused("unknown_transfer", "import", transfer=rig.ok("export")["transfer"])
    assert rig.fingerprint() == fingerprint(taught(XS, YS, SMALL))


def test_transfers_are_bounded_in_count_size_and_age(rig, monkeypatch):
    monkeypatch.setattr(transfers, "BYTES_MAX", 100)
    for number in range(transfers.TRANSFERS_MAX + 1):
        rig.ok("upload", **piece(b"a", transfer=f"t{number}"))
    rig.refused("unknown_transfer", "upload", **piece(b"b", 1, "t0"))
    rig.ok("upload", **piece(bytes(98), 1, "t1"))
    rig.refused("unknown_transfer", "upload", **piece(b"b", 1, "t2"))
    rig.refused("over_limit", "upload", **piece(b"bb", 99, "t1"))
    rig.refused("over_limit", "upload", **piece(bytes(101)))
    rig.ok("upload", **piece(b"a"))
    monkeypatch.setattr(transfers, "QUIET_S_MAX", 0)
    rig.work_until(lambda: not rig.ask(op="upload", **piece(b"a", 1))["ok"])
