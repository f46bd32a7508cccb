"""Generated and malformed input, under caps on memory and time.

    python -m benchmarks.service.fuzz hypothesis [COUNT]   messages against the whole service
    python -m benchmarks.service.fuzz atheris [COUNT]      bytes against the decoder and the log

The second needs `pip install atheris`.
"""

import faulthandler
import json
import logging
import resource
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

MEMORY_MB = 2048
SEQUENCE, SEQUENCE_S = 50, 30


def with_hypothesis(count):
    from hypothesis import HealthCheck, given, settings
    from hypothesis import strategies as st

    from benchmarks.harness.fuzz import check_frames, frames
    from benchmarks.harness.rig import Rig

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_MB * 2**20,) * 2)
    logging.disable(logging.WARNING)
    refused = []

    @settings(
        max_examples=count // SEQUENCE,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=HealthCheck,
    )
    @given(st.lists(frames(), min_size=SEQUENCE, max_size=SEQUENCE))
    def run(sequence):
        faulthandler.dump_traceback_later(SEQUENCE_S, exit=True)
        with TemporaryDirectory() as state, Rig(Path(state), storage={"sync": False}) as rig:
            refused.append(check_frames(rig, sequence))
        faulthandler.cancel_dump_traceback_later()

    run()
    print(f"{len(refused) * SEQUENCE:,} messages, {sum(refused):,} refused; no crash and no harm")


def with_atheris(count):
    import atheris

    import streamcl.model  # noqa: F401  # numba cannot compile a kernel that is instrumented.

    with atheris.instrument_imports(include=["streamcl"]):
        from streamcl.errors import BadFile, BadInput
        from streamcl.service.core import rows
        from streamcl.storage.wal import as_record, read_records
        from streamcl.wire import requests
        from streamcl.wire.codec import decode, encode, is_packed
    import msgspec

    from benchmarks.harness.life import life

    readers = {
        requests.Learn: rows.of_learn,
        requests.Predict: rows.of_predict,
        requests.Label: rows.of_label,
        requests.Observe: lambda request: rows.of_observe(request, 0.0),
    }

    def run(data):
        request = decode(data)
        encode({"ref": request.ref, "message": getattr(request, "message", "")}, is_packed(data))
        if type(request) in readers:
            with suppress(BadInput):
                readers[type(request)](request)
        with suppress(BadFile):
            payloads, size = read_records(data, "fuzz")
            assert b"".join(map(as_record, payloads)) == data[:size]

    array = {"op": "predict", "x": {"dtype": "uint8", "shape": [1, 3], "data": "AAEC"}, "ref": [1]}
    observe = {"op": "observe", "xs": [[1], [2]], "times": [0, 0.5], "source": "imu7"}
    upload = {"op": "upload", "transfer": "t", "offset": 3, "data": "AAEC"}
    seeds = [array, observe, upload, *(request for request in life() if "xs" not in request)]
    with TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            text, packed = json.dumps(seed).encode(), msgspec.msgpack.encode(seed)
            for form, content in enumerate((text, packed, as_record(text) + as_record(packed))):
                Path(corpus, f"{number}-{form}").write_bytes(content)
        limits = [f"-runs={count}", f"-rss_limit_mb={MEMORY_MB}", "-timeout=5", "-seed=1"]
        atheris.Setup([sys.argv[0], corpus, *limits], run)
        atheris.Fuzz()


if __name__ == "__main__":
    fuzzer = {"hypothesis": with_hypothesis, "atheris": with_atheris}[sys.argv[1]]
    fuzzer(int(sys.argv[2]) if sys.argv[2:] else 100_000)
