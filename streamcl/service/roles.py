"""What each role may ask for."""

from typing import Literal, get_args

from streamcl.wire import requests as wire
from streamcl.wire.refusals import Refused

Role = Literal["predict", "teach", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that the ones before it may."""

_LEAST_ROLE: dict[type[wire.Request], Role] = {
    **dict.fromkeys((wire.Predict, wire.Status, wire.Snapshots, wire.Models, wire.Ping), "predict"),
    **dict.fromkeys((wire.Learn, wire.Observe, wire.Label, wire.Boundary), "teach"),
    **dict.fromkeys((wire.Create, wire.Rollback, wire.Freeze, wire.Drop, wire.Checkpoint), "admin"),
    **dict.fromkeys((wire.Export, wire.Upload, wire.Import), "admin"),
}


def check_permitted(role: Role | None, request: wire.Request, has_model: bool) -> None:
    """Refuse a request that is beyond a key's role. A key that is no longer listed has none."""
    if role is None:
        raise Refused("this key has been revoked; ask for it to be listed again", "forbidden")
    needed = _least_role(request, has_model)
    if ROLES.index(role) < ROLES.index(needed):
        raise Refused(
            f"this key has the role {role!r}, and this request needs {needed!r}; "
            "use another key, or change the role in the service's clients file",
            "forbidden",
        )


def _least_role(request: wire.Request, has_model: bool) -> Role:
    if isinstance(request, wire.Invalid) and request.meant is not None:
        return _LEAST_ROLE[request.meant]
    if isinstance(request, wire.Invalid):
        return "predict" if request.seq is None else "teach"  # Using up a number is a change.
    if (
        isinstance(request, wire.Predict)
        and not has_model
        and (request.ids or request.id is not None)
    ):
        return "teach"  # It would make the model.
    return _LEAST_ROLE[type(request)]
