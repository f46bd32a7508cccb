"""Nested state as an npz file, with no pickle in it.

The member `manifest` is JSON: the form, its version, the state with null in place of each array,
and the path to each of those places. The arrays follow as the members `0`, `1` and so on.
The service keeps some arrays apart, and `parts` then gives each one's path and name.
"""

import errno
import hashlib
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from streamcl.errors import BadFile, brief
from streamcl.migrations import check_version
from streamcl.storage.disk import write_atomically

MODEL_FORM = "streamcl-model"
"""A saved model. The service's snapshots have this form too."""

Tree = dict[str, Any]
Versioned = tuple[int, Tree]
"""A stored state, after the version of its format."""
Place = tuple[str | int, ...]
WritePart = Callable[[str, bytes], str]
"""Takes a part's hash and its content, and gives its name, which has the hash in it."""
ReadPart = Callable[[str], bytes]
_INFLATION_MAX = 64  # A small part must not unpack to a huge one.
# numpy reads this with Python's own parser, which is slow and, in 3.11, fails among threads.
_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(?P<type>[<>|][biuf][1248])', 'fortran_order': False, "
    rb"'shape': \((?P<shape>[\d, ]*)\), \} *\n",
    re.DOTALL,
)


def save_state(path: str | os.PathLike[str], form: str, version: int, state: Tree) -> None:
    """Write `state` atomically. Equal states give equal bytes."""
    write_atomically(Path(path), pack_state(form, version, state))


def load_state(path: str | os.PathLike[str], form: str, newest: int) -> Versioned:
    """Read the version and the state that `save_state` wrote, or raise BadFile."""
    path = Path(path)
    return unpack_state(path.read_bytes(), form, newest, str(path), partial(read_beside, path))


def read_beside(archive: Path, name: str) -> bytes:
    """Read the part of this name from the archive's folder."""
    try:
        return archive.with_name(name).read_bytes()
    except FileNotFoundError:
        raise BadFile(f"{archive} needs {name} beside it, which is missing") from None


