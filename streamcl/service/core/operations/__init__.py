"""One operation for each request, and beside it the mutations that it logs.

Both are found as subclasses, so adding one to any of these modules is all that it takes.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_
from typing import Any, get_type_hints

import msgspec

from streamcl.service.core.operations import history, inference, learning, management, queries
from streamcl.service.core.operations.base import Context, Operation, failure
from streamcl.service.core.records import Mutation, Record
from streamcl.wire.requests import Invalid, Request, Role

__all__ = ["Context", "Operation", "failure"]
__all__ += ["history", "inference", "learning", "management", "queries"]


def _leaves(base: type[Any]) -> Iterator[type[Any]]:
    for subclass in base.__subclasses__():
        yield from _leaves(subclass) if subclass.__subclasses__() else [subclass]


OPERATIONS: dict[type[Request], type[Operation]] = {
    get_type_hints(operation)["request"]: operation for operation in _leaves(Operation)
}
MUTATIONS: tuple[type[Mutation], ...] = tuple(_leaves(Mutation))

# msgspec refuses a union in which a tag is missing or repeated.
decode_record: Callable[[bytes], Record[Mutation]] = msgspec.msgpack.Decoder(
    Record[reduce(or_, MUTATIONS)]  # type: ignore[misc]
).decode


def least_role(request: Request, has_model: bool) -> Role:
    if isinstance(request, Invalid) and request.meant is not None:
        return OPERATIONS[request.meant].role
    return OPERATIONS[type(request)].least_role(request, has_model)
