"""The examples in the service's pages run, and their lists are complete."""

import json
import re
from pathlib import Path

import pytest
from msgspec import structs

from streamcl.service.config import Config, read_settings, variables
from streamcl.wire.refusals import CODES
from streamcl.wire.requests import DEFAULT_ENDPOINT, OPS

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


def test_the_examples_run(service):
    for code in blocks("service.md", "python") + blocks("protocol.md", "python"):
        exec(code.replace(DEFAULT_ENDPOINT, service.endpoint), {})
    requests = [json.loads(line) for line in "".join(blocks("protocol.md", "json")).splitlines()]
    assert [service.ask(each)["ok"] for each in requests if "op" in each] == [True] * 3


def test_the_settings_shown_are_the_defaults_and_all_of_them(tmp_path):
    shown, _ = blocks("settings.md", "toml")
    (tmp_path / "shown.toml").write_text(shown)
    assert read_settings(Config, tmp_path / "shown.toml") == Config(
        state=tmp_path / "streamcl-state"
    )
    (security,) = blocks("security.md", "toml")
    every = re.sub(r"^# ", "", shown, flags=re.MULTILINE) + security[security.index("[security]") :]
    (tmp_path / "every.toml").write_text(every.replace('from = "base"', ""))
    assert [
        place for place, _ in variables(Config).values() if f"\n{place[-1]} =" not in "\n" + every
    ] == []
    settings = structs.asdict(read_settings(Config, tmp_path / "every.toml"))
    assert [name for name, value in settings.items() if value in (None, ())] == []


@pytest.mark.parametrize(("page", "words"), [("protocol.md", [*CODES, *OPS]), ("security.md", OPS)])
def test_every_op_and_code_is_described(page, words):
    assert [word for word in words if f"`{word}`" not in (DOCS / page).read_text()] == []
