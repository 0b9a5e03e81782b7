"""Text files, on disk or at an address such as s3://."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, TextIO, TypeAlias

from tilemosaic.errors import InputError
from tilemosaic.readers.files import find

if TYPE_CHECKING:
    import pandas

Tabular: TypeAlias = "str | PathLike[str] | pandas.DataFrame"
_HEAD_CHARACTERS, _HEAD_LINES = 2**18, 200


@dataclass(frozen=True)
class Text:
    name: str  # for messages
    head: list[str]  # the first lines, which tell the format
    stream: TextIO  # at its start


@contextmanager
def open_text(source: Tabular) -> Iterator[Text]:
    """A file in UTF-8, or in UTF-16 with its byte-order mark; or a DataFrame, as CSV."""
    stream: TextIO
    if isinstance(source, str | PathLike):
        file, name = find(source), fspath(source)
        if file.is_folder:
            raise InputError(f"{file.name}: this is a folder. Name the table or the log in it.")
        wide = file.read(0, 2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        stream = io.TextIOWrapper(file.open(), "utf-16" if wide else "utf-8-sig", "replace")
    else:
        stream, name = io.StringIO(_as_csv(source)), "<DataFrame>"
    with stream:
        head = stream.read(_HEAD_CHARACTERS).split("\n")[:_HEAD_LINES]
        stream.seek(0)
        yield Text(name, head, stream)


def _as_csv(table: "pandas.DataFrame") -> str:
    """An index counts as a column if it has a name, or holds times."""
    if not hasattr(table, "to_csv"):
        raise InputError(f"A {type(table).__name__} is no table. Give a path or a DataFrame.")
    if table.index.dtype.kind == "M" and not table.index.name:
        table = table.rename_axis("time")
    return table.to_csv(
        index=any(table.index.names), date_format="%Y-%m-%dT%H:%M:%S.%f%z", lineterminator="\n"
    )
