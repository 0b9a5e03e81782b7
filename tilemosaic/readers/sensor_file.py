"""The `--sensor` file: what recordings do not say about the instrument that made them."""

import difflib
import json
import math
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.files import absolute, find
from tilemosaic.readers.sonar.headers import FASTEST, SLOWEST

MAX_BYTES = 1 << 20


class Kind(NamedTuple):
    """What a key may hold."""

    description: str
    accepts: Callable[[Any], bool]


def _number(low: float, high: float, unit: str) -> Kind:
    def accepts(value: Any) -> bool:
        return type(value) in (int, float) and low <= value <= high

    return Kind(f"a number from {low:g} to {high:g} ({unit}), without quotes", accepts)


def _numbers(description: str, fewest: int, most: float, limit: float) -> Kind:
    each = _number(-limit, limit, "").accepts
    return Kind(
        description,
        lambda value: (
            type(value) is list and fewest <= len(value) <= most and all(map(each, value))
        ),
    )


def _one_of(*words: str) -> Kind:
    return Kind(" or ".join(f'"{word}"' for word in words), lambda value: value in words)


FLAG = Kind("true or false", lambda value: type(value) is bool)
TEXT = Kind("text in quotes", lambda value: type(value) is str and value != "")
POINT = _numbers("[x, y] in pixels", 2, 2, 1e6)
ANGLE, OPENING = _number(-360, 360, "degrees"), _number(1, 179, "degrees")
RANGE, OFFSET = _number(0, 1e4, "metres"), _number(-1e4, 1e4, "metres")
KEYS: dict[str, dict[str, Kind]] = {
    "": {
        "kind": _one_of("sonar", "camera"),
        "metres_per_pixel": _number(1e-9, 1e4, "metres"),
        "mask": Kind('the name of a picture, or "none"', TEXT.accepts),
        "mirrored": FLAG,
        "decibels": FLAG,
        "sound_speed": _number(SLOWEST, FASTEST, "metres a second"),
        "psf": _number(0.01, 8, "pixels"),  # the limit of --psf
        "stream": Kind(
            "a name in quotes, or a number", lambda v: TEXT.accepts(v) or type(v) is int
        ),
    },
    "fan": {
        "apex": POINT,
        "opening": OPENING,
        "direction": ANGLE,
        "near": RANGE,
        "far": RANGE,
        "metres_per_pixel": _number(1e-9, 1e4, "metres"),
    },
    "polar": {
        "near": RANGE,
        "far": RANGE,
        "opening": OPENING,
        "bearings": _numbers("a list of degrees from -89.5 to 89.5", 2, math.inf, 89.5),
        "nearest": _one_of("top", "bottom", "left", "right"),
    },
    "camera": {
        "focal_length": _number(20, 1e7, "pixels, not millimetres"),
        "centre": POINT,
        "distortion": _numbers("a list [k1, k2, p1, p2, k3] of one to five numbers", 1, 5, 1e3),
    },
    "mounting": {"forward": OFFSET, "starboard": OFFSET, "yaw": ANGLE, "declination": ANGLE},
    "time": {
        "start": Kind("a time such as 2024-05-17T09:30:00Z", lambda value: type(value) is datetime),
        "rate": _number(1e-6, 1e6, "frames a second"),
        "offset": _number(-1e10, 1e10, "seconds"),
    },
}
SPELLINGS = {"meters_per_pixel": "metres_per_pixel", "center": "centre"}


@dataclass(frozen=True, kw_only=True)
class SensorFile:
    """The checked contents, in the file's own units. A section that is absent is empty."""

    name: str = ""
    kind: str | None = None
    metres_per_pixel: float | None = None
    mask: str | None = None
    mirrored: bool = False
    decibels: bool | None = None
    sound_speed: float | None = None
    psf: float | None = None
    stream: str | None = None
    fan: dict[str, Any] = field(default_factory=dict)
    polar: dict[str, Any] = field(default_factory=dict)
    camera: dict[str, Any] = field(default_factory=dict)
    mounting: dict[str, float] = field(default_factory=dict)
    time: dict[str, float] = field(default_factory=dict)

    def fault(self, message: str) -> InputError:
        return InputError(f"{self.name}: {message}")


