"""What a reader of one format is, and what it is asked."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import Frames

GLANCE = 128  # frames whose headers are read for a summary
MAX_PIXELS = 1 << 28  # in one frame


@dataclass(frozen=True, kw_only=True)
class ReadRequest:
    """A reader uses what applies to its format."""

    glance: bool = False  # a sample of the frames will do, if `Frames.total` counts them all
    sound_speed: float | None = None  # metres a second, in place of the recorded one
    stream: str | None = None  # which topic or variable, in a file that holds several

    def indices(self, count: int) -> np.ndarray:
        """The frames to list, of `count`."""
        return sample_indices(count, GLANCE) if self.glance else np.arange(count)

    def choose(self, file: File, kind: str, streams: list[str]) -> str:
        """The stream that was asked for, or else the only one."""
        if self.stream in streams:
            return str(self.stream)
        if len(streams) == 1 and self.stream is None:
            return streams[0]
        if not streams:
            raise InputError(f"{file.name}: it holds no {kind}. Check that it is the right file.")
        raise InputError(
            f"{file.name}: say which {kind} to read, of {', '.join(sorted(streams))}. "
            f'Put a line such as stream = "{min(streams)}" in a --sensor file.'
        )

    def prefer(self, file: File, kind: str, streams: list[str]) -> tuple[str, list[str]]:
        """The stream that was asked for; or else the first, and a note if there are others."""
        if self.stream is not None or len(streams) < 2:
            return self.choose(file, kind, streams), []
        return streams[0], [
            f"{file.basename}: took the {kind} {streams[0]}, and not {', '.join(streams[1:])}. "
            f'For another, put a line such as stream = "{streams[1]}" in a --sensor file.'
        ]


class Reader(Protocol):
    """A module or object. Other packages offer theirs as `tilemosaic.readers` entry points."""

    def recognises(self, file: File) -> bool:
        """Whether the file or folder is of this format, by a quick look."""

    def read(self, file: File, request: ReadRequest) -> Frames:
        """One recording, made by `Frames.of`; or `InputError`."""


def sample_indices(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def check_size(name: str, rows: int, columns: int, bands: int = 1) -> None:
    """Refuse a frame size before any memory is set aside for it."""
    if min(rows, columns) < 1 or rows * columns > MAX_PIXELS:
        raise InputError(
            f"{name}: it claims frames of {columns} x {rows} pixels, and the limit is "
            f"{MAX_PIXELS // 10**6} million. If the file is not damaged, reduce its frames."
        )
    if rows * columns * bands > 4 * MAX_PIXELS:
        raise InputError(
            f"{name}: it claims {bands} bands of {columns} x {rows} pixels, and the limit is "
            f"{4 * MAX_PIXELS // 10**6} million values. If the file is not damaged, drop bands."
        )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
