"""Nested state as an npz file, with no pickle in it.

The member `manifest` is JSON: the form, its version, the state with null in place of each array,
and the path to each of those places. The arrays follow as the members `0`, `1` and so on.
"""

import io
import json
import os
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcl.errors import BadFile, brief
from streamcl.storage.disk import write_atomically

MODEL_FORM, MODEL_VERSION = "streamcl-model", 2
"""A saved model. The service's snapshots have this form too."""

Tree = dict[str, Any]
_Place = list[str | int]
# numpy reads this with Python's own parser, which is slow and, in 3.11, fails among threads.
_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(?P<type>[<>|][biuf][1248])', 'fortran_order': False, "
    rb"'shape': \((?P<shape>[\d, ]*)\), \} *\n",
    re.DOTALL,
)


def save_state(path: str | os.PathLike[str], form: str, version: int, state: Tree) -> None:
    """Write `state` atomically. Equal states give equal bytes."""
    try:
        write_atomically(Path(path), pack_state(form, version, state))
    except OSError as error:  # Name the user's file, not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def load_state(path: str | os.PathLike[str], form: str, newest: int) -> tuple[int, Tree]:
    """Read the version and the state that `save_state` wrote, or raise BadFile."""
    return unpack_state(Path(path).read_bytes(), form, newest, origin=os.fspath(path))


def pack_state(form: str, version: int, state: Tree) -> bytes:
    """Encode dicts and lists whose leaves are JSON values or arrays.

    >>> packed = pack_state("example", 1, {"layers": [{"mu": np.ones(2)}], "seed": 7})
    >>> unpack_state(packed, "example", newest=1, origin="memory")
    (1, {'layers': [{'mu': array([1., 1.])}], 'seed': 7})
    """
    arrays: list[tuple[_Place, NDArray[Any]]] = []
    manifest = {
        "form": form,
        "version": version,
        "state": _without_arrays(state, [], arrays),
        "arrays": [place for place, _ in arrays],
    }
    members = {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    members |= {str(number): array for number, (_, array) in enumerate(arrays)}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in members.items():
            # A bare ZipInfo has a fixed date, where numpy's own writer would stamp the time.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), allow_pickle=False)
    return content.getvalue()


def unpack_state(content: bytes, form: str, newest: int, origin: str) -> tuple[int, Tree]:
    """Decode what `pack_state` made. `origin` says in messages where the bytes came from."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = json.loads(_read_member(archive, "manifest").tobytes())
            check_form(manifest["form"], manifest["version"], form, newest, origin)
            state = dict(manifest["state"])
            for number, (*parents, key) in enumerate(manifest["arrays"]):
                holder = state
                for parent in parents:
                    holder = holder[parent]
                holder[key] = _read_member(archive, str(number))
            return manifest["version"], state
    except BadFile:
        raise
    except Exception as error:  # zipfile, numpy and json have a dozen ways to report damage.
        raise BadFile(
            f"{origin} is damaged or is not a {form} file ({error}); restore it from a backup"
        ) from error


def check_form(found: object, version: object, form: str, newest: int, origin: str) -> None:
    """Refuse a file of another form, or of a version that this release does not know."""
    if found != form:
        raise BadFile(f"{origin} holds a {brief(found)}, not a {form}")
    if not isinstance(version, int) or not 1 <= version <= newest:
        raise BadFile(
            f"{origin} has format {brief(version)}, and this release reads up to {newest}; "
            "upgrade streamcl"
        )


def _without_arrays(node: Any, place: _Place, found: list[tuple[_Place, NDArray[Any]]]) -> Any:
    if isinstance(node, np.ndarray):
        found.append((place, node))
        return None
    if isinstance(node, dict):
        return {key: _without_arrays(item, [*place, key], found) for key, item in node.items()}
    if isinstance(node, list | tuple):
        return [_without_arrays(item, [*place, index], found) for index, item in enumerate(node)]
    return node


def _read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    member = archive.getinfo(f"{name}.npy")
    if member.compress_type != zipfile.ZIP_STORED:  # A small file must not unpack to a huge one.
        raise ValueError(f"member {name} is compressed")
    content = archive.read(member)  # This verifies the checksum.
    header = _HEADER.match(content)
    if header is None:
        raise ValueError(f"member {name} is not an array of numbers")
    shape = [int(size) for size in re.findall(rb"\d+", header["shape"])]
    return (
        np.frombuffer(content, header["type"].decode(), offset=header.end()).reshape(shape).copy()
    )
