"""How functions are compiled. No other module uses numba's private interfaces.

There is no `fastmath`: it would remove the tests for NaN and let the compiler reorder sums.
Where speed matters the loops are vectorised by hand, in `simd`.

Four things here are private to numba, which is why its version has an upper bound.
docs/benchmarks.md gives what they save, and tests/numerics/test_jit.py checks each.

- `_nrt=False` turns reference counting off, so kernels cannot allocate.
- `reference_to` passes the arrays by address. numba passes a tuple by value: sixty arrays would be
  converted on each call from Python, and copied on each call between kernels.
- `entry` changes the name under which numba caches a function.
- `_Cache` loads compiled code without first importing the compiler's library of functions, and
  takes a damaged file for a missing one.
"""

import hashlib
import os
import pickle
import stat
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from streamcl.numerics.arrays import Bytes

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=tuple[Any, ...])

_LAYOUT_BYTES = 8192
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def _source_digest(module: str) -> str:
    """The digest of this package's source, and of the `kernel` package at or beside the module."""
    own = module.rpartition(".")[0]
    kernel = own if own.endswith("kernel") else f"{own}.kernel"
    packages = [__package__, kernel] if own and find_spec(kernel) else [__package__]
    sources = [each for name in packages for each in sorted(files(name).iterdir(), key=str)]
    text = b"".join(source.read_bytes() for source in sources if source.name.endswith(".py"))
    return hashlib.sha256(text).hexdigest()[:8]


def inner(function: F) -> F:
    """Compile a function for other kernels to call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """Like `inner`, for a short function in a hot loop."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def entry(function: F) -> F:
    """Compile a function for Python to call, and cache it on disk where there is a place for it.

    It may call those of its own module, of `numerics`, and of the `kernel` package nearest it.
    """
    # numba's cache notices edits to the function's own file only. It files the code under this
    # name, so the digest also retires it when a function that it calls has changed.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    kernel = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(OSError, RuntimeError):
        kernel._cache = _cache_of(function)
    return cast(F, kernel)


class _ChecksummedCode(CompileResultCacheImpl):  # type: ignore[misc]
    """The stored form of compiled code, under zlib's checksum so that damaged code never runs."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(dumps(super().reduce(compiled)), level=0)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


class _Cache(FunctionCache):  # type: ignore[misc]
    """A function's cache on disk. numba does not sync its files, so a power cut can damage them."""

    _impl_class = _ChecksummedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own first imports all that it can compile, and scipy.linalg with it."""
        try:
            return self._load_overload(signature, context)
        except Exception:  # Damaged pickles raise errors of any type.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """A damaged index is begun again. On a full disk, the next start compiles as well."""
        with suppress(OSError):
            try:
                self._cache_file._load_index()
            except Exception:
                self.flush()
            super().save_overload(signature, compiled)


def _cache_of(function: Callable[..., Any]) -> _Cache:
    with suppress(RuntimeError):  # Neither the install folder nor a home is writable.
        return _Cache(function)
    usual = numba.config.CACHE_DIR
    try:
        numba.config.CACHE_DIR = _private_folder()
        return _Cache(function)
    finally:
        numba.config.CACHE_DIR = usual


def _private_folder() -> str:
    """A temporary folder that is this user's alone, for numba runs whatever it finds there."""
    path = Path(tempfile.gettempdir(), f"streamcl-kernels-{os.geteuid()}")
    path.mkdir(mode=0o700, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{path} is not private")
    return str(path)


def direct(function: F, *arguments: object) -> F:
    """The compiled code for arguments of these types, without numba's type check on each call."""
    signature = tuple(numba.typeof(argument) for argument in arguments)
    compiled = cast(Any, function).compile(signature)
    # river measures an estimator by following its references, and stops at a Python function.
    # Through the compiled one it would count all of numba, and fail on a dead weak reference.
    return cast(F, lambda *given: compiled(*given))


def uncompiled(function: F) -> F:
    """The Python form of an inner function, which Python could not call otherwise."""
    return cast(F, cast(Any, function).py_func)


class _ReferenceType(types.Type):  # type: ignore[misc]
    """The address of a named tuple. Kernels read its fields as they would the tuple's."""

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
    address = c.pyapi.long_as_voidptr(c.pyapi.tuple_getitem(reference, 0))
    return NativeValue(c.builder.bitcast(address, c.context.get_value_type(kind)))


@intrinsic  # type: ignore[untyped-decorator]
def store_tuple(typing: Any, arrays: Any, space: Any) -> Any:
    """Write a named tuple into `space`, as kernels lay it out."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        assert context.get_abi_sizeof(values[0].type) <= _LAYOUT_BYTES
        first = context.make_array(space)(context, builder, values[1]).data
        builder.store(values[0], builder.bitcast(first, values[0].type.as_pointer()))

    return types.void(arrays, space), emit


class _Address(NamedTuple):
    address: int


class _Reference(_Address):
    """A named tuple, since numba remembers the type of one, and asks Python for that of others."""

    kind: _ReferenceType
    kept_alive: tuple[object, Bytes]


typeof_impl.register(_Reference)(lambda reference, _: reference.kind)
# All tuples of one class have the same types, and working them out takes longer than all the rest.
_layouts: dict[type, tuple[Any, _ReferenceType]] = {}


def reference_to(arrays: T, lay_out: Callable[[T, Bytes], None]) -> T:
    """What to give a kernel in place of a named tuple. Python cannot read its fields.

    `lay_out` is an entry that calls `store_tuple`. It stands beside the tuple's class, so that its
    cached code is retired when that changes.
    """
    space = np.empty(_LAYOUT_BYTES, np.uint8)
    if type(arrays) not in _layouts:
        kind = _ReferenceType(numba.typeof(arrays))
        _layouts[type(arrays)] = direct(lay_out, arrays, space), kind
    reference = _Reference(space.ctypes.data)
    compiled, reference.kind = _layouts[type(arrays)]
    compiled(arrays, space)
    reference.kept_alive = arrays, space
    return cast(T, reference)