def pack_state(
    form: str, version: int, state: Tree, apart: Mapping[Place, WritePart] | None = None
) -> bytes:
    """Encode dicts and lists whose leaves are JSON values or arrays. Those `apart` become parts.

    An array that stands in several places, as in a model and its snapshots, is stored once.

    >>> packed = pack_state("example", 1, {"layers": [{"mu": np.ones(2)}], "seed": 7})
    >>> unpack_state(packed, "example", newest=1, origin="memory")
    (1, {'layers': [{'mu': array([1., 1.])}], 'seed': 7})
    """
    found: list[tuple[Place, NDArray[Any]]] = []
    manifest = {"form": form, "version": version, "state": _without_arrays(state, (), found)}
    arrays: dict[Place, NDArray[Any]] = {}
    parts, repeats = [], []
    numbers: dict[int, int] = {}  # Of the members, by their arrays' identity.
    for place, array in found:
        if apart and place in apart:
            _write_npy(npy := io.BytesIO(), array)
            part = npy.getvalue()
            parts.append((place, apart[place](_hash(part), part)))
        elif id(array) in numbers:
            repeats.append((place, numbers[id(array)]))
        else:
            numbers[id(array)], arrays[place] = len(arrays), array
    manifest |= {"arrays": [*arrays]} | ({"parts": parts} if parts else {})
    manifest |= {"repeats": repeats} if repeats else {}
    members = {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    members |= {str(number): array for number, array in enumerate(arrays.values())}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in members.items():
            # A bare ZipInfo has a fixed date, where numpy's own writer would stamp the time.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                _write_npy(member, array)
    return content.getvalue()


def unpack_state(
    content: bytes, form: str, newest: int, origin: str, read_part: ReadPart | None = None
) -> Versioned:
    """Decode what `pack_state` made. `origin` says in messages where the bytes came from."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = _read_manifest(archive)
            check_form(manifest["form"], manifest["version"], form, newest, origin)
            state = dict(manifest["state"])
            members = [_read_member(archive, str(at)) for at in range(len(manifest["arrays"]))]
            for place, array in zip(manifest["arrays"], members, strict=True):
                _put(state, place, array)
            for place, number in manifest.get("repeats", ()):
                _put(state, place, members[number])
            for place, name in manifest.get("parts", ()):
                if read_part is None:
                    raise BadFile(
                        f"{origin} keeps some arrays in other files of its state folder; open it "
                        "there with streamcl.load, and save that"
                    )
                if _hash(part := _inflated(read_part(name))) not in name:
                    raise ValueError(f"its part {name} has changed")
                _put(state, place, _from_npy(part, name))
            return manifest["version"], state
    except BadFile:
        raise
    except Exception as error:  # zipfile, numpy and json have a dozen ways to report damage.
        if isinstance(error, OSError) and error.filename:  # A part could not be read, for now.
            raise
        raise BadFile(
            f"{origin} is damaged or is not a {form} file ({error}); restore it from a backup"
        ) from error


def deflated(part: bytes) -> bytes:
    """A part as it is stored. Encoded records shrink by half, and floats are not worth the time."""
    header = _HEADER.match(part)
    if header is None or header["type"] != b"|u1":
        return part
    compressed = zlib.compress(part, level=1)
    return compressed if len(part) < _INFLATION_MAX * len(compressed) else part


def part_names(path: Path) -> set[str]:
    """The parts that a file needs. One that is damaged needs none."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name for _, name in _read_manifest(archive).get("parts", ())}
    except Exception as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # That is a seek astray.
            raise
        return set()


def arrays_of(state: Tree) -> list[tuple[Place, NDArray[Any]]]:
    found: list[tuple[Place, NDArray[Any]]] = []
    _without_arrays(state, (), found)
    return found


def check_form(found: object, version: object, form: str, newest: int, origin: str) -> None:
    """Refuse a file of another form, or of a version that this release does not know."""
    if found != form:
        raise BadFile(f"{origin} holds a {brief(found)}, not a {form}")
    check_version(version, newest, origin)


def _without_arrays(node: Any, place: Place, found: list[tuple[Place, NDArray[Any]]]) -> Any:
    if isinstance(node, np.ndarray):
        found.append((place, node))
        return None
    if isinstance(node, dict):
        return {key: _without_arrays(item, (*place, key), found) for key, item in node.items()}
    if isinstance(node, list | tuple):
        return [_without_arrays(item, (*place, index), found) for index, item in enumerate(node)]
    return node


def _put(holder: Any, place: Place, array: NDArray[Any]) -> None:
    for parent in place[:-1]:
        holder = holder[parent]
    holder[place[-1]] = array


def _inflated(stored: bytes) -> bytes:
    if _HEADER.match(stored):
        return stored
    return zlib.decompressobj().decompress(stored, _INFLATION_MAX * len(stored))


def _hash(part: bytes) -> str:
    return hashlib.sha256(part).hexdigest()[:32]


def _read_manifest(archive: zipfile.ZipFile) -> Any:
    return json.loads(_read_member(archive, "manifest").tobytes())


def _read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    member = archive.getinfo(f"{name}.npy")
    if member.compress_type != zipfile.ZIP_STORED:  # A small file must not unpack to a huge one.
        raise ValueError(f"member {name} is compressed")
    return _from_npy(archive.read(member), name)  # Reading verifies the checksum.


def _write_npy(file: IO[bytes], array: NDArray[Any]) -> None:
    np.lib.format.write_array(file, np.asarray(array, order="C"), allow_pickle=False)


def _from_npy(content: bytes, name: str) -> NDArray[Any]:
    header = _HEADER.match(content)
    if header is None:
        raise ValueError(f"member {name} is not an array of numbers")
    shape = [int(size) for size in re.findall(rb"\d+", header["shape"])]
    return (
        np.frombuffer(content, header["type"].decode(), offset=header.end()).reshape(shape).copy()
    )
