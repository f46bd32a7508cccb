"""Reading the public image sets, in the forms in which they are published."""

import csv
import gzip
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.io import loadmat

Pixels = NDArray[np.uint8]
Labels = NDArray[np.int64]

# Training and test images together, as the papers count them.
WHOLE = {
    "cifar10": 60_000,
    "cifar100": 60_000,
    "facescrub": 22_889,
    "fashion": 70_000,
    "gtsrb": 51_839,
    "hasy": 150_000,
    "kmnist": 70_000,
    "mnist": 70_000,
    "notmnist": 18_000,
    "svhn": 99_289,
}
SIDE = 32
CALL_VALUES_MAX = 2**27
TEST_EVERY = 10  # For sets that are published without a split.


class Images(NamedTuple):
    x: Pixels
    y: Labels

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Images":
        return Images(self.x[rows], self.y[rows])

    def of_classes(self, classes: Sequence[int]) -> "Images":
        """Those classes alone, numbered from 0."""
        chosen = self.take(np.isin(self.y, classes))
        return Images(chosen.x, np.searchsorted(sorted(classes), chosen.y))

    def parts(self, size: int | None = None) -> list["Images"]:
        """In parts of this size, or else of the most that a model takes in one call."""
        size = size or CALL_VALUES_MAX // self.x[0].size
        return [self.take(slice(at, at + size)) for at in range(0, len(self.y), size)]

    @property
    def rows(self) -> NDArray[np.float64]:
        """What a model is given: a row of values from 0 to 1 for each image."""
        return self.x.reshape(len(self.x), -1) / 255


class Task(NamedTuple):
    name: str
    train: Images
    test: Images
    validation: Images | None = None
    """If there are such rows, a plateau of their loss cuts the rate."""

    def of_classes(self, classes: Sequence[int]) -> "Task":
        name = f"{self.name} {','.join(map(str, sorted(classes)))}"
        return Task(name, self.train.of_classes(classes), self.test.of_classes(classes))


class Folder:
    """Has `NAME.npz` or a folder `NAME` for each set. It notes which were partial or missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.shortfalls: set[str] = set()

    def find(self, name: str) -> Task | None:
        # A part of a set may have a suffix, as in hasy20.npz; but cifar100 is no part of cifar10.
        archives = sorted(self.path.glob(f"{name}[!0]*npz"))
        if (self.path / name).is_dir():
            train, test = _published(self.path / name)
        elif archives:
            with np.load(archives[0]) as arrays:
                train, test = (
                    Images(arrays[f"x_{part}"], arrays[f"y_{part}"].ravel().astype(np.int64))
                    for part in ("train", "test")
                )
        else:
            self.shortfalls.add(f"no {name}")
            return None
        if len(train.y) + len(test.y) < WHOLE[name]:
            self.shortfalls.add(f"part of {name}")
        return Task(name, train, test)

    def read(self, name: str) -> Task:
        if task := self.find(name):
            return task
        raise SystemExit(f"{self.path} has neither {name}.npz nor a folder {name}")


def in_colour(images: Images) -> Images:
    """32 x 32 x 3, with grey repeated in each channel."""
    return Images(np.stack([_resized(Image.fromarray(x), "RGB") for x in images.x]), images.y)


def _resized(image: Image.Image, mode: str) -> Pixels:
    return np.asarray(image.convert(mode).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def _published(home: Path) -> tuple[Images, Images]:
    if (home / "train-images-idx3-ubyte.gz").exists():
        return _idx(home, "train"), _idx(home, "t10k")
    if (home / "train_32x32.mat").exists():
        return _svhn(home, "train"), _svhn(home, "test")
    if records := sorted(home.glob("*.bin")):
        tests = [path for path in records if path.name.startswith("test")]
        label_bytes = 2 if home.name == "cifar100" else 1
        trains = [path for path in records if path not in tests]
        return _cifar(trains, label_bytes), _cifar(tests, label_bytes)
    return _image_files(home)


def _image_files(home: Path) -> tuple[Images, Images]:
    """HASYv2's table of files, or else a folder for each class."""
    if (table := home / "hasy-data-labels.csv").exists():
        with table.open() as lines:
            files = {home / row["path"]: row["symbol_id"] for row in csv.DictReader(lines)}
    else:
        files = {path: path.parent.name for path in sorted(home.glob("*/*"))}
    mode = "L" if table.exists() else "RGB"
    pixels = {}
    for path in files:
        with suppress(OSError), Image.open(path) as image:  # Some sets have notes and broken files.
            pixels[path] = _resized(image, mode)
    if not pixels:
        raise SystemExit(f"{home} has no images in a known form; docs/papers.md lists them")
    labels = np.unique([files[path] for path in pixels], return_inverse=True)[1]
    whole = Images(np.stack(list(pixels.values())), labels)
    tested = np.arange(len(labels)) % TEST_EVERY == 0
    return whole.take(~tested), whole.take(tested)


def _idx(home: Path, part: str) -> Images:
    def values(kind: str, header_bytes: int) -> Pixels:
        content = gzip.decompress((home / f"{part}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    labels = values("labels-idx1", 8).astype(np.int64)
    return Images(values("images-idx3", 16).reshape(-1, 28, 28), labels)


def _svhn(home: Path, part: str) -> Images:
    arrays = loadmat(home / f"{part}_32x32.mat")
    return Images(arrays["X"].transpose(3, 0, 1, 2), arrays["y"].ravel().astype(np.int64) % 10)


def _cifar(paths: list[Path], label_bytes: int) -> Images:
    records = np.concatenate([np.fromfile(path, np.uint8) for path in paths])
    table = records.reshape(-1, label_bytes + 3 * SIDE * SIDE)
    pixels = table[:, label_bytes:].reshape(-1, 3, SIDE, SIDE).transpose(0, 2, 3, 1)
    return Images(pixels, table[:, label_bytes - 1].astype(np.int64))
