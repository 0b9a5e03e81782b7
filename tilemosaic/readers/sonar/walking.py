"""Following a log's records from one to the next, and finding the thread again after damage."""

import re
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from tilemosaic.readers.files import BLOCK

Entry = TypeVar("Entry")


class Bytes(Protocol):
    """A `File`, or a member of an archive."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes: ...


def walk(
    log: Bytes,
    offset: int,
    marker: re.Pattern[bytes],
    read: Callable[[int], tuple[int, Entry | None]],
    damage: Callable[[int], Entry],
) -> Iterator[Entry]:
    """The entries from `offset` on, with one made by `damage` for each stretch that is no record.

    `read` gives the size of the record at an offset, or 0, and its entry if it is wanted. After
    damage the walk goes on from the next `marker`.
    """
    previous = offset
    while offset < log.size:
        size, entry = read(offset)
        if size and offset + size <= log.size:
            if entry:
                yield entry
            previous, offset = offset, offset + size
        else:
            # The size that led here may itself be wrong, so search from the record before.
            found = search(log, marker, previous + 1)
            if found == offset:
                found = search(log, marker, offset + 1)
            yield damage(offset)
            previous = offset = found


def search(log: Bytes, marker: re.Pattern[bytes], start: int) -> int:
    """Where `marker` next stands. After 256 MB without one, the log is taken to have ended."""
    reach, stop = 1 << 12, min(log.size, start + 256 * BLOCK)
    while start < stop:
        if match := marker.search(log.read(start, reach + 32)):
            return start + match.start()
        start, reach = start + reach, min(2 * reach, BLOCK)
    return log.size
