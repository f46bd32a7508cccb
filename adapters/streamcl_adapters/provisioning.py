"""Makes sure that the service has a model that suits what an adapter is about to send."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamcl.client.session import Session, error_code, refusal_in
from streamcl.errors import BadInput, BadOption, brief
from streamcl.results import Kind
from streamcl.wire.refusals import Reply
from streamcl_adapters.tables.header import suggestion


@dataclass(frozen=True)
class ModelSpec:
    """What is None or left out may be anything."""

    kind: Kind | None
    options: Mapping[str, Any]
    targets: Sequence[str] = ()
    """The names of the labels' columns or fields."""


def ensure_model(session: Session, model: str, spec: ModelSpec) -> Reply:
    """The model's status. One that does not exist is made, as the service's defaults say."""
    status = session.ask({"op": "status", "model": model})
    if "generation" not in status:
        raise BadOption("the service is of an earlier release than this; upgrade it first")
    if status["kind"] is None and not status["readings"]:
        request = {"op": "create", "model": model, "kind": spec.kind}
        made = session.call(request | {"options": spec.options or None})
        # A key that may only teach gets its model with the first sample.
        harmless = ("model_exists",) if spec.options else ("model_exists", "forbidden")
        if not made["ok"] and error_code(made) not in harmless:
            raise refusal_in(made)
        status = session.ask({"op": "status", "model": model})
    check_model(model, status, spec)
    if len(spec.targets) == 1 and (status["kind"] or spec.kind) in ("regressor", None):
        # A lone target is sent as a bare number. Its name is for display, so a refusal is no loss.
        session.call({"op": "name_target", "model": model, "target": spec.targets[0]})
    return status


def check_model(model: str, status: Reply, spec: ModelSpec) -> None:
    """Raise unless the model with this status is what the spec asks for."""
    if spec.kind and status["kind"] not in (None, spec.kind):
        raise BadInput(f"the model {brief(model)} is a {status['kind']}; name another with --model")
    for name, value in spec.options.items():
        if name not in status["options"]:
            fix = suggestion(name, list(status["options"]))
            raise BadOption(f"there is no option {brief(name)}; {fix}")
        if (actual := status["options"][name]) not in (value, [value]):
            has = f"no {name}" if actual is None else f"{name} {actual}"
            flag = f"--{name}" if name in ("encoder", "window", "hop") else f"the option {name}"
            raise BadInput(
                f"the model {brief(model)} has {has}; "
                f"leave {flag} out, or name another with --model"
            )
