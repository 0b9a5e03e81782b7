"""Sound Metrics ARIS recordings (`.aris`, DDF version 5)."""

import re

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.reader import ReadRequest
from tilemosaic.readers.sonar.beams import aris_bearings
from tilemosaic.readers.sonar.headers import sound_speeds
from tilemosaic.readers.sonar.soundmetrics import SHARED_FIELDS, Fields, Records, parse, recording

SIGNATURE = b"DDF\x05"
HEADER = 1024  # bytes, of the file and of each frame
FIELDS: Fields = SHARED_FIELDS | {
    "ping_mode": (436, "<u4"),
    "cycle_period": (448, "<u4"),  # microseconds from ping to ping
    "sample_period": (452, "<u4"),  # microseconds
    "sound_speed": (464, "<f4"),
    "samples": (468, "<u4"),
    "delay": (476, "<u4"),  # microseconds
    "telephoto": (480, "<u4"),
    "reordered": (516, "<u4"),
    "rotator_pan": (632, "<f4"),  # the same angle as "pan", more coarsely
    "sonar_time": (708, "<u8"),
}
BEAMS = np.array([0, 48, 48, 96, 96, 96, 64, 64, 64, 128, 128, 128, 128, 0])  # by ping mode
CHANNEL_ORDER = np.argsort([10, 2, 14, 6, 8, 0, 12, 4, 11, 3, 15, 7, 9, 1, 13, 5])
MAX_SAMPLES = 16384  # the sonar takes about 4,000 at most


class ArisRecords(Records):
    def arrange(self, record: bytes) -> np.ndarray:
        samples = super().arrange(record)
        flag = FIELDS["reordered"][0]
        return samples if any(record[flag : flag + 4]) else reorder(samples)


def reorder(samples: np.ndarray) -> np.ndarray:
    """(samples, beams) from bytes in the order they were taken: ping, sample, channel."""
    by_ping = samples.reshape(-1, len(samples), len(CHANNEL_ORDER))
    return by_ping[..., CHANNEL_ORDER].transpose(1, 2, 0).reshape(samples.shape)


def recognises(file: File) -> bool:
    return file.starts_with(SIGNATURE)


def read(file: File, request: ReadRequest) -> Frames:
    records, telephoto = _layout(file)
    records, headers = records.scan(FIELDS, request)
    samples, beams = records.shape
    period, delay = headers["sample_period"], headers["delay"]
    possible = (headers["samples"] == samples) & (_beams(headers) == beams)
    possible &= (period > 0) & (period <= 1000) & (delay <= 1_000_000)
    # The stored window assumes a nominal speed of sound, and can be 1% off.
    speed = np.where(possible, sound_speeds(headers["sound_speed"], request.sound_speed), np.nan)
    clock = "sonar_time" if headers["sonar_time"][possible].all() else "pc_time"
    turned = abs(headers["pan"][possible]) > 0
    cycle = headers["cycle_period"]
    return recording(
        records,
        headers,
        request,
        format="ARIS",
        start=delay * 1e-6 * speed / 2,
        step=period * 1e-6 * speed / 2,
        bearings=aris_bearings(beams, telephoto=telephoto),
        time=np.where(headers[clock] > 0, headers[clock] / 1e6, np.nan),
        pan=headers["pan" if turned.any() else "rotator_pan"],
        ping_period=np.where(cycle <= 1_000_000, cycle / 1e6, 0),
    )


def _beams(headers: np.ndarray) -> np.ndarray:
    return BEAMS.take(headers["ping_mode"], mode="clip")


def _layout(file: File) -> tuple[ArisRecords, bool]:
    """The records and the lens, from the first sound frame header; the file's may hold junk."""
    claim = "it holds no frame header"
    for reach in 2 * HEADER, 1 << 23:
        data = file.read(HEADER, reach)
        for match in re.finditer(SIGNATURE, data[12 : len(data) - HEADER + 16]):
            offset = match.start()
            if offset + HEADER > len(data):
                break
            header = parse(data[offset : offset + HEADER], FIELDS, HEADER)
            shape = int(header["samples"][0]), int(_beams(header)[0])
            records = ArisRecords(
                file=file, first=HEADER, header=HEADER, shape=shape, signature=SIGNATURE
            )
            if shape[1] and 2 <= shape[0] <= MAX_SAMPLES and offset % records.size == 0:
                return records, bool(header["telephoto"][0] == 1)
            if offset == 0:
                claim = (
                    f"it claims {shape[0]} samples a beam in ping mode {header['ping_mode'][0]}, "
                    f"where 2 to {MAX_SAMPLES} and modes 1 to 12 are possible"
                )
    raise InputError(f"{file.name}: {claim}. The recording is empty or damaged; copy it again.")
