"""The service stores the names of feeds. These were made by the release, and must never change."""

from dataclasses import fields

from streamcl_adapters.feed.names import feed_names, settings_text
from streamcl_adapters.tables.formats.rows import BadRow

from streamcl.commands.feed.job import identifying_options
from streamcl.commands.options import TableOptions

ROWS = [*((line, [str(line), "é"]) for line in range(63)), BadRow(64, "it has 3 cells")]
NOT_IDENTIFYING = {
    "file": "f",
    "kind": "classifier",
    "window": 8,
    "hop": 2,
    "encoder": "facebook/dinov2-small",
    "strict": True,
}
NOT_IDENTIFYING |= {"skip_bad": True, "msg_path": ["src"]}
IDENTIFYING = {
    "targets": ["y"],
    "features": ["a", "b"],
    "ignore": ["c"],
    "keep": ["d"],
    "missing": ["-200"],
    "time": ["t"],
    "model_column": "m",
    "source_column": "s",
    "task_column": "k",
    "encoding": "cp1251",
    "separator": "tab",
    "decimal": "comma",
    "header": True,
    "day_first": True,
    "sheet": "one",
    "every": "/imu",
    "max_age_s": 0.5,
}


def names(reading, delay=0, labels=None):
    return feed_names(ROWS, "/log.csv", settings_text(identifying_options(reading), delay, labels))[
        :2
    ]


def test_a_feed_with_every_option_keeps_its_name():
    assert names(TableOptions(**IDENTIFYING, **NOT_IDENTIFYING), 30, "/spans.csv") == [
        "feed1-4cea1a7346e0313145f79a5be2a48444",
        "feed1-c19d33759627306a66abe46101ecae3f",
    ]


def test_a_feed_with_few_options_keeps_its_name():
    assert names(TableOptions(file="f", targets=["y"], header=False)) == [
        "feed1-3a866f7061113bedc333afbbb168624e",
        "feed1-dac840f8039bcf4cf714d3d4eaf82b6a",
    ]


def test_every_option_is_known_to_identify_a_feed_or_not():
    assert len(identifying_options(TableOptions(file="f"))) + len(NOT_IDENTIFYING) == len(
        fields(TableOptions)
    )
