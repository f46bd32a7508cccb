"""The chain of migrations itself. tests/release opens what each release really stored."""

import pickle
from pathlib import Path

import msgspec
import pytest

from streamcl import Classifier, migrations
from streamcl.errors import BadFile
from streamcl.migrations import FORMAT
from streamcl.model import restored_model
from streamcl.storage.archive import MODEL_FORM, load_state, pack_state

SAVED = Path(__file__).parent / "release/format_1/small/model.npz"


def test_a_migration_changes_nothing_in_place_and_leaves_no_key_missing():
    version, state = load_state(SAVED, MODEL_FORM, FORMAT)
    before = pack_state(MODEL_FORM, version, state)
    migrated = migrations.model(state, version)
    assert pack_state(MODEL_FORM, version, state) == before
    current = restored_model(migrated).state()
    assert migrated.keys() - {"snapshots"} == current.keys()


def test_a_damaged_model_of_an_earlier_format_is_refused():
    with pytest.raises(BadFile, match="format 2 cannot be used"):
        migrations.model({}, 2)


@pytest.mark.parametrize(
    ("stored", "current"),
    [
        (["Held", [1], [b"x"]], ["Held", [1], [b"x"], 5.0]),
        (["Held", [1], [b"x"], 7.0], ["Held", [1], [b"x"], 7.0]),
        (["Observed", b"{}"], ["Observed", b"{}", None]),
        (["Observed", b"{}", True, 7.0], ["Observed", b"{}", 7.0]),
        (None, None),
    ],
)
def test_a_record_of_either_unstamped_format_is_migrated(stored, current):
    record = migrations.record(msgspec.msgpack.encode([5.0, stored, None]), migrations.UNSTAMPED)
    assert msgspec.msgpack.decode(record) == [5.0, current, None, FORMAT]


def test_a_record_or_a_pickle_of_a_later_format_is_refused(monkeypatch):
    with pytest.raises(BadFile, match="upgrade streamcl"):
        migrations.record(b"", FORMAT + 1)
    with monkeypatch.context() as later:
        later.setattr(migrations, "FORMAT", FORMAT + 1)
        pickled = pickle.dumps(Classifier())
    with pytest.raises(BadFile, match="upgrade streamcl"):
        pickle.loads(pickled)
