"""`streamcl status`: shows one model's report, or lists a service's models."""

from collections.abc import Sequence

from msgspec.structs import asdict

from streamcl.client import ModelInfo
from streamcl.commands.display import Findings, console, show_report, table
from streamcl.commands.options import AsJson
from streamcl.commands.remote import Remote
from streamcl.commands.rollback import advise
from streamcl.commands.terminal import print_json, tell
from streamcl.monitor.alerts import Alert, falls
from streamcl.monitor.remedies import command
from streamcl.results import TRAITS
from streamcl.wire.requests import DEFAULT_MODEL


def status(as_json: AsJson = False, *, remote: Remote) -> None:
    """Show how a model is doing, and what it has forgotten."""
    model = remote.model
    with remote.client() if model == DEFAULT_MODEL else remote.existing_model() as client:
        models = {info.name: info for info in client.models()}
        report = client.status()
        has_fallen = any(each.size > each.threshold for each in falls(report))
        snapshots = client.snapshots() if has_fallen else []
    info = models.get(model, ModelInfo(name=model))
    if as_json:
        print_json(asdict(report) | {"frozen": info.frozen, "problem": info.problem})
    elif model in models:
        faults = [Alert("not learning", info.problem)] if info.problem else []
        show_report(model, report, Findings(warnings=faults), ["frozen"] if info.frozen else [])
        advise(remote, snapshots)
        if has_fallen:
            tell("If the labels are right, and the world has changed, say so:")
            tell(f"  {command('accept-drift', model=model, endpoint=remote.connect)}")
    else:
        _show_models(list(models.values()))


def _show_models(models: Sequence[ModelInfo]) -> None:
    if not models:
        tell("The service is running, and has no models yet. streamcl feed teaches one.")
        return
    rows = [(m.name, m.kind or "-", m.task, _state(m), _samples(m)) for m in models]
    console().print(table(["Model", "Kind", "Task", "State", "Samples"], rows, words=4))
    tell("Name one with --model to see how it is doing.")


def _state(model: ModelInfo) -> str:
    busy = "learning" if TRAITS[model.kind].takes_labels else "watching"
    return model.problem or ("frozen" if model.frozen else "idle" if model.idle else busy)


def _samples(model: ModelInfo) -> str:
    return f"{model.samples:,}" if TRAITS[model.kind].takes_labels else "-"
