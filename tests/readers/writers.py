"""Recordings written from the formats' descriptions, apart from the readers' own tables."""

import io
import re
import sqlite3
import struct
import zipfile
import zlib
from contextlib import closing
from fractions import Fraction

import av
import cv2
import numpy as np

START, YEAR_1980 = 1_700_000_000, 315_532_800
ARIS_OFFSETS = {
    "pc_time": (4, "Q"), "signature": (12, "4s"), "altitude": (132, "f"), "heading": (152, "f"),
    "compass": (160, "f"), "latitude": (172, "d"), "longitude": (180, "d"), "mode": (436, "I"),
    "period": (452, "I"), "speed": (464, "f"), "samples": (468, "I"), "delay": (476, "I"),
    "telephoto": (480, "I"), "reordered": (516, "I"), "coarse_pan": (632, "f"),
    "pan": (244, "f"), "tilt": (248, "f"), "depth": (128, "f"), "pitch": (136, "f"),
    "roll": (144, "f"), "compass_pitch": (164, "f"), "compass_roll": (168, "f"),
    "cycle": (448, "I"),
}  # fmt: skip


def noise(*shape, seed=0, dtype=np.uint8):
    return np.random.default_rng(seed).integers(1, np.iinfo(dtype).max, shape, dtype)


def scene(rows, columns, seed=0):
    """Texture at several scales, from 30 to 230."""
    rng = np.random.default_rng(seed)
    layers = (cv2.GaussianBlur(rng.normal(size=(rows, columns)), None, s) * s for s in (1, 3, 9))
    return cv2.normalize(sum(layers), None, 30, 230, cv2.NORM_MINMAX).astype(np.uint8)


