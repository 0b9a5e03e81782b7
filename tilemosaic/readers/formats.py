"""Which reader takes which input."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import entry_points
from itertools import groupby
from typing import Any

from tilemosaic.errors import InputError
from tilemosaic.readers.arrays import stacks
from tilemosaic.readers.arrays.memory import from_array
from tilemosaic.readers.files import File, find
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.images import pictures, tiff
from tilemosaic.readers.reader import Reader, ReadRequest
from tilemosaic.readers.ros import bags
from tilemosaic.readers.sonar import aris, didson, oculus
from tilemosaic.readers.sonar.gemini import logs as gemini
from tilemosaic.readers.video import streams as video

BUILT_IN: tuple[Reader, ...] = (aris, didson, oculus, gemini, bags, stacks, pictures, video)
CLOSED_FORMATS = {".son": "BlueView"}


def recordings(inputs: Sequence[Any], request: ReadRequest) -> Iterator[Frames]:
    """Each input as it is stored. A run of picture files, as a shell lists them, is one.

    A video's subtitles are read with it, and so may be among the inputs.
    """
    found = [find(item) if isinstance(item, str | os.PathLike) else item for item in inputs]
    files = [item for item in found if isinstance(item, File)]
    videos = {file.stem for file in files if file.suffix in video.SUFFIXES.split()}
    subtitles = {file for file in files if file.suffix == ".srt" and file.stem in videos}
    found = [item for item in found if not (isinstance(item, File) and item in subtitles)]
    singles = {file for file in files if pictures.is_picture(file) and not tiff.is_stack(file)}
    folders = {_folder(file) for file in singles} if len(singles) > 1 else set()
    strays = {
        file for file in files if file not in singles and _folder(file) in folders and _stray(file)
    }
    loose = singles | strays
    for together, group in groupby(found, lambda item: isinstance(item, File) and item in loose):
        run = list(group)
        if together and (stills := [file for file in run if file in singles]):
            others = [file for file in run if file in strays]
            yield pictures.read_files(_folder(stills[0]), stills, others, request)
        else:
            yield from (_recording(item, request) for item in run)


@cache
def readers() -> tuple[Reader, ...]:
    """Those of other packages come first, so that one can take over files of a known kind."""
    return *(point.load() for point in entry_points(group="tilemosaic.readers")), *BUILT_IN


def _recording(item: Any, request: ReadRequest) -> Frames:
    if hasattr(item, "shape") and hasattr(item, "dtype"):
        return from_array(item)
    if not isinstance(item, File):
        raise InputError(
            f"A {type(item).__name__} is not an input. Give paths, addresses, or arrays of "
            "(frame, y, x); of an xarray Dataset, give one variable."
        )
    if not item.is_folder and item.size == 0:
        raise InputError(f"{item.name}: the file is empty. Copy or record it again.")
    for reader in readers():
        if reader.recognises(item):
            return reader.read(item, request)
    if maker := CLOSED_FORMATS.get(item.suffix):
        raise InputError(
            f"{item.name}: {maker} logs cannot be read. Export the fan as a video or as pictures "
            "with the maker's software, and give those."
        )
    raise InputError(
        f"{item.name}: its content is not of a known format. Give an ARIS, DIDSON, Oculus or "
        "Gemini recording, a video, pictures, a NumPy, Zarr or NetCDF stack, or a ROS bag."
    )


def _folder(file: File) -> str:
    return file.name[: -len(file.basename) - 1]


def _stray(file: File) -> bool:
    return not any(reader.recognises(file) for reader in readers()) or file.basename[0] == "."
