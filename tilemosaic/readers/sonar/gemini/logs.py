"""The frames of a Gemini log."""

import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.cache import pack, unpack
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, Frames, decoding
from tilemosaic.readers.reader import ReadRequest, counted
from tilemosaic.readers.sonar.gemini import archive, ecd, glf
from tilemosaic.readers.sonar.gemini.images import EPOCH, MAX_BYTES, ZERO_RUNS, ZLIB, Image
from tilemosaic.readers.sonar.headers import bridged
from tilemosaic.readers.sonar.walking import Bytes
from tilemosaic.readers.sonar.windows import polar_sensors


@dataclass(frozen=True)
class Images:
    file: File
    log: Bytes
    index: bytes  # packed: a column of `_indexed` for each image
    fingerprint: str

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        place, size, coding, rows, beams, right_to_left = unpack(self.index)[:, index].tolist()
        if not 0 < size <= MAX_BYTES:
            raise DamagedFrameError
        stored = self.log.read(place, size)
        if coding == ZERO_RUNS:
            from tilemosaic.readers.sonar.gemini.zero_runs import expand

            samples = expand(np.frombuffer(stored, np.uint8), rows * beams).reshape(rows, beams)
        else:
            plain = _inflated(stored, rows * beams) if coding == ZLIB else stored
            samples = np.ndarray((rows, beams), np.uint8, plain)
        return samples[:, ::-1] if right_to_left else samples


def recognises(file: File) -> bool:
    """A `.dat` is what Genesis leaves of a `.glf` when it is stopped before it can zip it."""
    if file.is_folder:
        return False
    head = file.read(0, 32)
    zipped = file.suffix == ".glf" and head.startswith(archive.SIGNATURE)
    return zipped or head.startswith(ecd.TITLE, 8) or (file.suffix == ".dat" and head[:1] == b"*")


def read(file: File, request: ReadRequest) -> Frames:
    log: Bytes = archive.data_of(file) if file.starts_with(archive.SIGNATURE) else file
    is_ecd = file.read(8, len(ecd.TITLE)) == ecd.TITLE
    listed = list(ecd.images(file) if is_ecd else glf.images(file.name, log))
    counts = Counter(str(image.device) for image in listed if image.window)
    if not counts:
        raise InputError(
            f"{file.name}: it holds no whole Gemini image with a possible size and bearings. "
            "Copy it again."
        )
    device, notes = request.prefer(file, "sonar", [name for name, _ in counts.most_common()])
    images = [image for image in listed if not image.window or image.device == int(device)]
    if damaged := sum(not image.window for image in images):
        notes.append(f"{file.basename}: {counted(damaged, 'image')} damaged or cut off.")
    sensors, kinds = polar_sensors([image.window for image in images], request)
    index = np.array(list(map(_indexed, images)), "<i8")
    times = np.array([image.time for image in images])
    checksum = zlib.crc32(times.astype("<f8").data, zlib.crc32(index.data))
    fingerprint = "" if request.glance else f"{file.fingerprint()}{checksum:08x}"
    return Frames.of(
        [Images(file, log, pack(*index.T), fingerprint)],
        sensors,
        len(images),
        format="Gemini",
        notes=notes,
        sensor=kinds,
        time=bridged(np.where((times > EPOCH) & (times < 1e10), times, np.nan)),
    )


def _indexed(image: Image) -> tuple[int, ...]:
    shape = (image.window.rows, len(image.window.bearings)) if image.window else (0, 0)
    return image.place, image.size, image.coding, *shape, image.right_to_left


def _inflated(stored: bytes, count: int) -> bytes:
    with decoding():
        inflater = zlib.decompressobj()
        plain = inflater.decompress(stored, count + 1)
    if len(plain) != count or not inflater.eof:
        raise DamagedFrameError
    return plain
