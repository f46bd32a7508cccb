from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.harness.fuzz import check_frames, frames
from benchmarks.harness.rig import Rig


@settings(max_examples=60)
@given(st.lists(frames(), min_size=25, max_size=25))
def test_no_message_does_harm(sequence):
    with TemporaryDirectory() as state, Rig(Path(state), storage={"sync": False}) as rig:
        check_frames(rig, sequence)
