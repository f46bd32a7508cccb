"""Passing a named tuple of arrays to kernels by its address.

numba passes a tuple by value: the sixty arrays of a `Core` would be converted on each call from
Python, and copied on each call between kernels. Kernels read a reference's fields as they would
the tuple's.
"""

from typing import Any, ClassVar, cast

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from streamcl.learner.kernel.arrays import Bytes, Core
from streamcl.learner.kernel.jit import direct, entry


class _ReferenceType(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"&{target.instance_class.__name__}")

    def field(self, name: str) -> Any:
        """A nested tuple is another reference; anything else is read."""
        kind = self.target[self.target.fields.index(name)]
        return _ReferenceType(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_ReferenceType)
class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _ReferenceType) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _ReferenceType

    def generic_resolve(self, kind: _ReferenceType, name: str) -> Any:
        return kind.field(name) if name in kind.target.fields else None


@lower_getattr_generic(_ReferenceType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: _ReferenceType, address: Any, name: str) -> Any:
    field = cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name))
    if isinstance(kind.field(name), _ReferenceType):
        return field
    value = builder.load(field)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # Hoisted from loops.
    return value


@unbox(_ReferenceType)  # type: ignore[untyped-decorator]
def _address_of(kind: _ReferenceType, reference: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(reference, "address")
    address = c.builder.bitcast(c.pyapi.long_as_voidptr(number), c.context.get_value_type(kind))
    c.pyapi.decref(number)
    return NativeValue(address)


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing: Any, core: Any, space: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        assert context.get_abi_sizeof(values[0].type) <= _Reference.BYTES
        first = context.make_array(space)(context, builder, values[1]).data
        builder.store(values[0], builder.bitcast(first, values[0].type.as_pointer()))

    return types.void(core, space), emit


@entry
def lay_out(core: Core, space: Bytes) -> None:
    _store(core, space)


class _Reference:
    BYTES = 8192
    # Every Core has the same types, and working them out takes longer than all the rest.
    _numba_type_: ClassVar[_ReferenceType | None] = None
    _lay_out: ClassVar[Any]

    def __init__(self, core: Core) -> None:
        self._kept_alive = core, (space := np.empty(self.BYTES, np.uint8))
        if _Reference._numba_type_ is None:
            _Reference._lay_out = staticmethod(direct(lay_out, core, space))
            _Reference._numba_type_ = _ReferenceType(cast(Any, lay_out).signatures[0][0])
        self._lay_out(core, space)
        self.address = space.ctypes.data


def reference_to(core: Core) -> Core:
    """What to give a kernel in place of `core`. Python cannot read its fields."""
    return cast(Core, _Reference(core))
