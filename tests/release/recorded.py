"""What the release answered, and how today's answers are compared with that.

`generate.py` records with the functions here, and the tests ask again with the same ones.
"""

import json
import tarfile
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

FORMATS = (1, 2)
TOLERANCE = 2e-4  # Another SIMD width sums float32 in another order.
INCIDENTAL = "message reasons version memory_bytes idle data size transfer options"
"""Fields whose values are prose, or belong to one run or release."""
ESTIMATES = """
    ready y ys probabilities lower upper uncertainty novelty suspect suspects wants_label wanted
    anomaly alarm alarms causes sources_in_alarm drift_events novelty_events
    recent_accuracy recent_error recent_loss relative_error calibration_error interval_coverage
    retained_accuracy retained_error backward_transfer forgetting matrix periods retained merit
    recall retained_recall precision sigma free_capacity probes remembered
"""
"""Fields whose values depend on the algorithms, which a release may improve. See jobs.py."""
UNPINNED = {*INCIDENTAL.split(), *ESTIMATES.split()}
"""Fields that must be there, with any value."""


def fixtures(version):
    return Path(__file__).with_name(f"format_{version}")


def recorded(version, name):
    return json.loads((fixtures(version) / f"{name}.json").read_text())


def unpack(version, name, folder):
    with tarfile.open(fixtures(version) / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def assert_covers(found, pinned, path="$", unpinned=UNPINNED):
    """All that is pinned is found. A mapping may have gained keys."""
    if isinstance(pinned, dict):
        assert isinstance(found, dict), f"{path} is {found!r}"
        assert not pinned.keys() - found.keys(), f"{path} lacks {pinned.keys() - found.keys()}"
        for key in pinned.keys() - unpinned:
            assert_covers(found[key], pinned[key], f"{path}.{key}", unpinned)
    elif isinstance(pinned, list):
        assert isinstance(found, list), f"{path} is {found!r}"
        assert len(found) == len(pinned), f"{path} is {found!r}, and was {pinned!r}"
        for index, pair in enumerate(zip(found, pinned, strict=True)):
            assert_covers(*pair, f"{path}[{index}]", unpinned)
    elif isinstance(pinned, float):
        assert found == pytest.approx(pinned, rel=TOLERANCE, abs=TOLERANCE), path
    else:
        assert (type(found), found) == (type(pinned), pinned), f"{path} is {found!r}: {pinned!r}"


def assert_same_replies(server, exchanges):
    for number, (request, reply) in enumerate(exchanges):
        where = f"request {number}, {request.get('op')} of {request.get('model')}"
        if not reply["ok"] and reply["error"]["code"] == "frozen":  # It used to be final.
            reply["error"]["retry"] = True
        assert_covers(server.ask(request), reply, where)


def metrics(server):
    """Each series' name, with its type and the names of its labels."""
    return {
        sample.name: [family.type, sorted(sample.labels)]
        for family in text_string_to_metric_families(server.get("/metrics"))
        for sample in family.samples
        if sample.name.startswith("streamcl_")
    }
