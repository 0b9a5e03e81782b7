"""Simulated sonar surveys as ARIS recordings."""

from pathlib import Path

import numpy as np

from tilemosaic.geometry.sensor import Polar
from tilemosaic.readers.sonar.aris import BEAMS, FIELDS, HEADER, SIGNATURE
from tilemosaic.readers.sonar.beams import aris_bearings
from tilemosaic.readers.sonar.soundmetrics import layout
from tilemosaic.simulate.survey import Survey

SOUND_SPEED = 1500.0
_METRES_PER_MICROSECOND = SOUND_SPEED / 2e6
_RECORDED = {  # a header's field, and the column of the frames' table that it holds
    "altitude": "altitude",
    "depth": "depth",
    "compass_pitch": "pitch",
    "compass_roll": "roll",
}


def aris_sensor(
    *, beams: int = 128, samples: int = 360, start: float = 2.0, end: float = 6.5
) -> Polar:
    """An ARIS whose window, in metres of slant range, is rounded to its clock's microseconds."""
    return Polar(
        shape=(samples, beams),
        start=_microseconds(start) * _METRES_PER_MICROSECOND,
        step=_microseconds((end - start) / samples) * _METRES_PER_MICROSECOND,
        bearings=aris_bearings(beams, telephoto=False),
        decibels=True,
    )


def write_aris(survey: Survey, path: Path) -> Path:
    """Write a survey that was made with an `aris_sensor`, one frame at a time."""
    header = _frame_header(survey)
    with path.open("wb") as file:
        file.write(SIGNATURE.ljust(HEADER, b"\0"))
        for frame, row in zip(survey.frames, survey.frames.table, strict=True):
            header["pc_time"] = header["sonar_time"] = round(row["time"] * 1e6)
            for field, column in _RECORDED.items():
                header[field] = np.nan_to_num(row[column])
            file.write(header.tobytes() + frame.samples[:, ::-1].tobytes())
    return path


def _frame_header(survey: Survey) -> np.ndarray:
    sensor = survey.frames.sensors[0]
    samples, beams = sensor.shape
    if not (
        isinstance(sensor, Polar)
        and beams in BEAMS
        and sensor
        == aris_sensor(
            beams=beams,
            samples=samples,
            start=sensor.start,
            end=sensor.start + samples * sensor.step,
        )
    ):
        raise ValueError("An ARIS file cannot describe this sensor. Make one with aris_sensor().")
    # Over zeroed bytes, so that those between the fields are zero too.
    header = np.frombuffer(bytearray(HEADER), layout(FIELDS, HEADER))
    header["signature"], header["reordered"] = SIGNATURE, 1
    header["ping_mode"], header["samples"] = np.argmax(beams == BEAMS), samples
    header["delay"] = _microseconds(sensor.start)
    header["sample_period"] = _microseconds(sensor.step)
    header["sound_speed"] = SOUND_SPEED
    return header


def _microseconds(metres: float) -> int:
    return round(metres / _METRES_PER_MICROSECOND)