def flight(count, rows, columns, step=7):
    """What a camera sees as it moves over a scene."""
    ground = scene(rows + count * step, columns + count * step // 2)
    return np.stack([ground[n * step :, n * step // 2 :][:rows, :columns] for n in range(count)])


def aris(stored, **fields):
    """`stored` is (frame, sample, beam). A field is one value, or a list of one a frame."""
    parts = [b"DDF\x05".ljust(1024, b"\0")]
    for index, samples in enumerate(stored):
        values = {
            "pc_time": (START * 10 + index) * 100_000,
            "signature": b"DDF\x05",
            "mode": {48: 1, 96: 3, 64: 6, 128: 9}[samples.shape[1]],
            "period": 20,
            "speed": 1500,
            "samples": len(samples),
            "delay": 2000,
            "reordered": 1,
        } | fields
        header = bytearray(1024)
        for name, value in values.items():
            offset, kind = ARIS_OFFSETS[name]
            struct.pack_into(
                f"<{kind}", header, offset, value[index] if type(value) is list else value
            )
        parts += header, samples.tobytes()
    return b"".join(parts)


def didson(stored, *, version=4, reverse=0, serial=300, flags=1, high=1, codes=(6, 3), rate=0):
    signature = b"DDF" + bytes([version])
    codes = np.broadcast_to(codes, (len(stored), 2)).tolist()
    head = bytearray(512 if version == 3 else 1024)
    struct.pack_into(
        "<4sI4xIIfI4x", head, 0, signature, len(stored), high, stored.shape[2], rate, 512
    )
    struct.pack_into("<4I", head, 32, *codes[0], reverse, serial)
    parts = [head]
    for index, samples in enumerate(stored):
        header = bytearray(256 if version == 3 else 1024)
        struct.pack_into("<II4x4s", header, 0, index, START, signature)
        struct.pack_into("<7I", header, 20, 2023, 11, 14, 22, 13, 20, 10 * index)
        struct.pack_into("<3I", header, 48, 2 + high, *codes[index])
        struct.pack_into("<I", header, 192, 0xF0 | flags)
        parts += header, samples.tobytes()
    return b"".join(parts)


def ping(samples, *, version=1, gains=None, step=0.01, time=0.0, heading=0.0, **settings):
    """`settings` may give the gamma byte, the gain flag, and (pressure, pitch, roll)."""
    rows, beams = samples.shape
    image = samples.view(np.uint8)
    if gains is not None:
        image = np.hstack([np.asarray(gains, "<u4")[:, None].view(np.uint8), image])
    head = bytearray(448 + 2 * beams)
    size = len(head) + image.size
    struct.pack_into("<HHHHHI", head, 0, 0x4F53, 1, 0, 0x23, 2 * (version == 2), size - 16)
    head[19] = settings.get("gamma", 127)
    head[20] = 9 | 2 * (samples.itemsize == 2) | 4 * settings.get("flag", gains is not None)
    speed, depth, place, bearings = (145, 161, 190, 202) if version == 2 else (85, 97, 110, 122)
    struct.pack_into("<d", head, speed, 1500)
    struct.pack_into("<BdHH", head, depth, samples.itemsize - 1, step, rows, beams)
    struct.pack_into("<III", head, place, len(head), image.size, size)
    struct.pack_into(f"<{beams}h", head, bearings, *np.linspace(-3000, 3000, beams).astype(int))
    if version == 2:
        pressure, pitch, roll = settings.get("motion", (0, 0, 0))
        struct.pack_into("<4d", head, 113, pressure, heading, pitch, roll)
        struct.pack_into("<d", head, 153, time)
    return bytes(head) + image.tobytes()


def old_log(messages, *, compress=False, others=True):
    def item(kind, time, payload, compress):
        stored = struct.pack(">I", len(payload)) + zlib.compress(payload) if compress else payload
        fields = 0xAABBCCDD, 40, kind, 2, time, compress, len(payload), len(stored)
        return struct.pack("<IIHH4xdH2xII4x", *fields) + stored

    parts = [struct.pack("<II16sHH4xqd", 0x11223344, 48, b"Oculus", 1, 0, 0, START)]
    for index, message in enumerate(messages):
        parts += [item(2, START, b"$GPGGA", False)] * others
        parts.append(item(10, START + index / 10, message, compress))
    return b"".join(parts)


def sqlite_log(messages, *, others=True):
    with closing(sqlite3.connect(":memory:")) as log:
        log.executescript(
            "CREATE TABLE data (entryId INTEGER PRIMARY KEY, timestamp, type, dataSourceId, "
            "length, payload BLOB); CREATE TABLE dataSources (dataSourceId, dataSourceType);"
            "INSERT INTO dataSources VALUES (1, 1), (2, 0); CREATE TABLE metadata (key, value);"
        )
        for index, message in enumerate(messages):
            for source, payload in [(1, b"a beacon")] * others + [(2, message)]:
                row = START * 1000 + 100 * index, source, len(payload), payload
                log.execute("INSERT INTO data VALUES (NULL, ?, 0, ?, ?, ?)", row)
        log.commit()
        return log.serialize()


def gemini_bearings(beams):
    """Radians to port, from the left."""
    return np.arcsin(np.linspace(1, -1, beams) * np.sin(np.pi / 3))


def glf_image(samples, time, *, device=7, version=3, compress=False, first_row=0, bearings=None):
    rows, beams = samples.shape
    stored = zlib.compress(samples.tobytes()) if compress else samples.tobytes()
    body = struct.pack("<HHHIIHII", 1, 0xEFEF, version, first_row, first_row + rows, 0, 0, beams)
    body += struct.pack("<H", not compress) * (version == 3) + struct.pack("<I", len(stored))
    body += stored + (gemini_bearings(beams) if bearings is None else bearings).tobytes()
    body += struct.pack(
        "<IIfdHfh4BH", 0, 37500, 120, time - YEAR_1980, 0, 1500, 50, *[0] * 4, 0xDEDE
    )
    return glf_record(0, body, time, device)


def glf_record(kind, body, time, device=7):
    header = b"*", 1, 21 + len(body), time - YEAR_1980, kind, device, 0, 0
    return struct.pack("<cBIdBHHH", *header) + body


def glf_data(images):
    return b"".join(image + glf_record(3, bytes(218), START) for image in images) + b"\xde\xde"


def glf(images, method=zipfile.ZIP_DEFLATED, level=0):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method, compresslevel=level) as archive:
        for kind, data in ("cfg", b"<a/>"), ("dat", glf_data(images)), ("xml", b"<b/>"):
            with archive.open(f"log_2023-11-14-221320.{kind}", "w") as member:
                member.write(data)
    return stream.getvalue()


def ecd_image(samples, time, *, device=7):
    """A sample of 1 cannot be stored."""
    rows, beams = samples.shape
    stored = re.sub(
        rb"\x00{1,255}",
        lambda run: bytes([0, len(run[0])] if len(run[0]) > 1 else [1]),
        samples.tobytes(),
    )
    ping = struct.pack("<hBiBBf6hihfhhffi", 0, 0, 0, 0, 0, 1500, *[0] * 13, 37500)
    ping += struct.pack("<hf4h4B", beams, 1500, device, *[0] * 7)
    target = struct.pack("<HH4d", 0, 0, time - YEAR_1980, time - YEAR_1980, 0, 1500)
    image = struct.pack("<iB7i", 12, 1, rows, 0, beams, 0, rows, 0, beams)
    image += gemini_bearings(beams).tobytes() + struct.pack("<ii", beams, len(stored)) + stored
    return b"\3\0\xcf\xcf" + ping + target + image + struct.pack("<iH", len(stored), 0xDEDE)


def ecd(images):
    others = b"\4\0\xbf\xbf" + bytes(40) + b"\xde\xde\5\0\xaf\xaf" + bytes(9) + b"\xde\xde"
    title = struct.pack("<ii", 0x0F0F, 0) + "Main Data".encode("utf-16-le")
    return title + b"".join(image + others for image in images) + b"\xde\xde"


def video(path, frames, codec="libx264", pixels="yuv420p", stamps=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options=options)
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt, context.thread_count = pixels, 1
        for index, samples in enumerate(frames):
            form = "rgb24" if samples.ndim == 3 else "gray" if samples.itemsize == 1 else "gray16le"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(samples), form)
            frame.pts, frame.time_base = stamps[index] if stamps else index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


CUES = {
    "named": '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2023-11-14 23:13:20.000\n[iso: 100] '
    "[latitude: {0}] [longitude: {1}] [rel_alt: 40.200 abs_alt: 512.000] "
    "[gb_yaw: {2} gb_pitch: -89.9 gb_roll: 0.0] </font>",
    "misspelt": "[iso : 100] [latitude : {0}] [longtitude : {1}] [altitude: 512.000000]",
    "longitude first": "HOME(1.0,2.0) 2017.08.05 14:11:51\nGPS({1},{0},16) BAROMETER:40.2",
    "latitude first": "2022.06.21 16:06:17\nGPS({0},{1},0.0M) BAROMETER:40.2M",
    "survey": "F/5.6, SS 400, ISO 100, EV 0, RTK ({1}, {0}, 15), HOME (1.0, 2.0, -5.98m), D 12.3m, "
    "H 40.20m, H.S 3.20m/s, V.S 0.00m/s, F.PRY (1.2°, 0.3°, 9.1°), G.PRY (-89.9°, 0.0°, {2}°)",
}


def subtitles(cues, milliseconds=40):
    """A drone that flies north from 33.5 S, 70.26 W, and turns through north."""
    blocks = []
    for n, cue in enumerate(cues):
        start, end = (
            f"00:00:{m // 1000:02},{m % 1000:03}"
            for m in (n * milliseconds, (n + 1) * milliseconds)
        )
        text = cue.format(f"{-33.5 + n * 1e-5:.6f}", "-70.260000", f"{4 * n - 2:.1f}")
        blocks.append(f"{n + 1}\n{start} --> {end}\n{text}\n\n")
    return "".join(blocks)


def saved(path, data):
    path.write_bytes(data)
    return path


def folder(path, pictures, suffix=".png"):
    path.mkdir()
    for index, picture in enumerate(pictures):
        encoded = cv2.imencode(suffix, picture[..., ::-1] if picture.ndim == 3 else picture)[1]
        saved(path / f"{index}{suffix}", encoded.tobytes())
    return path


def samples_of(frames):
    return np.stack([frame.samples for frame in frames])
