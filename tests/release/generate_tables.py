"""Made format_1/tables.tar.gz: files, the options they were read with, and what the release read.

Run it as `generate.py` is run, with the release on the path.

FOLDER holds the files that the release's own tests read, listed in its cases.json. This adds one
log saved in many ways, and writes each case's result into the list.
"""

import csv
import io
import itertools
import json
import random
import sys
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import openpyxl
import pyarrow as pa
from pyarrow import parquet
from streamcl_adapters.formats.opening import open_rows
from streamcl_adapters.formats.rows import Hints
from streamcl_adapters.survey import Choices
from streamcl_adapters.table import Table

from streamcl.errors import BadInput

_RANDOM = random.Random(0)
LOG = [
    {
        "time": datetime(2024, 3, 13, 8) + timedelta(seconds=at),
        "Drehzahl (1/min)": round(_RANDOM.uniform(900, 2500), 1),
        "Öl °C": None if at == 7 else round(_RANDOM.gauss(0, 5), 2),
        "pulses": _RANDOM.randint(0, 3000),
        "gear": _RANDOM.choice(["low", "high; fast"]),
        "on": _RANDOM.random() < 0.5,
        "y": _RANDOM.choice(["ok", "worn, badly", "usé"]),
    }
    for at in range(70)
]
NUMBERS = {
    "plain": str,
    "signed": "{:+}".format,
    "comma": lambda n: str(n).replace(".", ","),
    "grouped": "{:,}".format,
    "swiss": lambda n: f"{n:,}".replace(",", "'"),
    "german": lambda n: f"{n:,}".translate(str.maketrans(",.", ".,")),
    "french": lambda n: f"{n:,}".translate(str.maketrans(",.", "\xa0,")),
    "late minus": lambda n: f"{abs(n)}{'-' * (n < 0)}",
    "money": lambda n: f"${n:.2f}",
    "percent": lambda n: f"{n:.2f}%",
    "volts": lambda n: f"{n:.2f}V",
}
DAMAGE = {
    "short row": lambda line: line.partition(",")[0],
    "long row": lambda line: f"{line},1",
    "open quote": lambda line: f'"{line}',
    "word": lambda line: line.replace(",", ",about ", 1),
    "comment": lambda line: f"# restarted\n{line}",
    "blank": lambda line: f"\n,,,,,,\n{line}",
}


def _delimited(separator=",", number=str, **dialect):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, **dialect)
    writer.writerow(LOG[0])
    for row in LOG:
        writer.writerow(number(v) if type(v) in (int, float) else v for v in row.values())
    return text.getvalue()


def _saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def variants():
    encodings = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
    for separator, encoding in itertools.product(",;\t|", encodings):
        yield f"{separator!r} in {encoding}", _delimited(separator).encode(encoding)
    for (name, number), separator in itertools.product(NUMBERS.items(), ",;"):
        yield f"{name} numbers and {separator!r}", _delimited(separator, number).encode()
    for separator in ",; ":
        yield f"all quoted and {separator!r}", _delimited(separator, quoting=csv.QUOTE_ALL).encode()
    for name, damage in DAMAGE.items():
        lines = _delimited().splitlines()
        lines[40] = damage(lines[40])
        yield name, "\n".join(lines).encode()
    for name, number in (("numbers", lambda n: n), ("text", str), ("comma", NUMBERS["comma"])):
        rows = [{k: number(v) if type(v) is float else v for k, v in r.items()} for r in LOG]
        lines = (json.dumps(row, default=str, ensure_ascii=False) + "\n" for row in rows)
        yield f"JSON with {name}", "".join(lines).encode()
        book = openpyxl.Workbook()
        for row in (rows[0], *(row.values() for row in rows)):
            book.active.append(list(row))
        yield f"xlsx with {name}", _saved(book.save)
        yield (
            f"Parquet with {name}",
            _saved(partial(parquet.write_table, pa.Table.from_pylist(rows))),
        )


def result(folder, case):
    table, choices, bad = dict(case["table"]), case["choices"], []
    if "labels" in table:
        table["labels"] = str(folder / table["labels"])
    features, named = choices.get("features", ()), () if "labels" in table else case["targets"]
    hints = Hints(wanted=[*named, *features], targets=named, features=features, **case["hints"])
    reopen = partial(open_rows, str(folder / case["file"]), hints)
    try:
        with reopen() as rows:
            made = Table(rows, Choices(targets=case["targets"], **choices), reopen=reopen, **table)
            samples = [s[:3] for batch in made.batches(bad.append) for s in batch]
    except BadInput as error:
        return {"refused": str(error).replace(f"{folder}/", "")}
    # What `feed` hashed to name the file.
    hashed = [row[1] for row in made.survey.first[:1024]]
    return {"samples": samples, "bad": [row.line for row in bad], "hashed": hashed}


def main(folder):
    cases = json.loads((folder / "cases.json").read_text())
    for at, (name, content) in enumerate(variants()):
        (folder / f"log-{at}").write_bytes(content)
        options = {"targets": ["y"], "hints": {}, "table": {}, "choices": {}}
        cases.append({"name": name, "file": f"log-{at}"} | options)
    (folder / "cases.json").write_text(json.dumps([c | result(folder, c) for c in cases]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
