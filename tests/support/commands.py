"""Runs a command as a user would, and writes tables for it to read."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import numpy as np
import pytest

from benchmarks.harness.samples import fingerprint
from benchmarks.harness.service import PATIENCE_S, STREAMCL
from streamcl.commands.main import main
from streamcl.service.recovery import read_model


def run(*arguments, stdin="", status=0):
    """The finished process, whose exit status must be `status` and which shows no traceback."""
    command = [*STREAMCL, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def call(*arguments, status=0):
    """Like `run`, but in this process, which saves the seconds that the learner takes to load."""
    out, err = io.StringIO(), io.StringIO()
    argv = patch.object(sys, "argv", ["streamcl", *map(str, arguments)])
    with argv, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code == status, err.getvalue()
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def evaluated(*arguments):
    return json.loads(call("evaluate", *arguments, "--json").stdout)


def written(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def readings(count, seed=0):
    """Two sensors, and a class that a straight line separates."""
    xs = np.random.default_rng(seed).normal(size=(count, 2)).round(4).tolist()
    return [{"a": a, "b": b} for a, b in xs], [int(a > b) for a, b in xs]


def table_text(count):
    """Those readings as CSV, with two amounts that are linear in them."""
    xs, ys = readings(count)
    rows = (
        f"{x['a']},{x['b']},{y},{100 + 10 * x['a']:.3f},{-5 * x['b']:.3f}\n"
        for x, y in zip(xs, ys, strict=True)
    )
    return "a,b,fault,knee,hip\n" + "".join(rows)


def vibration(count, run=200, seed=0):
    """A raw signal whose pitch, and so its label, changes every `run` readings."""
    noise = np.random.default_rng(seed).normal(scale=0.1, size=count)
    ys = [("slow", "fast")[at // run % 2] for at in range(count)]
    waves = np.sin(np.arange(count) * np.where(np.array(ys) == "slow", 0.4, 1.9)) + noise
    return [{"acc": wave} for wave in waves.round(4).tolist()], ys


def assert_same_model(path, other):
    """Two saved models hold the same bits, snapshots and origins aside."""
    assert fingerprint(read_model(path)) == fingerprint(read_model(other))
