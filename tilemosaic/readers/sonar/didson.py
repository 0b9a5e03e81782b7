"""Sound Metrics DIDSON recordings (`.ddf`, versions 3 and 4)."""

import struct
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.reader import ReadRequest
from tilemosaic.readers.sonar.beams import didson_bearings
from tilemosaic.readers.sonar.headers import FASTEST, SLOWEST
from tilemosaic.readers.sonar.soundmetrics import SHARED_FIELDS, Fields, Records, recording

HEADERS = {3: (512, 256), 4: (1024, 1024)}  # bytes of the file's and of each frame's, by version
FILE_HEADER = struct.Struct("<3xB8xIIfI8xIII336xI")
FIELDS: Fields = SHARED_FIELDS | {
    "pc_time": (4, "<u4"),  # seconds
    "clock": (20, "(7,)<u4"),  # year, month, day, hour, minute, second, hundredths
    "transmit_mode": (48, "<u4"),  # bit 0: high frequency
    "start_code": (52, "<u4"),
    "length_code": (56, "<u4"),
    "model": (192, "<u4"),  # bit 0: classic windows; bit 1: long range
}
SAMPLES = 512
NOMINAL_SOUND_SPEED = 1465.0  # at which the nominal windows are true
LENGTHS = np.array(  # nominal metres, by model, then low or high frequency, then code
    [
        [[5, 10, 20, 40], [1.25, 2.5, 5, 10]],
        [[4.5, 9, 18, 36], [1.125, 2.25, 4.5, 9]],
        [[10, 20, 40, 80], [2.5, 5, 10, 20]],
        [[9, 18, 36, 72], [2.25, 4.5, 9, 18]],
    ]
)


def recognises(file: File) -> bool:
    return file.starts_with(*(b"DDF" + bytes([version]) for version in range(5)))


def read(file: File, request: ReadRequest) -> Frames:
    header = file.read(0, FILE_HEADER.size).ljust(FILE_HEADER.size, b"\0")
    version, high, beams, rate, samples, code, reverse, serial, speed = FILE_HEADER.unpack(header)
    records = _layout(file, version, (samples, beams), reverse)
    records, headers = records.scan(FIELDS, request)
    speed = request.sound_speed or (speed if SLOWEST <= speed <= FASTEST else NOMINAL_SOUND_SPEED)
    model = {15: 3}.get(serial, 1) if 0 < serial < 19 else int(np.median(headers["model"] & 3))
    frequency, codes = headers["transmit_mode"] & 1, headers["length_code"]
    nominal = np.where(codes < 4, LENGTHS[model, frequency, codes.clip(max=3)], np.nan)
    step = nominal / SAMPLES * speed / NOMINAL_SOUND_SPEED
    # The sample rate gives true metres, but only for the window with which the file began.
    timed = (
        speed / 2 / rate / (LENGTHS[model, int(high > 0), min(code, 3)] / SAMPLES) if rate else 0
    )
    if 0.8 < timed < 1.2:
        step = nominal / SAMPLES * timed
    delay = np.where(frequency, 1, 2) * (512e-6 if model & 1 else 572e-6)
    start = np.where(headers["start_code"] < 32, headers["start_code"], np.nan) * delay * speed / 2
    return recording(
        records,
        headers,
        request,
        format="DIDSON",
        start=start + step / 2,
        step=step,
        bearings=didson_bearings(beams),
        time=_times(headers),
        pan=headers["pan"],
    )


def _layout(file: File, version: int, shape: tuple[int, int], reverse: int) -> Records:
    if version not in HEADERS:
        raise InputError(
            f"{file.name}: it is of DDF version {version}, and only versions 3 to 5 can be read. "
            "Save it again with Sound Metrics' software, or export it as a video."
        )
    if shape not in ((SAMPLES, 48), (SAMPLES, 96)):
        raise InputError(
            f"{file.name}: it claims {shape[0]} samples of {shape[1]} beams, where a DIDSON has "
            f"{SAMPLES} of 48 or 96. The file is damaged; copy it again."
        )
    first, header = HEADERS[version]
    records = Records(file=file, first=first, header=header, shape=shape, right_to_left=not reverse)
    # Frame headers need not repeat the signature. Where they do, it shows which are damaged.
    signature = b"DDF" + bytes([version])
    marks = file.gather(range(first + 12, file.size, records.size)[:8], 4)
    return replace(records, signature=signature) if signature in marks else records


def _times(headers: np.ndarray) -> np.ndarray:
    """From the sonar's clock, which has hundredths; else from the computer's whole seconds."""
    times = np.array([_seconds(*clock) for clock in headers["clock"].tolist()])
    if np.isfinite(times).any():
        return times
    seconds = np.where(headers["pc_time"] > 0, headers["pc_time"], np.nan)
    seconds[1:][seconds[1:] == seconds[:-1]] = np.nan  # frames between ticks are interpolated
    return seconds


def _seconds(year: int, month: int, day: int, hour: int, minute: int, *rest: int) -> float:
    try:
        moment = datetime(year, month, day, hour, minute, rest[0], rest[1] * 10_000, UTC)
    except (ValueError, OverflowError):
        return np.nan
    return moment.timestamp()
