"""The private interfaces of numba that `jit` relies on. Run these before raising its bound."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import NumbaError

import streamcl
from streamcl.learner.kernel import entries
from streamcl.model import Options, new_model, warm_up
from streamcl.numerics import jit

CALLER = """
from kernel.callee import answer
from streamcl.numerics.jit import entry

@entry
def call():
    return answer()

print(call(), sum(call.stats.cache_hits.values()))
"""
CALLEE = "from streamcl.numerics.jit import inner\n\n@inner\ndef answer():\n    return {}\n"


def uncached(function):
    return jit.numba.njit(**jit._OPTIONS)(function)


def test_reference_counting_is_off():
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        uncached(lambda: np.zeros(3).sum())()


def test_a_kernel_reads_and_writes_the_arrays_through_a_reference():
    learner = new_model("classifier", Options.parse({"seed": 7})).learner

    @uncached
    def add_seed(arrays):
        arrays.scores.samples[0] += arrays.config.seed

    add_seed(jit.reference_to(learner._arrays, entries.lay_out))
    assert learner.samples == 7


def test_editing_a_function_retires_the_cached_code_of_its_callers(tmp_path):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/__init__.py").touch()
    (tmp_path / "kernel/caller.py").write_text(CALLER)

    def run(answer):
        (tmp_path / "kernel/callee.py").write_text(CALLEE.format(answer))
        command = [sys.executable, "-c", "import kernel.caller"]
        return subprocess.check_output(command, text=True, cwd=tmp_path).split()

    assert [run(1), run(1), run(22)] == [["1", "0"], ["1", "1"], ["22", "0"]]


def test_cached_kernels_load_without_the_compilers_library():
    warm_up()
    script = "import sys, streamcl.model; streamcl.model.warm_up(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numba" in modules
    assert {"numba.np.arraymath", "scipy.linalg"}.isdisjoint(modules)


def test_no_other_module_uses_them():
    sources = Path(streamcl.__file__).parent.rglob("*.py")
    private = re.compile(r"numba\.core|_nrt")
    assert [source.name for source in sources if private.search(source.read_text())] == ["jit.py"]
