"""Images as rows: one file, a folder of them, a folder of them for each class, or a bag's."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from streamcl.errors import BadInput, BadSample, OverLimit
from streamcl_adapters.extras import require
from streamcl_adapters.tables.formats.rows import BadRow, Rows
from streamcl_adapters.tables.header import listed
from streamcl_adapters.tables.sample import Sample

SUFFIXES = (".png", ".jpg", ".jpeg")
_OTHER_SUFFIXES = (".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp")  # Each is a bad row.
_SPLITS = ("train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing")
"""The names of folders that hold a part of a data set, and are no classes."""


def read(rows: Rows) -> None:
    path = Path(rows.options.file)
    if rows.options.follow or not path.exists():
        raise BadInput(f"an encoder needs a bag or a folder of images that is whole, unlike {path}")
    if not (files := _files(path)):
        require("bags")
        from streamcl_adapters.bags import frames

        frames.read(rows)
        return

    def image(number: int) -> bytes:
        file = files[number - 1][0]
        if file.suffix.lower() not in SUFFIXES:
            raise BadSample(f"{file} is not a PNG or JPEG; convert it")
        try:
            return file.read_bytes()
        except OSError as error:
            raise BadSample(f"cannot read {file}: {error.strerror}") from None

    rows.blocks = rows.in_blocks(
        (number, {"file": _shown(file, path), "label": label, "bytes": file.stat().st_size})
        for number, (file, label) in enumerate(files, start=1)
    )
    rows.unit, rows.target, rows.categories, rows.is_typed = "image", "label", {"label"}, True
    rows.image, rows.share_read = image, lambda number: number / len(files)


def with_images(
    samples: Iterable[Sample], image: Callable[[int], Any], skip: Callable[[BadRow], None]
) -> Iterator[list[Sample]]:
    """Give each sample its image, in a batch of its own since images are large."""
    for sample in samples:
        try:
            x = image(sample.line)
        except (BadSample, OverLimit) as error:
            skip(BadRow(sample.line, str(error)))
        else:
            yield [replace(sample, own_x=x)]


def _files(path: Path) -> list[tuple[Path, str | None]]:
    """The images, each with its class. The classes take turns, each in the order of its names."""
    folders = {file: file.relative_to(path).parts[:-1] for file in _images_under(path, ())}
    tops = {each[0] for each in folders.values() if each}
    splits = {top for top in tops if top.lower() in _SPLITS}
    if len(splits) > 1 and splits != tops and any(len(each) > 1 for each in folders.values()):
        raise BadInput(
            f"{path} has {listed(sorted(splits))} beside {listed(sorted(tops - splits))}, so its "
            "classes are unclear; name the folder that holds a folder for each class"
        )
    depth = int(splits == tops)
    by_class: dict[str | None, list[Path]] = {}
    for file, each in folders.items():
        by_class.setdefault(each[depth] if len(each) > depth else None, []).append(file)
    turns = zip_longest(*([(file, label) for file in own] for label, own in by_class.items()))
    return [*filter(None, chain.from_iterable(turns))]


def _images_under(path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Find image files. Links are followed, unless they lead back to a folder `above`."""
    if path.is_file() and path.suffix.lower() in (*SUFFIXES, *_OTHER_SUFFIXES):
        yield path
    elif path.is_dir() and not any(each.is_relative_to(path.resolve()) for each in above):
        for child in sorted(path.glob("*")):
            if not child.name.startswith((".", "__MACOSX")):
                yield from _images_under(child, (*above, path.resolve()))


def _shown(file: Path, folder: Path) -> str:
    name = file.relative_to(folder).as_posix() if file != folder else file.name
    return name.encode(errors="replace").decode()
