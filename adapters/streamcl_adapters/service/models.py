"""Makes sure that a model of the service suits what is about to be sent."""

from dataclasses import dataclass

from streamcl.errors import BadInput, brief
from streamcl.results import Kind
from streamcl.wire.refusals import Reply
from streamcl_adapters.service.pipeline import Pipeline, refusal_in


@dataclass(frozen=True)
class Wanted:
    """What is None may be anything."""

    kind: Kind | None
    window: int | None = None
    hop: int | None = None

    @property
    def options(self) -> dict[str, int]:
        pairs = {"window": self.window, "hop": self.hop}
        return {name: value for name, value in pairs.items() if value is not None}


def prepared(pipeline: Pipeline, model: str, wanted: Wanted) -> Reply:
    """The model's status. One that does not exist is made, as the service's defaults say."""
    status = pipeline.ask({"op": "status", "model": model})
    if status["kind"] is None and not status["readings"]:
        request = {"op": "create", "model": model, "kind": wanted.kind}
        made = pipeline.call(request | {"options": wanted.options or None})
        # A key that may only teach gets its model with the first sample.
        harmless = ("model_exists",) if wanted.options else ("model_exists", "forbidden")
        if not made["ok"] and made["error"]["code"] not in harmless:
            raise refusal_in(made)
        status = pipeline.ask({"op": "status", "model": model})
    if wanted.kind and status["kind"] not in (None, wanted.kind):
        raise BadInput(f"the model {brief(model)} is a {status['kind']}; name another with --model")
    for name, value in wanted.options.items():
        if (actual := status["options"][name]) != value:
            raise BadInput(
                f"the model {brief(model)} has {f'{name} {actual}' if actual else 'no window'}; "
                f"leave --{name} out, or name another with --model"
            )
    return status
