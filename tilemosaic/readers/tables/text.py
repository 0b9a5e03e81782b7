"""Text files, on disk or at an address such as s3://."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TextIO

from tilemosaic.errors import InputError
from tilemosaic.readers.files import find

_HEAD_CHARACTERS, _HEAD_LINES = 2**18, 200


@dataclass(frozen=True)
class Text:
    name: str  # for messages
    head: list[str]  # the first lines, which tell the format
    stream: TextIO  # at its start


@contextmanager
def open_text(path: str | PathLike[str]) -> Iterator[Text]:
    file = find(path)
    if file.is_folder:
        raise InputError(f"{file.name}: this is a folder. Name the table or the log in it.")
    with io.TextIOWrapper(file.open(), encoding="utf-8-sig", errors="replace") as stream:
        head = stream.read(_HEAD_CHARACTERS).split("\n")[:_HEAD_LINES]
        stream.seek(0)
        yield Text(fspath(path), head, stream)
