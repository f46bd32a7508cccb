"""Reading an image, given as a PNG or JPEG file or as an array, into 8-bit RGB."""

import os
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin, PngImagePlugin

from streamcl.errors import BadSample, OverLimit, brief
from streamcl.samples import NUMERIC_KINDS, as_array, dimensions, upright

PIXELS_MAX = 2**25  # An 8K frame fits, and takes 100 MB once decoded.
_READERS = {b"\x89PNG": PngImagePlugin.PngImageFile, b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile}
_CHANNELS = (1, 3, 4)
_FORMS = "send the bytes of a PNG or JPEG file, or an array of shape (height, width, 3)"


def read_image(x: Any, colour_depth: bool = True) -> Image.Image:
    """An image as 8-bit RGB. `colour_depth` shows one channel of 16 bits in false colour.

    >>> read_image(np.full((3, 48, 64), 0.5)).getpixel((63, 47))
    (128, 128, 128)
    """
    if isinstance(x, os.PathLike):
        x = Path(x).read_bytes()
    if isinstance(x, bytes | bytearray | memoryview):
        x = _decoded(bytes(x))
    elif isinstance(x, Image.Image):
        _check_size(*x.size)
        x = upright(x)
    if isinstance(x, Image.Image) and x.mode == "RGB":
        return x
    if isinstance(x, str):
        raise BadSample(f"x is the text {brief(x)}; give a file's name as a pathlib.Path")
    try:
        pixels = as_array(x) if dimensions(x) else np.array(x)
    except ValueError:
        raise BadSample(f"x has rows of different lengths; {_FORMS}") from None
    if pixels.dtype.kind not in NUMERIC_KINDS or not pixels.ndim:
        raise BadSample(f"x is {brief(x)}, and the model has an image encoder; {_FORMS}")
    return _from_array(pixels, colour_depth)


def _decoded(content: bytes) -> Image.Image:
    """The size is checked from the header, before any pixel is decompressed."""
    reader = next((each for start, each in _READERS.items() if content.startswith(start)), None)
    if reader is None:
        raise BadSample(f"x begins {brief(content[:12])}, so it is not a PNG or JPEG; {_FORMS}")
    try:
        image: Image.Image = reader(BytesIO(content))
        _check_size(*image.size)
        image.load()
        return upright(image)  # type: ignore[no-any-return]
    except OverLimit:
        raise
    except Exception as error:  # Pillow raises many kinds, SyntaxError among them.
        raise BadSample(f"x is a damaged {reader.format} ({error}); send the whole file") from None


def _from_array(pixels: NDArray[Any], colour_depth: bool) -> Image.Image:
    shape = pixels.shape
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and shape[2] not in _CHANNELS:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNELS or not pixels.size:
        raise BadSample(f"x has the shape {shape}, which is not one image's; {_FORMS}")
    _check_size(pixels.shape[1], pixels.shape[0])
    if colour_depth and pixels.shape[2] == 1 and _needs_16_bits(pixels):
        pixels = _false_colour(pixels)
    levels = _as_bytes(pixels[..., :3])
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels).convert("RGB")


def _needs_16_bits(pixels: NDArray[Any]) -> bool:
    """An 8-bit image that was widened does not, and has only multiples of 257."""
    return pixels.dtype.str[1:] == "u2" and bool((pixels % 257).any())


def _false_colour(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """A depth or thermal frame, which uses little of its 16 bits, as colours with full contrast.

    Red and green span the frame's own range, so shapes show. Blue is the logarithm on a fixed
    scale, so near and far still differ. 0 and 65,535 mean no reading, and set no range.

    >>> _false_colour(np.array([[[500], [4000]]], np.uint16)).tolist()
    [[[0, 0, 50], [255, 255, 129]]]
    """
    values = pixels.astype(np.float32)
    read = values[(values > 0) & (values < 65_535)]
    relative = np.clip((values - read.min()) / max(np.ptp(read), 1), 0, 1)
    absolute = np.log1p(values / 256) / np.log1p(256)
    colours: NDArray[Any] = np.rint(255 * np.dstack([relative, relative, absolute]))
    return colours.astype(np.uint8)


def _as_bytes(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint8:
        return pixels
    low, high, kind = float(pixels.min()), float(pixels.max()), pixels.dtype.kind
    white = 255
    if pixels.dtype.str[1:] == "u2":
        white = 65_535
    elif kind in "fb" and high <= 1:
        white = 1
    if not 0 <= low <= high <= white:
        raise BadSample(
            f"x has pixels from {low:g} to {high:g}; send them from 0 to 255, or from 0.0 to 1.0"
        )
    levels: NDArray[np.uint8] = np.rint(pixels * np.float32(255 / white)).astype(np.uint8)
    return levels


def _check_size(width: int, height: int) -> None:
    if width * height > PIXELS_MAX:
        raise OverLimit(
            f"the image has {width:,} x {height:,} pixels, and the limit is {PIXELS_MAX:,}; "
            "scale it down"
        )
