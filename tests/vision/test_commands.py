"""Folders of images, and bags' cameras, in the commands."""

import base64
import csv
import io
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from streamcl_adapters.bags.frames import image_of
from streamcl_adapters.tables.formats.opening import open_rows
from streamcl_adapters.tables.options import ReadOptions
from streamcl_adapters.tables.table import Table

from streamcl.errors import BadInput, BadSample
from streamcl.vision.images import read_image
from tests.support.bags import write_bag
from tests.support.commands import call, evaluated
from tests.support.images import as_file, frames
from tests.support.mqtt import Device, Mosquitto, bridging

XS, YS = frames(30)


@pytest.fixture
def toys(tmp_path):
    for number, (x, y) in enumerate(zip(XS, YS, strict=True)):
        (tmp_path / "toys" / y).mkdir(parents=True, exist_ok=True)
        (tmp_path / "toys" / y / f"{number:02}.JPG").write_bytes(as_file(x, "JPEG"))
    for litter in ("red/._00.JPG", "red/notes.txt", "blue/cut.png"):
        (tmp_path / "toys" / litter).write_bytes(b"\x89PNG")
    return tmp_path / "toys"


def predicted(*arguments):
    rows = csv.DictReader(io.StringIO(call("predict", *arguments).stdout))
    return [row["prediction"] for row in rows]


def test_a_folder_for_each_class_is_evaluated_saved_and_asked(toys, encoder, tmp_path):
    assert "add --encoder" in call("evaluate", toys, status=1).stderr
    done = call("evaluate", toys, "--encoder", encoder, "--save", tmp_path / "toys.npz")
    assert "damaged PNG" in done.stderr
    assert "Read 30 rows. Skipped 1 bad row." in done.stderr
    assert predicted(toys / "red" / "00.JPG", "--load", tmp_path / "toys.npz") == ["red"]
    assert predicted(toys / "green", "--load", tmp_path / "toys.npz") == ["green"] * 10


def classes_in(folder):
    with open_rows(ReadOptions(file=str(folder), encoder="any")) as rows:
        return Counter(sample.y for batch in Table(rows).batches(print) for sample in batch)


def test_splits_are_no_classes_and_linked_folders_are_read(toys, tmp_path):
    whole, linked = classes_in(toys), tmp_path / "linked"
    assert whole == {"red": 10, "green": 10, "blue": 11}
    linked.mkdir()
    (linked / "train").symlink_to(toys)
    (toys / "red" / "up").symlink_to(tmp_path)
    assert classes_in(linked) == whole
    shutil.copytree(toys / "green", linked / "Val" / "green" / "monday")
    assert classes_in(linked) == whole + Counter(green=10)
    (linked / "cars").symlink_to(toys / "green")
    with pytest.raises(BadInput, match="its classes are unclear"):
        classes_in(linked)
    shutil.rmtree(linked / "Val")
    assert classes_in(linked) == {"train": 31, "cars": 10}


def test_a_folder_is_fed_once_and_asked(toys, encoder, camera_service):
    remote = "--connect", camera_service.endpoint, "--model", "toys"
    call("feed", toys, "--encoder", encoder, *remote)
    call("feed", toys, *remote)
    assert camera_service.ask({"op": "status", "model": "toys"})["samples"] == 30
    assert "green/01.JPG" in call("predict", toys, *remote).stdout
    assert predicted(toys / "green", *remote) == ["green"] * 10


@pytest.mark.parametrize("kind", ["ros1", "mcap"])
def test_a_bags_camera_is_learned_with_its_label_topic(kind, encoder, tmp_path):
    def record(messages):
        header = messages.header()
        for at, (x, y) in enumerate(zip(XS, YS, strict=True)):
            raw = (24, 32, "bgr8", 0, 96, x[..., ::-1].ravel())
            packed = "png", np.frombuffer(as_file(x), np.uint8)
            yield "/toy", 10 * at, messages.text(y)
            yield "/raw", 10 * at, messages.make("sensor_msgs/Image", header, *raw)
            yield "/packed", 10 * at, messages.make("sensor_msgs/CompressedImage", header, *packed)

    given = write_bag(tmp_path, kind, record), "--encoder", encoder, "--target", "/toy"
    assert "choose one of the cameras" in call("evaluate", *given, status=1).stderr
    raw, packed = (evaluated(*given, "--feature", topic) for topic in ("/raw", "/packed"))
    assert raw == packed
    assert (raw["samples"], raw["accuracy"] > 0.8) == (30, True)


def test_a_camera_teaches_and_asks_over_mqtt(encoder, camera_service, tmp_path):
    given = "--connect", camera_service.endpoint, "--model", "eye", "--encoder", encoder
    with Mosquitto(tmp_path) as broker, Device(broker) as device:
        device.subscribe("streamcl/eye/prediction")
        with bridging("--broker", broker.url, "--topic", "eye", *given):
            for x, y in zip(XS[:9], YS, strict=False):
                device.publish("eye", {"image": base64.b64encode(as_file(x)).decode(), "y": y})
            device.publish("eye", as_file(XS[10], "JPEG"))
            assert device.hear()[1]["y"] == YS[10]


def test_raw_frames_are_read_by_their_encoding_and_step():
    def read(encoding, rows, is_bigendian=0, height=24):
        data = np.frombuffer(np.pad(rows.reshape(24, -1).view("B"), ((0, 0), (0, 4))), "B")
        fields = {"width": 32, "height": height, "step": len(data) // 24, "data": data}
        message = SimpleNamespace(encoding=encoding, is_bigendian=is_bigendian, **fields)
        return np.asarray(read_image(image_of(message)))

    x, grey = XS[0], XS[0, ..., :1]
    assert (read("rgb8", x) == x).all()
    assert (read("bgra8", np.dstack([x[..., ::-1], grey])) == x).all()
    depth = (grey.astype(int) * 16 + 3).astype(">u2")
    assert (read("mono16", depth, 1) == np.asarray(read_image(depth))).all()
    with pytest.raises(BadSample, match="encoding is 'bayer_rggb8'"):
        read("bayer_rggb8", grey)
    with pytest.raises(BadSample, match="does not fit"):
        read("rgb8", x, height=30)
