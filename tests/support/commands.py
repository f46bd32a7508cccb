"""Runs a command as a user would, and writes tables for it to read."""

import subprocess

import numpy as np

from tests.support.service import PATIENCE_S, STREAMCL


def run(*arguments, stdin="", status=0):
    """The finished process, whose exit status must be `status` and which shows no traceback."""
    command = [*STREAMCL, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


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
