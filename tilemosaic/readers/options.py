"""The options that say how inputs are read, and which part of them."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike

from tilemosaic.errors import InputError

_WHOLE = "[0-9]{1,18}"
_RANGES = (
    "numbers and ranges with commas between them, such as 7,20-29,100:500 or ::2. FIRST-LAST "
    "includes both ends; START:STOP:STEP leaves STOP out, and needs a STEP of 1 or more"
)


FrameChoice = str | int | slice | range | Iterable[str | int | slice | range | PathLike[str]]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Plain values, as they are typed and as a store records them. They are checked at once."""

    sensor: str | dict[str, object] | None = None  # path of a TOML file, or what one would hold
    altitude: float | None = None  # metres from the surface, in place of the recorded one
    frames: str | None = None  # numbers and ranges, with commas between them
    exclude: str | None = None  # the same, and file names
    range: str | None = None  # NEAR:FAR in metres
    crop: str | None = None  # LEFT:TOP:RIGHT:BOTTOM in pixels; the right and bottom are excluded

    def __post_init__(self) -> None:
        if self.altitude is not None and not 0 <= self.altitude < 1e6:
            raise InputError(
                f"--altitude {self.altitude} is not a distance from the surface. Give metres, "
                "from 0 to a million."
            )
        _ = self.selection, self.exclusion, self.window, self.box

    @property
    def selection(self) -> list[slice]:
        if self.frames is None:
            return [slice(None)]
        items = _items("frames", self.frames)
        if not items or any(isinstance(item, str) for item in items):
            raise _misspelt("frames", self.frames, _RANGES)
        return [item for item in items if isinstance(item, slice)]

    @property
    def exclusion(self) -> list[slice | str]:
        """Ranges of frames, and names of files."""
        return _items("exclude", self.exclude or "")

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


def typed_frames(choice: FrameChoice | None) -> str | None:
    """Python's ways to name frames, as they would be typed."""
    if isinstance(choice, slice | range):
        step = None if isinstance(choice, range) and choice.step == 1 else choice.step
        return typed_bounds([choice.start, choice.stop, step][: 2 + (step is not None)])
    if isinstance(choice, Iterable) and not isinstance(choice, str):
        return ",".join(str(typed_frames(item)) for item in choice)  # type: ignore[arg-type]
    return None if choice is None else str(choice)


def typed_bounds(bounds: str | Sequence[float | None] | None) -> str | None:
    """Numbers with colons between them; None and infinity leave a side open."""
    if bounds is None or isinstance(bounds, str) or not isinstance(bounds, Iterable):
        return None if bounds is None else str(bounds)
    return ":".join("" if part in (None, math.inf) else str(part) for part in bounds)


def _items(option: str, text: str) -> list[slice | str]:
    items: list[slice | str] = []
    for word in filter(None, map(str.strip, str(text).split(","))):
        if match := re.fullmatch(f"({_WHOLE})(?: *- *({_WHOLE}))?", word):
            first, last = int(match[1]), int(match[2] or match[1])
            if last < first:
                raise _misspelt(option, word, _RANGES)
            items.append(slice(first, last + 1))
        elif re.fullmatch("[-0-9 ]*:[-0-9 :]*", word):
            parts = _parts(option, word, f"-?{_WHOLE}", (2, 3), _RANGES)
            items.append(span := slice(*(int(part) if part else None for part in parts)))
            if span.step is not None and span.step < 1:
                raise _misspelt(option, word, _RANGES)
        else:
            items.append(word)
    return items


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
