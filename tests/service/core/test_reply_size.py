import pytest

from benchmarks.harness.samples import samples
from streamcl.service.core.operations import inference

XS, YS = samples(101)


@pytest.mark.parametrize("op", ["predict", "observe"])
def test_a_reply_of_too_many_values_is_refused_before_any_is_made(rig, monkeypatch, op):
    monkeypatch.setattr(inference, "REPLY_VALUES_MAX", 300)
    rig.ok("learn", xs=XS, ys=YS)
    rig.ok("learn", model="torque", x=XS[0], y={"a": 0.5, "b": 0.5})
    before = rig.fingerprint()
    assert "at most 100 rows" in rig.refused("over_limit", op, xs=XS)
    assert "at most 50 rows" in rig.refused("over_limit", op, model="torque", xs=XS, detail=True)
    assert rig.fingerprint() == before
    assert len(rig.ok(op, xs=XS[:100])["ys"]) == 100
