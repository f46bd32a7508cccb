import sys

import numpy as np

from streamcl.model import warm_up
from streamcl.sensing.kernel.slots import fill_slots
from streamcl.sensing.seasons import DAY_S, clock_of


def test_a_slot_follows_the_local_clock_into_summer():
    berlin, eight_in_winter, slots = (
        clock_of("Europe/Berlin"),
        1_704_092_400.0,
        np.empty((2, 1), int),
    )
    fill_slots(
        berlin, eight_in_winter, np.array([0.0, 180 * DAY_S]), np.array([[DAY_S, 24.0]]), slots
    )
    assert slots.tolist() == [[8], [9]]


def test_kernels_call_only_code_whose_edits_retire_their_cache():
    warm_up()
    modules = [m for name, m in [*sys.modules.items()] if name.startswith("streamcl.")]
    kernels = [each for m in modules for each in vars(m).values() if hasattr(each, "py_func")]
    calls = {
        (kernel.py_func.__module__, callee.py_func.__module__)
        for kernel in kernels
        for callee in map(kernel.py_func.__globals__.get, kernel.py_func.__code__.co_names)
        if hasattr(callee, "py_func")
    }
    assert ("streamcl.sensing.kernel.control_chart", "streamcl.sensing.kernel.slots") in calls
    for caller, callee in calls:
        kernel = caller.rpartition(".")[0].removesuffix(".kernel") + ".kernel"
        assert callee == caller or callee.startswith((kernel, "streamcl.numerics"))
