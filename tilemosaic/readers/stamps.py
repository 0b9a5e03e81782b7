"""Sizes and time stamps: a cheap hint of an edit that a sampled fingerprint would miss."""

import hashlib

import numpy as np

from tilemosaic.readers.files import HASHED, File
from tilemosaic.readers.frames import Frames, Source


def stamps(frames: Frames) -> list[str]:
    """For each recording, a hash of the sizes and time stamps that its files had when opened.

    Files whose fingerprint covers every byte are left out, and a recording of only such files has
    the empty text. A copy has other stamps, so compare them only where the paths are the same.
    """
    table, found = frames.table, []
    for recording in np.unique(table["recording"]):
        used = np.unique(table["source"][table["recording"] == recording])
        text = "".join(_stamp(frames.sources[index]) for index in used)
        found.append(text and hashlib.sha256(text.encode()).hexdigest()[:32])
    return found


def edited(frames: Frames) -> list[str]:
    """The names of the files that changed since they were opened; `InputError` if one is gone."""
    files = dict.fromkeys(map(_file, frames.sources))
    return [file.name for file in files if file and file.has_changed()]


def _file(source: Source) -> File | None:
    file = getattr(source, "file", None)
    return file if isinstance(file, File) else None


def _stamp(source: Source) -> str:
    """A source whose fingerprint takes in less than `File.fingerprint` says so in `hashed`."""
    file = _file(source)
    sampled = file and (file.is_folder or file.size > getattr(source, "hashed", HASHED))
    return f"{file.size} {file.modified};" if file and sampled else ""
