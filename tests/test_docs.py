"""The manual's examples run, its links resolve, and its reference is complete."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from streamcl import Client, Prediction, Report
from streamcl.commands.main import COMMANDS
from streamcl.schema import limits
from streamcl.schema.options import Options

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
# Their examples need a service, or have a test beside their feature's.
RUN_ELSEWHERE = {"docs/cameras.md"} | {
    f"docs/{name}.md" for name in ("bags", "onnx", "protocol", "service", "signals", "tasks")
}


def examples(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def prose(text):
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def anchors(text):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(PAGES[p]) and p not in RUN_ELSEWHERE]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(PAGES[page])), f"the examples of {page}", "exec"), {})


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(PAGES[page])):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES if f"]({page})" not in PAGES["README.md"]] == ["README.md"]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("options", [each.name for each in fields(Options)]),
        ("api", [*Prediction.__struct_fields__, *Report.__struct_fields__]),
        ("api", [name for name in vars(Client) if not name.startswith("_")]),
        ("commands", COMMANDS),
    ],
)
def test_the_reference_has_every_name(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[f"docs/{page}.md"]] == []


def test_the_defaults_and_limits_shown_are_the_real_ones():
    rows = re.findall(r"^\| `(\w+)` \| `?(.*?)`? \|", PAGES["docs/options.md"], re.MULTILINE)
    shown = {name: eval(re.sub(r",(?=\d)", "", default)) for name, default in rows}
    assert len(shown) >= 35
    assert shown.pop("sigma0") == round(Options.parse({}).sigma0, 4)
    assert Options.parse({}) == Options.parse(shown)
    values = [value for name, value in vars(limits).items() if name.endswith("_MAX")]
    assert [value for value in values if f"| {value:,}" not in PAGES["docs/limits.md"]] == []
