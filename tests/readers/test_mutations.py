"""Whatever is done to a file, the outcome is frames that fit their sensors, or our own error."""

import io
import json
import os
import struct
from dataclasses import asdict

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.readers import ros, writers
from tests.readers.writers import aris, didson, noise, old_log, ping, saved, sqlite_log, video
from tilemosaic.errors import InputError
from tilemosaic.readers.opening import describe, open_frames

EXAMPLES = int(os.environ.get("MUTATIONS", 50))  # for each format
WORDS = [
    bytes(8),
    b"\xff" * 8,
    b"\xff\xff\xff\x7f",
    b"\1\0\0\0",
    b"\1\0\x80\x7f",  # a signalling NaN
    *(struct.pack(kind, value) for kind in "fd" for value in (np.inf, 3e38, 1e-44, -1)),
    struct.pack("d", 1e308),
]
# Most bytes are samples, so most changes are aimed at the headers.
ARIS_FIELDS = 4, 12, 132, 152, 160, 172, 180, 244, 436, 452, 464, 468, 476, 516, 632, 708
PINGS = [ping(noise(6, 8), version=1), ping(noise(6, 8), version=2, gains=range(6))] * 2
GEMINI = [writers.glf_image(noise(6, 8), writers.START, compress=each) for each in (0, 1, 0)]


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


ORIGINALS = {
    "aris": (aris(noise(3, 8, 48)), [base + at for base in (1024, 2432) for at in ARIS_FIELDS]),
    "ddf": (didson(noise(2, 512, 48), version=3), [*range(0, 48, 4), 384, *range(512, 768, 4)]),
    "raw": (b"".join(PINGS), [*range(140), *range(512, 730)]),
    "oculus": (old_log(PINGS[::-1]), range(350)),
    "z.oculus": (old_log(PINGS, compress=True), range(300)),
    "db.oculus": (sqlite_log(PINGS), [*range(110), *range(3800, 4130), *range(5800, 8192)]),
    "glf": (writers.glf(GEMINI), [*range(230), *range(290, 370)]),
    "z.glf": (writers.glf(GEMINI, level=6), range(300)),
    "ecd": (writers.ecd([writers.ecd_image(noise(6, 8) & 6, writers.START)] * 3), range(330)),
    "npy": (written(lambda stream: np.save(stream, noise(3, 8, 8))), range(128)),
    "tif": (written(lambda stream: tifffile.imwrite(stream, noise(5, 8, 8))), range(260)),
    "png": (written(lambda stream: Image.fromarray(noise(8, 8)).save(stream, "PNG")), range(60)),
    "bmp": (written(lambda stream: Image.fromarray(noise(8, 8)).save(stream, "BMP")), range(54)),
}


def check(path, original, targets, data, opened=None):
    mutated = bytearray(original)
    places = st.sampled_from(targets) | st.integers(0, len(original) - 1)
    changes = st.tuples(places, st.sampled_from(WORDS) | st.binary(min_size=1, max_size=4))
    for place, word in data.draw(st.lists(changes, min_size=1, max_size=4)):
        mutated[place : place + len(word)] = word
    saved(path, mutated[: data.draw(st.none() | st.none() | places)])
    path = opened or path
    try:
        json.dumps(asdict(describe(path)), allow_nan=False)
        frames = open_frames(path)
    except InputError as error:
        assert str(path) in str(error)
        return
    assert len(frames) > 0
    for frame in frames:
        assert frame.samples.shape[:2] == frame.sensor.shape
        assert np.isfinite(frame.sensor.outline).all()


@pytest.mark.parametrize("kind", ORIGINALS)
@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_mutated_files(tmp_path_factory, kind, data):
    check(tmp_path_factory.mktemp("mutated") / f"a.{kind}", *ORIGINALS[kind], data)


@pytest.fixture(scope="module", params=["mp4", "avi", "mkv"])
def clip(request, tmp_path_factory):
    return video(tmp_path_factory.mktemp("clip") / f"a.{request.param}", noise(6, 16, 16), g="3")


@settings(max_examples=EXAMPLES // 2)
@given(data=st.data())
def test_mutated_videos(tmp_path_factory, clip, data):
    path = tmp_path_factory.mktemp("mutated") / clip.name
    check(path, clip.read_bytes(), range(clip.stat().st_size - 1200, clip.stat().st_size), data)


@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_mutated_subtitles(tmp_path_factory, data):
    path = video(tmp_path_factory.mktemp("mutated") / "a.mkv", noise(3, 8, 8), "ffv1", "gray")
    original = "".join(writers.subtitles([text] * 2) for text in writers.CUES.values()).encode()
    check(path.with_suffix(".SRT"), original, range(len(original)), data, opened=path)


@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_mutated_drone_photographs(tmp_path_factory, data):
    exif = Image.Exif()
    exif[0x8769] = {36867: "2023:11:15 00:13:20"}
    exif[0x8825] = {1: "S", 2: (3.0, 3.0, 0.0), 3: "W", 4: (7.0, 1.0, 3.0), 7: (2.0, 3.0, 9.0)}
    tags = {"exif": exif, "xmp": b'drone-dji:RelativeAltitude="4.2" drone-dji:GimbalYawDegree="3"'}
    original = written(lambda stream: Image.fromarray(noise(8, 8)).save(stream, "JPEG", **tags))
    check(tmp_path_factory.mktemp("mutated") / "a.jpg", original, range(380), data)


@pytest.fixture(scope="module", params=ros.SONARS)
def bag(request, tmp_path_factory):
    topics = {
        "/sonar": [ros.SONARS[request.param](samples) for samples in noise(2, 4, 3)],
        "/fix": [ros.fix(54, 10)] * 2,
        "/odom": [ros.odometry((1, 2, 3), (4, 5, 6))] * 2,
    }
    return ros.write(tmp_path_factory.mktemp("bag") / "a.bag", topics)


@settings(max_examples=EXAMPLES // 5)
@given(data=st.data())
def test_mutated_bags(tmp_path_factory, bag, data):
    original = bag.read_bytes()
    first = original.index(b"op=\x02")  # the first message
    check(tmp_path_factory.mktemp("mutated") / "a.bag", original, range(first, first + 900), data)
