"""How functions are compiled.

There is no `fastmath`: it would remove the tests for NaN and let the compiler reorder sums.
Where speed matters the loops are vectorised by hand, in `simd`. There is no reference counting
either, which would cost more than the arithmetic; so kernels cannot allocate.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _source_digest() -> str:
    sources = sorted(files(__package__).iterdir(), key=lambda source: source.name)
    text = b"".join(source.read_bytes() for source in sources if source.name.endswith(".py"))
    return hashlib.sha256(text).hexdigest()[:8]


_DIGEST = _source_digest()


def inner(function: F) -> F:
    """Compile a function for other kernels to call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """Like `inner`, for a short function in a hot loop."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def entry(function: F) -> F:
    """Compile a function for Python to call, and cache it on disk where there is a place for it."""
    # numba's cache notices edits to the function's own file only. It files the code under this
    # name, so the digest also retires it when a function that it calls has changed.
    function.__qualname__ += f"_{_DIGEST}"
    cached = numba.njit(cache=True, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # Neither the install folder nor a home is writable.
        return cast(F, cached(function))
    usual = numba.config.CACHE_DIR
    try:
        numba.config.CACHE_DIR = _private_folder()
        return cast(F, cached(function))
    except (OSError, RuntimeError):
        return cast(F, numba.njit(nogil=True, **_OPTIONS)(function))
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
    return cast(F, cast(Any, function).compile(signature))


def uncompiled(function: F) -> F:
    """The Python form of an inner function, which Python could not call otherwise."""
    return cast(F, cast(Any, function).py_func)
