"""A bag's camera topic: a row for each frame, and the frame as a PNG or JPEG."""

import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from streamcl.errors import BadInput, BadSample, brief
from streamcl_adapters.bags import selection
from streamcl_adapters.bags.recording import Bag
from streamcl_adapters.tables.formats.rows import Rows
from streamcl_adapters.tables.header import folded, listed

_IMAGE_TYPE = re.compile(r"sensor_msgs/(msg/)?(Compressed)?Image")
# For each ROS encoding: the image's mode, and Pillow's name for the order of its bytes.
_ENCODINGS = {
    "rgb8": ("RGB", "RGB"),
    "bgr8": ("RGB", "BGR"),
    "8UC3": ("RGB", "BGR"),
    "rgba8": ("RGB", "RGBX"),
    "bgra8": ("RGB", "BGRX"),
    "mono8": ("L", "L"),
    "8UC1": ("L", "L"),
    "mono16": ("I;16", "I;16"),
    "16UC1": ("I;16", "I;16"),
}


def read(rows: Rows) -> None:
    """Read a camera's rows. They are read far ahead, so the bag is opened again for frames."""
    bag, again = (Bag(rows.name, rows.options.msg_path, rows) for _ in range(2))
    topic = _camera(bag, rows.options.features)
    rows.options = replace(rows.options, features=[topic], every=None)
    selection.read(bag, rows)
    messages, taken = again.messages([topic]), 0

    def image(number: int) -> bytes:
        nonlocal taken
        message, taken = next(islice(messages, number - taken - 1, None)), number
        return image_of(message.decode())

    rows.image = image


def image_of(message: Any) -> bytes:
    """Give a `sensor_msgs` Image or CompressedImage as the bytes of a PNG or JPEG."""
    data = np.asarray(message.data, np.uint8).tobytes()
    if not hasattr(message, "encoding"):
        return data
    if message.encoding not in _ENCODINGS:
        known = ", ".join(_ENCODINGS)
        raise BadSample(f"its encoding is {brief(message.encoding)}; convert it to one of {known}")
    if message.width * message.height > len(data):
        raise BadSample(f"its {len(data):,} bytes cannot hold {message.width} x {message.height}")
    mode, order = _ENCODINGS[message.encoding]
    order += "B" * (mode == "I;16" and bool(message.is_bigendian))
    size, file = (message.width, message.height), BytesIO()
    try:
        frame = Image.frombytes(mode, size, data, "raw", order, message.step)
        frame.save(file, "PNG", compress_level=1)
    except (ValueError, SystemError) as error:
        raise BadSample(f"its frame does not fit its size and step ({error})") from None
    return file.getvalue()


def _camera(bag: Bag, features: Sequence[str]) -> str:
    topics = bag.topics.items()
    cameras = [name for name, of in topics if of.messages and _IMAGE_TYPE.fullmatch(of.type)]
    named = set(map(folded, features))
    chosen = [name for name in cameras if not named or folded(name) in named]
    if not cameras:
        raise BadInput(f"{bag.name} has no Image or CompressedImage topic for the encoder")
    if len(chosen) != 1 or len(named) > 1:
        raise BadInput(f"choose one of the cameras of {bag.name} with --feature: {listed(cameras)}")
    return chosen[0]
