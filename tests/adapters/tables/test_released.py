"""Each file gives the samples that the release read from it, or is refused as it was."""

import json
import tarfile

import pytest
from streamcl_adapters.feed.names import naming_rows

from streamcl.errors import BadInput
from tests.release.recorded import fixtures, unpack

with tarfile.open(fixtures(1) / "tables.tar.gz") as archive:
    CASES = json.load(archive.extractfile("tables/cases.json"))


@pytest.fixture(scope="module")
def read_case(read, tmp_path_factory):
    unpack(1, "tables", home := tmp_path_factory.mktemp("released"))

    def read_case(case):
        folder, table = home / "tables", dict(case["table"])
        if "labels" in table:
            table["labels"] = str(folder / table["labels"])
        return read(folder / case["file"], case["targets"], case["hints"], table, **case["choices"])

    return read_case


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_file_is_read_as_the_release_read_it(read_case, case):
    if "refused" in case:
        with pytest.raises(BadInput):
            read_case(case)
        return
    found = read_case(case)
    infinite = [s for s in found.samples if s.row in s.batch.block.infinite]  # Those were bad.
    found = found._replace(samples=[s for s in found.samples if s not in infinite])
    samples = [[s.line, dict(s.x), s.y] for s in found.samples]
    assert samples == case["samples"]
    assert [type(s.y) for s in found.samples] == [type(y) for _, _, y in case["samples"]]
    assert sorted(row.line for row in found.bad + infinite) == case["bad"]
    hashed = [row[1] for row in naming_rows(found.table.rows, found.table.survey.first)]
    assert hashed[:1024] == case["hashed"]