def read_sensor_file(given: str | Mapping[str, object]) -> SensorFile:
    """From the path of a TOML file, or from the same keys and sections in a mapping."""
    if isinstance(given, Mapping):
        return _described("sensor", given)
    file = find(given)
    if file.is_folder or file.size > MAX_BYTES:
        raise InputError(f"{file.name}: --sensor takes a TOML text file of at most 1 MB.")
    try:
        document = tomllib.loads(file.read(0, file.size).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{file.name}: it is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file.name}: it is not valid TOML: {error}. Write key = value, with decimal "
            "points, and text in straight quotes."
        ) from None
    described = _described(file.name, document)
    if (mask := described.mask or "none") == "none" or "://" in mask or Path(mask).is_absolute():
        return described
    return replace(described, mask=file.name.removesuffix(file.basename) + mask)


def as_json(sensor: Mapping[str, object]) -> dict[str, object]:
    """A mapping in the plain values that a store can record, with the mask's path made absolute."""

    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return dict(value)
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    document = json.loads(json.dumps(sensor, default=plain, skipkeys=True))
    if isinstance(mask := document.get("mask"), str) and mask not in ("", "none"):
        document["mask"] = absolute(mask)
    return document


def _described(name: str, document: Mapping[str, object]) -> SensorFile:
    contents = _checked(name, "", document)
    if not any(value != {} for value in contents.values()):
        raise InputError(f"{name}: it sets nothing. Describe the sensor, or omit --sensor.")
    scale = contents.get("fan", {}).get("metres_per_pixel")
    if scale and contents.setdefault("metres_per_pixel", scale) != scale:
        raise InputError(f"{name}: metres_per_pixel is given twice. Keep one.")
    described = SensorFile(name=name, **contents)
    _check_together(described)
    return described


def _checked(name: str, section: str, table: Mapping[str, Any]) -> dict[str, Any]:
    contents: dict[str, Any] = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        key = SPELLINGS.get(key, key)
        if key == "start" and type(value) is str:
            with suppress(ValueError):
                value = datetime.fromisoformat(value)
        if key in contents:
            raise InputError(f"{name}: {key} is given twice. Keep one.")
        if not section and key and key in KEYS and type(value) is dict:
            contents[key] = _checked(name, key, value)
        elif key not in KEYS[section]:
            raise InputError(f"{name}: {_misplaced(written, key, section)}")
        elif not KEYS[section][key].accepts(value):
            wanted = KEYS[section][key].description
            raise InputError(f"{name}: {written} is {value!r:.60}, but must be {wanted}.")
        else:
            contents[key] = str(value) if key == "stream" else _plain(value)
    return contents


def _plain(value: Any) -> Any:
    """The same value however it was written: 30 is 30.0, and a time without a zone is UTC."""
    if type(value) is datetime:
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if type(value) is list:
        return tuple(map(float, value))
    return float(value) if type(value) is int else value


def _misplaced(written: str, key: str, section: str) -> str:
    def place(name: str) -> str:
        return f"under [{name}]" if name else "at the top, before any section"

    if homes := [place(name) for name in KEYS if key in KEYS[name]]:
        return f"{written} belongs {' or '.join(homes)}. Move it there."
    known = [*KEYS[section], *(f"[{name}]" for name in KEYS if name and not section)]
    known = difflib.get_close_matches(key, known, 1) or known
    return f"{written!r:.60} is not known {place(section)}. Use {', '.join(known)}."


def _check_together(file: SensorFile) -> None:
    fan, polar, camera = file.fan, file.polar, file.camera
    if sum(map(bool, (fan, polar, camera))) > 1:
        raise file.fault("[fan], [polar] and [camera] describe different sensors. Keep one.")
    if (file.kind == "camera" and (fan or polar)) or (file.kind == "sonar" and camera):
        raise file.fault(f'kind = "{file.kind}" contradicts the section below it. Remove one.')
    if {"near", "far"} & set(fan) and not file.metres_per_pixel:
        raise file.fault("near and far are in metres, so [fan] needs metres_per_pixel too.")
    if polar and ("far" not in polar or ("opening" in polar) == ("bearings" in polar)):
        raise file.fault("[polar] needs far, and either opening or bearings.")
    if polar and (file.mask or file.metres_per_pixel):
        raise file.fault("mask and metres_per_pixel do not apply to [polar]. Remove them.")
    if any(section.get("near", 0) >= section.get("far", math.inf) for section in (fan, polar)):
        raise file.fault("near must be less than far.")
    if any(left >= right for left, right in pairwise(polar.get("bearings", ()))):
        raise file.fault("bearings must rise. For beams stored right to left, set mirrored = true.")
    if "distortion" in camera and "focal_length" not in camera:
        raise file.fault("distortion needs the focal_length that it was calibrated with.")
