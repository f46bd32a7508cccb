"""The file commands beside learning in process: python -m benchmarks.files [ROWS]

A command's time runs from its start to its exit, and the service syncs its write-ahead log. Its
peak memory is also given for a fifth of the rows. Then the reader alone is timed, in CPU time,
beside pyarrow's reader of the same file, which checks nothing and makes no samples.
"""

import subprocess
import sys
import time
from functools import partial
from json import dumps
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow
from pyarrow import csv, json, parquet
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.options import ReadOptions
from streamcl_adapters.tables.table import Table

from benchmarks.harness.samples import samples
from benchmarks.harness.service import STREAMCL, Service
from benchmarks.harness.streams import csv_text
from benchmarks.service.peers import XS, YS
from streamcl import Classifier

# A child's peak counts its parent's memory at the fork, so a small parent starts the command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def seconds_and_mb(*arguments):
    began = time.perf_counter()
    peak_mb = subprocess.check_output([sys.executable, "-c", METER, *STREAMCL, *arguments])
    return time.perf_counter() - began, float(peak_mb)


def learning_s(repeats):
    model, began = Classifier(), time.perf_counter()
    for _ in range(repeats):
        model.learn_many(XS, YS)
    return time.perf_counter() - began


def commands(home, repeats, endpoint):
    header, _, body = csv_text(XS, YS).partition("\n")
    text, typed = Path(home, f"{repeats}.csv"), Path(home, f"{repeats}.parquet")
    text.write_text(f"{header}\n{body * repeats}")
    table = pyarrow.Table.from_pylist(XS).append_column("y", pyarrow.array(YS))
    parquet.write_table(pyarrow.concat_tables([table] * repeats), typed)
    return {
        "`evaluate`, CSV": ("evaluate", text),
        "`evaluate`, Parquet": ("evaluate", typed),
        "`feed`, CSV": ("feed", text, "--connect", endpoint, "--model", text.stem),
    }


def read_samples(path):
    with open_rows(ReadOptions(file=str(path), targets=["y"])) as rows:
        for _ in Table(rows).batches(print):
            pass


def forms(xs, ys, repeats):
    """Each form's name, its content, and pyarrow's reader of it."""
    header, _, body = csv_text(xs, ys).partition("\n")
    text = f"{header}\n{body * repeats}"
    yield "CSV", text.encode(), csv.read_csv
    german = {
        "parse_options": csv.ParseOptions(delimiter=";"),
        "convert_options": csv.ConvertOptions(decimal_point=","),
    }
    commas = text.replace(",", ";").replace(".", ",")
    yield "CSV with decimal commas", commas.encode(), partial(csv.read_csv, **german)
    records = [x | {"y": y} for x, y in zip(xs, ys, strict=True)]
    lines = "".join(f"{dumps(record)}\n" for record in records)
    yield "JSON Lines", lines.encode() * repeats, json.read_json
    table, sink = pyarrow.Table.from_pylist(records), pyarrow.BufferOutputStream()
    parquet.write_table(pyarrow.concat_tables([table] * repeats), sink)
    yield "Parquet", sink.getvalue(), parquet.read_table


def reading(path, repeats):
    print("\n| The reader | Features | µs a row | pyarrow |\n|---|---|---|---|")
    for xs, ys in ((XS, YS), samples(len(XS) // 10, features=10 * len(XS[0]))):
        for name, content, floor in forms(xs, ys, repeats):
            path.write_bytes(content)
            figures = []
            for read in (read_samples, floor):
                began = time.process_time()
                read(path)
                figures.append(f"{(time.process_time() - began) / len(xs) / repeats * 1e6:.1f}")
            print(f"| {name} | {len(xs[0])} | {' | '.join(figures)} |", flush=True)


def main(rows=512_000):
    repeats = max(int(rows) // len(XS), 5)
    rows = repeats * len(XS)
    learning_s(1)  # The kernels are loaded.
    learned_s = learning_s(repeats)
    print(f"| {rows:,} rows | Rows/s | Share of `learn_many` | MB | MB for a fifth |")
    print("|---|---|---|---|---|")
    print(f"| `learn_many` | {rows / learned_s:,.0f} | | | |", flush=True)
    with TemporaryDirectory() as home, Service(Path(home)) as service:
        short, long = (commands(home, count, service.endpoint) for count in (repeats // 5, repeats))
        for name in long:
            (_, short_mb), (seconds, mb) = (
                seconds_and_mb(*each[name], "--target", "y") for each in (short, long)
            )
            rates = f"{rows / seconds:,.0f} | {learned_s / seconds:.0%}"
            print(f"| {name} | {rates} | {mb:.0f} | {short_mb:.0f} |", flush=True)
        reading(Path(home, "read"), repeats // 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
