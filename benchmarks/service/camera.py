"""What a camera costs the service: python -m benchmarks.service.camera

A 640 x 480 JPEG's round trip, beside decoding and encoding it in this process. Then another
model's round trip at 200 Hz, idle and while a second process sends frames back to back.
"""

import multiprocessing
import time
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.harness.service import Service
from benchmarks.service.peers import XS, YS, paced
from streamcl import Client
from streamcl.vision.encoder import load_encoder

ENCODER = "facebook/dinov2-small"
FRAMES, CALLS = 60, 600


def jpeg():
    blotches, file = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype="B"), BytesIO()
    Image.fromarray(blotches).resize((640, 480)).save(file, "JPEG", quality=85)
    return file.getvalue()


def seconds(call, x):
    began = time.perf_counter()
    call(x)
    return time.perf_counter() - began


def send_frames(endpoint, frame, started, stop):
    with Client(endpoint, "camera") as camera:
        while not stop.is_set():
            camera.predict(frame)
            started.set()


def main():
    frame, embed, spawn = jpeg(), load_encoder(ENCODER).embed, multiprocessing.get_context("spawn")
    with (
        TemporaryDirectory() as home,
        Service(Path(home), "--encoder", ENCODER) as service,
        service.client("camera") as camera,
        service.client("arm") as arm,
    ):
        camera.create(options={"encoder": ENCODER})
        camera.learn(frame, "blotches")
        arm.learn_many(XS, YS)
        arm.flush()
        turns = [[seconds(call, frame) for call in (embed, camera.predict)] for _ in range(FRAMES)]
        bare, served = 1e3 * np.median(turns, axis=0)
        print(f"A frame: {bare:.1f} ms bare, {served:.1f} ms served ({served / bare:.2f} times)")

        def other_us():
            return 1e6 * np.median([seconds(arm.predict, x) for x in paced(XS[:CALLS], 200)])

        idle, started, stop = other_us(), spawn.Event(), spawn.Event()
        sender = spawn.Process(target=send_frames, args=(service.endpoint, frame, started, stop))
        sender.start()
        try:
            assert started.wait(60)
            busy = other_us()
        finally:
            stop.set()
            sender.join()
        print(
            f"Another model: {idle:.0f} us idle, {busy:.0f} us beside it ({busy / idle:.2f} times)"
        )


if __name__ == "__main__":
    main()
