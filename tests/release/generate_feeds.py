"""The part of `generate.py` that feeds logs in each format, which then grow."""

import json
import shutil
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pyarrow as pa
from pyarrow import parquet

from tests.release.processes import feed, serving
from tests.support.bags import drive, write_bag


def _csv(path, xs, ys):
    rows = (["" if v is None else v for v in (*x.values(), y)] for x, y in zip(xs, ys, strict=True))
    path.write_text("a,b,gear,gap,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))


def _export(path, xs, ys):
    """As a German spreadsheet saves it, with columns for every option to name."""
    lines = ["Zeit;Nr;Größe;b;gear;gap;Quelle;Schicht;Roboter;y"]
    for at, (x, y) in enumerate(zip(xs, ys, strict=True)):
        values = [x["a"], x["b"], x["gear"], x["gap"] or -999, f"s{at % 2}", f"t{at // 60}"]
        cells = ";".join(map(str, values)).replace(".", ",")
        lines.append(f"{_time(at):%d/%m/%Y %H:%M:%S};{at};{cells};export.csv;{y}")
    path.write_text("\r\n".join([*lines, ""]), "cp1252")


def _jsonl(path, xs, ys):
    rows = (
        {"imu": {"acc": [x["a"], x["b"]]}, "low": x["gear"] == "low", "gap": x["gap"], "y": y}
        for x, y in zip(xs, ys, strict=True)
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _typed(xs, ys):
    return [
        {"time": _time(at), **x, "count": int(x["b"]), "on": x["a"] > 0, "y": y}
        for at, (x, y) in enumerate(zip(xs, ys, strict=True))
    ]


def _parquet(path, xs, ys):
    table = pa.Table.from_pylist(_typed(xs, ys))
    parquet.write_table(table.append_column("single", table["a"].cast(pa.float32())), path)


def _xlsx(path, xs, ys):
    book, rows = openpyxl.Workbook(), _typed(xs, ys)
    for row in (rows[0], *(row.values() for row in rows)):
        book.active.append(list(row))
    book.save(path)


def _npz(path, xs, ys):
    np.savez(path, x=np.float32([[x["a"], x["b"]] for x in xs]), y=ys)


def _arff(path, xs, ys):
    head = "@relation r\n@attribute a numeric\n@attribute y {fine,hot,worn}\n@data\n"
    path.write_text(head + "".join(f"{x['a']},{y}\n" for x, y in zip(xs, ys, strict=True)))


def _libsvm(path, xs, ys):
    rows = zip(xs, ys, strict=True)
    path.write_text("".join(f"{int(y == 'worn')} 1:{x['a']} 3:{x['b']}\n" for x, y in rows))


def _bag(path, xs, ys):
    path.unlink(missing_ok=True)
    write_bag(path.parent, "ros1", drive(xs, ys))


def _time(at):
    return datetime(2024, 3, 1, 8) + timedelta(seconds=at)


_EVERY_OPTION = (
    "--target y --ignore gear --keep Nr --missing -999 --time Zeit --model-column Roboter "
    "--source-column Quelle --task-column Schicht --kind classifier --strict --encoding cp1252 "
    "--separator ; --decimal comma --header --day-first"
)
FILES = {  # The rows at first, the writer, and the options.
    "plain.csv": (600, _csv, "--target y"),
    "late.csv": (70, _csv, "--target y --feature a --feature b --delay 3 --month-first"),
    "export.csv": (70, _export, _EVERY_OPTION),
    "nested.jsonl": (70, _jsonl, "--target y"),
    "typed.parquet": (70, _parquet, "--target y"),
    "book.xlsx": (70, _xlsx, "--target y --sheet Sheet"),
    "arrays.npz": (70, _npz, "--target y"),
    "dense.arff": (70, _arff, ""),
    "sparse.libsvm": (70, _libsvm, ""),
    "run.bag": (70, _bag, "--target /floor --every /imu --max-age 0.5"),
}


def feed_halves(home, xs, ys, model_options):
    """Leaves the files, grown to twice their length, beside the state of a killed service."""
    home.mkdir()
    with serving(home) as server:
        for name, (rows, write, options) in FILES.items():
            server.ok("create", model=name, kind="classifier", options=model_options)
            write(home / name, xs[:rows], ys[:rows])
            feed(server, home, name, options.split())
            write(home / name, xs[: 2 * rows], ys[: 2 * rows])
    (home / "serve.toml").unlink()


def feed_rest(home):
    """For each file: its options, and its model's samples before and after, and its features."""
    moved = shutil.copytree(home, home.with_name("moved"))
    with serving(moved) as server:
        for name, (_, _, options) in FILES.items():
            before = server.ok("status", model=name)["samples"]
            feed(server, moved, name, options.split())
            after = server.ok("status", model=name)
            yield name, options.split(), before, after["samples"], after["features"]
