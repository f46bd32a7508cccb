"""Makes sure that the service has a model that suits what an adapter is about to send."""

from dataclasses import dataclass

from streamcl.client.session import Session, error_code, refusal_in
from streamcl.errors import BadInput, brief
from streamcl.results import Kind
from streamcl.wire.refusals import Reply


@dataclass(frozen=True)
class ModelSpec:
    """What is None may be anything."""

    kind: Kind | None
    window: int | None = None
    hop: int | None = None

    @property
    def options(self) -> dict[str, int]:
        pairs = {"window": self.window, "hop": self.hop}
        return {name: value for name, value in pairs.items() if value is not None}


def ensure_model(session: Session, model: str, spec: ModelSpec) -> Reply:
    """The model's status. One that does not exist is made, as the service's defaults say."""
    status = session.ask({"op": "status", "model": model})
    if status["kind"] is None and not status["readings"]:
        request = {"op": "create", "model": model, "kind": spec.kind}
        made = session.call(request | {"options": spec.options or None})
        # A key that may only teach gets its model with the first sample.
        harmless = ("model_exists",) if spec.options else ("model_exists", "forbidden")
        if not made["ok"] and error_code(made) not in harmless:
            raise refusal_in(made)
        status = session.ask({"op": "status", "model": model})
    if spec.kind and status["kind"] not in (None, spec.kind):
        raise BadInput(f"the model {brief(model)} is a {status['kind']}; name another with --model")
    for name, value in spec.options.items():
        if (actual := status["options"][name]) != value:
            raise BadInput(
                f"the model {brief(model)} has {f'{name} {actual}' if actual else 'no window'}; "
                f"leave --{name} out, or name another with --model"
            )
    return status
