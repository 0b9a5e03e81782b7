"""The options that say how inputs are read, and which part of them."""

import math
import re
from dataclasses import dataclass, field

from tilemosaic.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Plain values, as they are typed and as a store records them. They are checked at once."""

    sensor: str | None = None  # path of a TOML file
    altitude: float | None = None  # metres from the surface, in place of the recorded one
    frames: str | None = None  # START:STOP:STEP, as in a Python slice
    range: str | None = None  # NEAR:FAR in metres
    crop: str | None = None  # LEFT:TOP:RIGHT:BOTTOM in pixels; the right and bottom are excluded

    def __post_init__(self) -> None:
        if self.altitude is not None and not 0 <= self.altitude < 1e6:
            raise InputError(
                f"--altitude {self.altitude} is not a distance from the surface. Give metres, "
                "from 0 to a million."
            )
        _ = self.selection, self.window, self.box

    @property
    def selection(self) -> slice:
        usage = "START:STOP:STEP, such as 100:500 or ::2, with a STEP of 1 or more"
        parts = _parts("frames", self.frames, r"-?[0-9]{1,18}", (2, 3), usage) or ["", ""]
        selection = slice(*(int(part) if part else None for part in parts))
        if selection.step is not None and selection.step < 1:
            raise _misspelt("frames", self.frames, usage)
        return selection

    @property
    def window(self) -> tuple[float, float] | None:
        usage = "NEAR:FAR in metres, such as 2.5:10 or :10, with NEAR less than FAR"
        parts = _parts("range", self.range, r"[0-9]+\.?[0-9]*|\.[0-9]+", (2,), usage)
        if not parts:
            return None
        near, far = float(parts[0] or 0), float(parts[1] or math.inf)
        if near >= far:
            raise _misspelt("range", self.range, usage)
        return near, far

    @property
    def box(self) -> tuple[slice, slice] | None:
        """The rows and columns to keep."""
        usage = "LEFT:TOP:RIGHT:BOTTOM in pixels from the top left corner, such as 0:40:640:480"
        parts = _parts("crop", self.crop, r"[0-9]{1,9}", (4,), usage)
        if not parts:
            return None
        left, top, right, bottom = (int(part) if part else None for part in parts)
        return slice(top, bottom), slice(left, right)


@dataclass(frozen=True)
class Origin:
    """How some frames can be opened again."""

    paths: list[str] = field(default_factory=list)  # none, if they were not opened from files
    options: ReadOptions = field(default_factory=ReadOptions)


def _parts(
    option: str, text: str | None, number: str, counts: tuple[int, ...], usage: str
) -> list[str]:
    if text is None:
        return []
    parts = [part.strip() for part in str(text).split(":")]
    if len(parts) not in counts or not all(re.fullmatch(f"({number})?", part) for part in parts):
        raise _misspelt(option, text, usage)
    return parts


def _misspelt(option: str, text: str | None, usage: str) -> InputError:
    return InputError(f"--{option} {text} cannot be used. Write {usage}.")
