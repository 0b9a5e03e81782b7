"""The records in the data of a `.glf`."""

import re
import struct
from collections.abc import Iterator
from functools import partial

from tilemosaic.errors import InputError
from tilemosaic.readers.frames import DamagedFrameError
from tilemosaic.readers.sonar.gemini.images import EPOCH, MAX_BEAMS, RAW, ZLIB, Image, geometry
from tilemosaic.readers.sonar.walking import Bytes, walk

RECORD = struct.Struct("<cxI8xBH4x")  # "*", bytes with this header, kind, device
IMAGE, STATUS = 0, 3  # kinds of record
STATUS_BYTES = RECORD.size + 218
IMAGE_START = re.compile(rb"\*.{13}\x00.{6}\x01\x00\xef\xef", re.DOTALL)
HEAD = struct.Struct("<25xHII2xII")  # version, first and end row, first and end beam
TAIL = struct.Struct("<4xI4xd2xf6x2s")  # sample rate, time of the ping, speed of sound, end tag
END = b"\xde\xde"
H264 = b"\2\0"  # as the kind of compression


def images(name: str, log: Bytes) -> Iterator[Image]:
    return walk(log, 0, IMAGE_START, partial(_record, name, log), lambda _: Image())


def _record(name: str, log: Bytes, offset: int) -> tuple[int, Image | None]:
    head = log.read(offset, HEAD.size + 6)
    if head == END:
        return len(END), None
    head = head.ljust(HEAD.size + 6, b"\0")
    star, size, kind, device = RECORD.unpack_from(head)
    if IMAGE_START.match(head):
        try:
            return _image(name, log, offset, head, device)
        except DamagedFrameError:
            return 0, None
    if star != b"*" or kind == IMAGE:
        return 0, None
    return size if size >= RECORD.size else STATUS_BYTES * (kind == STATUS), None


def _image(name: str, log: Bytes, offset: int, head: bytes, device: int) -> tuple[int, Image]:
    version, first_row, end_row, first_beam, end_beam = HEAD.unpack_from(head)
    start = HEAD.size + (6 if version == 3 else 4)  # version 3 also says how it is compressed
    size, beams = int.from_bytes(head[start - 4 : start], "little"), end_beam - first_beam
    tail = log.read(offset + start + size, 8 * beams + TAIL.size) if 0 < beams <= MAX_BEAMS else b""
    if len(tail) != 8 * beams + TAIL.size or not tail.endswith(END):
        raise DamagedFrameError
    if version == 3 and head.startswith(H264, HEAD.size):
        raise InputError(
            f"{name}: its images are compressed as H.264, which cannot be read. Log without "
            "that compression, or export the fan as a video with Genesis."
        )
    rate, time, speed, _ = TAIL.unpack_from(tail, 8 * beams)
    window, right_to_left = geometry(range(first_row, end_row), tail[: 8 * beams], speed, rate)
    coding = RAW if size == window.rows * beams else ZLIB
    image = Image(offset + start, size, coding, device, EPOCH + time, window, right_to_left)
    return start + size + len(tail), image
