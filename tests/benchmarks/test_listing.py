"""The list of benchmarks, and the headline ones on a few rows of the data that river ships."""

import importlib
import re
import sys
from dataclasses import replace

import pytest

from benchmarks import __main__ as listing
from benchmarks.accuracy import data

DOCSTRINGS = dict(listing.benchmarks())


def test_each_benchmark_is_listed_on_one_line_and_cited_by_the_manual(capsys):
    listing.main()
    lines = capsys.readouterr().out.partition("\n\n")[2].splitlines()
    assert sorted(line.split()[0] for line in lines) == sorted(DOCSTRINGS)
    assert all(len(line.split()) > 4 for line in lines)
    manual = "".join(page.read_text() for page in listing.ROOT.parent.glob("docs/*.md"))
    assert set(re.findall(r"python -m (benchmarks\.[\w.]+\w)", manual)) == set(DOCSTRINGS)


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_each_benchmark_can_be_imported(name):
    assert importlib.import_module(name).__doc__


def test_only_the_papers_measures_of_the_posterior_read_private_state():
    private = re.compile(r"(?<!self)\._[a-z]")
    reaching = [path for path in listing.ROOT.rglob("*.py") if private.search(path.read_text())]
    assert reaching == [listing.ROOT / "papers" / "inside.py"]


@pytest.mark.parametrize("name", listing.HEADLINE)
def test_a_headline_benchmark_needs_no_data(name, monkeypatch, capsys):
    def first_rows(*given):
        for each, stream in data.streams(*given):
            yield each, replace(stream, xs=stream.xs[:150], ys=stream.ys[:150])

    module = importlib.import_module(name)
    monkeypatch.setattr(module, "streams", first_rows)
    monkeypatch.setattr(sys, "argv", [name])
    module.main()
    printed = capsys.readouterr().out
    assert "forest" in printed.lower()
    assert all(re.search(rf"\| {each} \| \d", printed) for each in data.BUNDLED_CLASSIFIED)
