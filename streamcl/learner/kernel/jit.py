"""How functions are compiled.

There is no `fastmath`: it would remove the tests for NaN and let the compiler reorder sums.
Where speed matters the loops are vectorised by hand, in `simd`.
"""

import hashlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.experimental import structref

F = TypeVar("F", bound=Callable[..., Any])


def _source_digest() -> str:
    sources = sorted(files(__package__).iterdir(), key=lambda source: source.name)
    text = b"".join(source.read_bytes() for source in sources if source.name.endswith(".py"))
    return hashlib.sha256(text).hexdigest()[:8]


_DIGEST = _source_digest()


def inner(function: F) -> F:
    """Compile a function for other kernels to call. It cannot allocate, so counts no references."""
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def inlined(function: F) -> F:
    """Like `inner`, for a short function in a hot loop."""
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", forceinline=True, **options)(function))


def entry(function: F) -> F:
    """Compile a function for Python to call, and cache it on disk where there is a place for it."""
    # numba's cache notices edits to the function's own file only. It files the code under this
    # name, so the digest also retires it when a function that it calls has changed.
    function.__qualname__ += f"_{_DIGEST}"
    options: dict[str, Any] = {"error_model": "numpy", "nogil": True, "_nrt": True}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable.
        return cast(F, numba.njit(**options)(function))


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """Holds a tuple of arrays in compiled form. Passing the tuple would convert it on each call."""

    content: Any


structref.define_proxy(Box, _BoxType, ["content"])


@entry
def boxed(content: Any) -> Box:
    return Box(content)  # type: ignore[no-untyped-call]


def direct(function: F, *arguments: object) -> F:
    """The compiled code for arguments of these types, without numba's type check on each call."""
    signature = tuple(numba.typeof(argument) for argument in arguments)
    return cast(F, cast(Any, function).compile(signature))
