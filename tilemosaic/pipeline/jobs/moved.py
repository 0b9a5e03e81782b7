"""Finding a store's inputs again, after they or the store have moved."""

import os
from contextlib import suppress
from dataclasses import asdict, replace
from glob import glob
from pathlib import Path
from typing import Any

from tilemosaic.errors import InputError
from tilemosaic.pipeline.jobs.recorded import Entry, Request
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.readers.files import absolute
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.options import ReadOptions
from tilemosaic.readers.reopening import check_content
from tilemosaic.store.store import Store


def found_again(
    store: Store, request: Request, entries: list[Entry], inputs: Any = None
) -> list[Part]:
    """`inputs` are where the recordings are now: all of them in order, or some by their names."""
    given = [] if inputs is None else list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if len(entries) == 1 and given:
        shares = [given]
    elif len(given) == len(entries):
        shares = [[each] for each in given]
    else:
        by_name = {Path(each).name: each for each in given if isinstance(each, str | os.PathLike)}
        shares = [[by_name.get(Path(path).name, path) for path in e.paths] for e in entries]
    moves = [((store.read_note("request") or {}).get("store", store.address), store.address)]
    parts = [_opened(store, *pair, moves) for pair in zip(entries, shares, strict=True)]
    for entry, part in zip(entries, parts, strict=True) if request.is_of_this_release else ():
        sensor = part.entry.read.get("sensor")
        if isinstance(sensor, str) and part.entry.geometry != entry.geometry:
            raise InputError(
                f"{sensor} has changed since {store.address} was made with it. Put it back as it "
                "was, or give `tilemosaic run` again to use it as it is now."
            )
    return parts


def _opened(store: Store, entry: Entry, inputs: list[Any], moves: list[tuple[str, str]]) -> Part:
    read = dict(entry.read)
    if all(isinstance(each, str | os.PathLike) for each in inputs):
        inputs = [_followed(absolute(each), moves) for each in inputs]
        if lost := [path for path in inputs if _is_lost(path)]:
            raise InputError(
                f"{lost[0]}: this input of {store.address} is not there. If it has moved, run "
                f"`tilemosaic resume {store.address} --inputs NEW_PLACE`."
            )
        if isinstance(read.get("sensor"), str):
            read["sensor"] = _followed(
                read["sensor"], [*moves, *zip(entry.paths, inputs, strict=False)]
            )
        entry = replace(entry, paths=inputs, read=read)
    if not inputs:
        return Part.reopen(entry, store)
    opened_so = isinstance(inputs[0], Frames) and inputs[0].origin.options == ReadOptions(**read)
    frames = open_frames(inputs, **({} if opened_so else read))
    check_content(frames, asdict(entry))
    return Part.reopen(entry, store, frames)


def _followed(path: str, moves: list[tuple[str, str]]) -> str:
    """Where a file is, if it is gone but has moved along with something else."""
    if not _is_lost(path):
        return path
    for old, new in moves:
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            candidate = os.path.normpath(Path(new) / os.path.relpath(path, old))
            if "://" not in old + new and not _is_lost(candidate):
                return candidate
    return path


def _is_lost(path: str) -> bool:
    return "://" not in path and not Path(path).exists() and not glob(path)  # noqa: PTH207
