"""One method's run through a sequence of tasks, saved as it goes so that it can resume."""

import hashlib
import json
import zlib
from dataclasses import asdict
from pathlib import Path

from benchmarks.papers.data import Task
from benchmarks.papers.methods import JOINT
from benchmarks.papers.training import Plan, Result, in_turn, jointly
from streamcl import Classifier
from streamcl.storage.archive import load_state, save_state

FORM, VERSION = "streamcl-paper-run", 1
"""It holds the `plan`, the `result` so far and, until the run is finished, the `model`."""


def run(plan: Plan, tasks: list[Task], folder: Path | None) -> Result:
    """With a `folder`, go on from what is saved there. A finished run is only read."""
    path = folder and folder / _file_name(plan, tasks)
    saved = load_state(path, FORM, VERSION)[1] if path and path.exists() else {}
    result = Result(**saved.get("result", {}))
    teach, stages = (jointly, plan.epochs) if plan.method in JOINT else (in_turn, len(tasks))
    if result.stages == stages:
        return result
    model = Classifier(**plan.settings)
    if saved:
        model.__setstate__(saved["model"])
    for _ in teach(model, tasks, plan, result):
        if path:
            state = {"plan": asdict(plan), "result": asdict(result)}
            if result.stages < stages:
                state["model"] = model.__getstate__()
                state["model"]["model"]["snapshots"] = []
            path.parent.mkdir(parents=True, exist_ok=True)
            save_state(path, FORM, VERSION, state)
    return result


def _file_name(plan: Plan, tasks: list[Task]) -> str:
    """Any change to the plan or to the rows makes another run."""
    parts = (part for _, *parts in tasks for part in parts if part is not None)
    rows = [zlib.crc32(array.tobytes()) for part in parts for array in part]
    digest = hashlib.sha256(json.dumps([asdict(plan), rows], sort_keys=True).encode()).hexdigest()
    return f"{plan.protocol}.{plan.method}.{plan.settings['seed']}.{digest[:12]}.npz"
