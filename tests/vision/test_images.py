import struct
import zlib
from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from streamcl.client.values import as_x
from streamcl.errors import BadSample, OverLimit
from streamcl.vision.images import read_image
from tests.support.images import as_file, frames

(PIXELS,), _ = frames(1)
GREY = PIXELS[..., 0]
OPAQUE = np.dstack([PIXELS, np.full_like(GREY, 255)])


def test_every_form_of_an_image_gives_the_same_pixels(tmp_path):
    (tmp_path / "frame.png").write_bytes(as_file(PIXELS))
    colour = [PIXELS.tolist(), PIXELS / 255, PIXELS.astype(float), PIXELS.transpose(2, 0, 1)]
    colour += [OPAQUE, as_file(OPAQUE), Image.fromarray(PIXELS), tmp_path / "frame.png"]
    for form in colour:
        assert (np.asarray(read_image(form)) == PIXELS).all()
    deep = GREY.astype(np.uint16) * 257
    for form in (GREY, GREY[..., None], as_file(GREY), deep, as_file(deep)):
        assert (np.asarray(read_image(form)) == GREY[..., None]).all()


def test_a_photo_is_turned_as_its_camera_was():
    exif = Image.Exif()
    exif[0x0112] = 6
    file = as_file(PIXELS, "JPEG", exif=exif)
    photo, turned = Image.open(BytesIO(file)), read_image(file)
    assert turned.size == (24, 32)
    assert read_image(photo).tobytes() == as_x(photo)["data"] == turned.tobytes()
    assert (photo.size, photo.getexif()[0x0112]) == ((32, 24), 6)


@pytest.mark.parametrize(("low", "high"), [(500, 4000), (29_000, 31_000)])
def test_depth_and_heat_keep_their_contrast_and_their_level(low, high):
    ramp = np.linspace(low, high, 24 * 32).reshape(24, 32).astype(np.uint16)
    ramp[0, :2] = 0, 65_535
    shown = np.asarray(read_image(ramp))
    assert len(np.unique(shown[..., 0])) == 256
    for form in (as_file(ramp), Image.fromarray(ramp), ramp.astype(">u2"), ramp[None]):
        assert (np.asarray(read_image(form)) == shown).all()
    near, far = (read_image(np.full((4, 4), each, np.uint16)) for each in (low, high))
    assert near.getpixel((0, 0)) < far.getpixel((0, 0))


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (as_file(PIXELS, "JPEG")[:-200], "damaged JPEG"),
        (as_file(PIXELS)[:200], "damaged PNG"),
        (as_file(PIXELS, "BMP"), "not a PNG or JPEG"),
        (b"", "not a PNG or JPEG"),
        ("frame.png", "pathlib.Path"),
        ({"rpm": 900}, "has an image encoder"),
        ([[1, 2], [3]], "different lengths"),
        (np.zeros(384), r"shape \(384,\)"),
        (np.zeros((2, 8, 8, 3)), "not one image's"),
        (np.zeros((0, 8, 3)), "not one image's"),
        (PIXELS - 128.0, "pixels from -128"),
        (PIXELS * np.nan, "pixels from nan"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_image_is_refused_with_the_cause(x, cause):
    with pytest.raises(BadSample, match=cause):
        read_image(x)


def test_an_oversized_image_is_refused_by_its_header():
    png = as_file(PIXELS)
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + png[24:29]
    with pytest.raises(OverLimit, match="60,000 x 60,000 pixels"):
        read_image(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100)
@given(
    st.sampled_from([as_file(PIXELS), as_file(PIXELS, "JPEG")]), st.integers(0, 700), st.binary()
)
def test_a_damaged_file_is_read_or_refused(file, at, damage):
    with suppress(BadSample, OverLimit):
        assert read_image(file[:at] + damage + file[at + len(damage) :]).mode == "RGB"
