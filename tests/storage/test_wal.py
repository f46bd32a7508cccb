import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcl.errors import BadFile
from streamcl.storage.wal import as_record, read_records

PAYLOADS = [b"first", b"", as_record(b"a record inside a record"), b"ends in zeros\0\0"]
RECORDS = [as_record(payload) for payload in PAYLOADS]
LOG = b"".join(RECORDS)


@pytest.mark.parametrize("padding", [b"", bytes(4096)], ids=["cut", "padded with zeros"])
def test_a_write_torn_at_any_byte_loses_only_the_record_it_was_in(padding):
    for size in range(len(LOG) + 1):
        whole = max(n for n in range(len(RECORDS) + 1) if len(b"".join(RECORDS[:n])) <= size)
        intact = len(b"".join(RECORDS[:whole]))
        assert read_records(LOG[:size] + padding, "j") == (PAYLOADS[:whole], intact)


@pytest.mark.parametrize("tail", [b"", RECORDS[0][:9]], ids=["whole", "torn as well"])
def test_no_flipped_bit_is_taken_for_a_torn_end(tail):
    for bit in range(8 * len(b"".join(RECORDS[:-1]) if tail else LOG)):
        damaged = bytearray(LOG + tail)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(BadFile, match="j is damaged at byte"):
            read_records(bytes(damaged), "j")


def test_a_lost_sector_in_the_middle_is_damage():
    with pytest.raises(BadFile, match="byte 0"):
        read_records(bytes(30) + LOG[30:], "j")


def test_rubbish_after_the_last_record_is_a_torn_end():
    assert read_records(LOG + b"half a sector of something else", "j")[0] == PAYLOADS


@given(st.integers(0, len(LOG)), st.integers(0, 40), st.binary(max_size=40))
def test_the_reader_never_invents_a_record(offset, removed, inserted):
    try:
        payloads, _ = read_records(LOG[:offset] + inserted + LOG[offset + removed :], "j")
    except BadFile:
        return
    assert set(payloads) <= {*PAYLOADS, b"a record inside a record"}
