"""Image files as rows: one file, a folder of them, or a folder of them for each class."""

from itertools import chain, zip_longest
from pathlib import Path

from streamcl.errors import BadSample
from streamcl_adapters.tables.formats.rows import Row, Rows, in_blocks

SUFFIXES = (".png", ".jpg", ".jpeg")
_OTHER_SUFFIXES = (".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp")  # Each is a bad row.


def read(path: Path) -> Rows | None:
    """None if there is no image there. The classes take turns, each in the order of its names."""
    by_class: dict[str | None, list[Path]] = {}
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        parts = file.relative_to(path).parts
        is_hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
        if (
            file.suffix.lower() in (*SUFFIXES, *_OTHER_SUFFIXES)
            and not is_hidden
            and file.is_file()
        ):
            by_class.setdefault(parts[0] if len(parts) > 1 else None, []).append(file)
    turns = zip_longest(*([(file, label) for file in own] for label, own in by_class.items()))
    if not (files := [*filter(None, chain.from_iterable(turns))]):
        return None
    taken = 0

    def image(number: int) -> bytes:
        nonlocal taken
        file, taken = files[number - 1][0], number
        if file.suffix.lower() not in SUFFIXES:
            raise BadSample(f"{file} is not a PNG or JPEG; convert it")
        try:
            return file.read_bytes()
        except OSError as error:
            raise BadSample(f"cannot read {file}: {error.strerror}") from None

    rows = (
        Row(number, [_shown(file, path), label, file.stat().st_size])
        for number, (file, label) in enumerate(files, start=1)
    )
    return Rows(
        name=str(path),
        names=["file", "label", "bytes"],
        blocks=in_blocks(rows),
        share_read=lambda: taken / len(files),
        unit="image",
        target="label",
        categories={"label"},
        is_typed=True,
        image=image,
    )


def _shown(file: Path, folder: Path) -> str:
    name = file.relative_to(folder).as_posix() if file != folder else file.name
    return name.encode(errors="replace").decode()
