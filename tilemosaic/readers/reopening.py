"""The frames of a mosaic that may have been made in several steps."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilemosaic.errors import InputError
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.joining import harmonised, join
from tilemosaic.readers.opening import open_frames


def reopen(inputs: Sequence[Mapping[str, Any]]) -> Frames:
    """From the `inputs` attribute of a store."""
    return in_one([reopen_one(entry) for entry in inputs])


def reopen_one(entry: Mapping[str, Any]) -> Frames:
    if not entry["paths"]:
        raise InputError(
            "The frames were given as arrays, or were changed after opening, so the store cannot "
            "find them again. Pass them once more: as `inputs` to `resume`, or as `earlier` to "
            "`add`."
        )
    frames = open_frames(list(entry["paths"]), **entry["read"])
    check_content(frames, entry)
    return frames


def check_content(frames: Frames, entry: Mapping[str, Any]) -> None:
    if list(frames.recording_fingerprints().values()) != list(entry["content"]):
        raise InputError(
            f"{', '.join(entry['paths']) or frames.sources[0].name}: this is not what the mosaic "
            f"was made from. It has {len(frames)} frames, and had {entry['frames']}. Give the "
            "original files in their order, and move out any that were put into a folder since."
        )


def in_one(parts: list[Frames]) -> Frames:
    """The frames of several steps, with their numbers and recordings counted through."""
    if len(parts) == 1:
        return parts[0]
    frames = harmonised(join(parts), set())
    if len({part.sensors[0].bands for part in parts}) > 1:
        raise InputError(
            f"{parts[-1].sources[0].name}: frames with different numbers of bands, such as grey "
            "and colour, cannot be added to each other. "
            "Make the mosaic anew from all the inputs with `tilemosaic run`."
        )
    return frames
