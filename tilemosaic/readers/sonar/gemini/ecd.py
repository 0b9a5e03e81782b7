"""The records of an `.ecd`. Each begins with its kind and a tag, and ends with `END`."""

import re
import struct
from collections.abc import Iterator
from functools import partial

from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError
from tilemosaic.readers.sonar.gemini.glf import END
from tilemosaic.readers.sonar.gemini.images import EPOCH, MAX_BEAMS, ZERO_RUNS, Image, geometry
from tilemosaic.readers.sonar.walking import search, walk

TITLE = "Main Data".encode("utf-16-le")  # at byte 8; the records follow it
IMAGE_START, TAIL_START = b"\3\0\xcf\xcf", b"\4\0\xbf\xbf"
PING_TAIL = Image()  # stands for the record that follows each image
OTHER_STARTS = b"\1\0\xef\xef", b"\2\0\xdf\xdf", TAIL_START, b"\5\0\xaf\xaf"
BOUNDARY = re.compile(END + b"(" + b"|".join([IMAGE_START, *OTHER_STARTS]) + b")")
# Speed of sound, sample rate, beams, device, time of the ping, bytes in a sample, rows.
HEAD = struct.Struct("<13xf34xih4xH14xd28xBi24x")


def images(file: File) -> Iterator[Image]:
    """An image whose start is damaged seems part of the record before it; its tail betrays it."""
    marker, first, last = re.compile(IMAGE_START), 8 + len(TITLE), None
    for entry in walk(file, first, marker, partial(_record, file), lambda _: Image()):
        if entry is not PING_TAIL or last is PING_TAIL:
            yield entry
        last = entry


def _record(file: File, offset: int) -> tuple[int, Image | None]:
    head = file.read(offset, HEAD.size)
    if head == END:
        return len(END), None
    if head.startswith(OTHER_STARTS):  # they do not state their length
        end = min(search(file, BOUNDARY, offset) + len(END), file.size)
        return end - offset, PING_TAIL if head.startswith(TAIL_START) else None
    if not head.startswith(IMAGE_START) or len(head) < HEAD.size:
        return 0, None
    try:
        return _image(file, offset, head)
    except DamagedFrameError:
        return 0, None


def _image(file: File, offset: int, head: bytes) -> tuple[int, Image]:
    speed, rate, beams, device, time, depth, rows = HEAD.unpack(head)
    if depth != 1 or not 0 < beams <= MAX_BEAMS:
        raise DamagedFrameError
    middle = file.read(offset + HEAD.size, 8 * beams + 8)  # bearings, their count, a size
    place, size = offset + HEAD.size + len(middle), int.from_bytes(middle[-4:], "little")
    if file.read(place + size + 4, len(END)) != END:
        raise DamagedFrameError
    window, right_to_left = geometry(range(rows), middle[:-8], speed, rate)
    image = Image(place, size, ZERO_RUNS, device, EPOCH + time, window, right_to_left)
    return place + size + 4 + len(END) - offset, image
