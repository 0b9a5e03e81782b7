"""Reading by position in the data of a `.glf`, which is one member of a zip archive.

`zipfile` would inflate from the start after each step back, and needs the end of the archive,
which a copy that was cut off lacks.
"""

import re
import struct
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.cache import DECODED, pack, unpack
from tilemosaic.readers.files import BLOCK, File

SIGNATURE = b"PK\3\4"
MEMBER = struct.Struct("<8xH8xI4xHH")  # method, stored size, lengths of the name and extra field
DATA_MEMBER = re.compile(rb"PK\x03\x04.{26}[^\x00-\x1f]{1,255}?\.dat", re.DOTALL | re.IGNORECASE)
PLAIN_BLOCK = struct.Struct("<BHH")  # of deflate: last or not, length, and its complement
STORED, DEFLATED = 0, 8


@dataclass(frozen=True)
class Stored:
    """Data that lies uncompressed in stretches of the file. Genesis deflates at level 0."""

    file: File
    stretches: bytes  # packed: where each begins in the data, and in the file
    size: int

    def read(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.size)
        if offset >= stop:
            return b""
        starts, places = unpack(self.stretches)
        first, end = starts.searchsorted((offset + 1, stop)).tolist()
        cuts = [offset, *starts[first:end].tolist(), stop]
        shifts = (places[first - 1 : end] - starts[first - 1 : end]).tolist()
        base = offset + shifts[0]
        data = memoryview(self.file.read(base, stop + shifts[-1] - base))
        pieces = zip(cuts, cuts[1:], shifts, strict=False)
        return b"".join([data[a + shift - base : b + shift - base] for a, b, shift in pieces])


@dataclass(frozen=True)
class Deflated:
    """Data that was really compressed, as when a log has been zipped anew."""

    file: File
    first: int  # where it begins in the file
    size: int

    def read(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.size)
        return b"".join(
            _inflater(self.file, self.first).block(base // BLOCK)[
                max(offset - base, 0) : stop - base
            ]
            for base in range(offset - offset % BLOCK, stop, BLOCK)
        )


def data_of(file: File) -> Stored | Deflated:
    """The archive's `.dat` member, as far as the file holds it."""
    head = file.read(0, 8 * BLOCK)
    match = DATA_MEMBER.search(head)
    method, size, name, extra = MEMBER.unpack_from(head, match.start()) if match else (-1, 0, 0, 0)
    if not match or method not in (STORED, DEFLATED):
        raise InputError(
            f"{file.name}: the archive holds no .dat that is stored or deflated, so it is not a "
            "Gemini log. Copy it again as Genesis wrote it."
        )
    first = match.start() + MEMBER.size + name + extra
    if method == STORED:
        return Stored(file, pack([0], [first]), max(min(size or file.size, file.size - first), 0))
    blocks = list(_plain_blocks(file, first))
    if blocks and blocks[-1][1] >= 0:
        places, lengths = np.array(blocks).T
        return Stored(file, pack(lengths.cumsum() - lengths, places), int(lengths.sum()))
    return Deflated(file, first, _inflater(file, first).size())


def _plain_blocks(file: File, place: int) -> Iterator[tuple[int, int]]:
    """The place and length of each block's data; a length of -1 at a compressed block."""
    while place + PLAIN_BLOCK.size <= file.size:
        flags, length, complement = PLAIN_BLOCK.unpack(file.read(place, PLAIN_BLOCK.size))
        place += PLAIN_BLOCK.size
        if flags & 0b110 or length ^ complement != 0xFFFF:
            yield place, -1
            return
        yield place, min(length, file.size - place)
        place = file.size if flags & 1 else place + length


class _Inflater:
    """Keeps zlib's state before each block of the output, so that any can be made again."""

    def __init__(self, file: File, first: int) -> None:
        self.file, self.lock = file, threading.Lock()
        self.states: list[tuple[Any, int]] = [(zlib.decompressobj(-zlib.MAX_WBITS), first)]

    def size(self) -> int:
        number = 0
        while len(last := self.block(number)) == BLOCK:
            number += 1
        return number * BLOCK + len(last)

    def block(self, number: int) -> memoryview:
        if (data := DECODED.get((self.file, number))) is None:
            with self.lock:
                while len(self.states) <= number:
                    self._inflate(len(self.states) - 1)
                DECODED[self.file, number] = data = self._inflate(number)
        return data

    def _inflate(self, number: int) -> memoryview:
        state, place = self.states[number]
        state, data = state.copy(), bytearray()
        while len(data) < BLOCK and not state.eof and (piece := self.file.read(place, 1 << 16)):
            try:
                data += state.decompress(piece, BLOCK - len(data))
            except zlib.error:  # nothing after damage can be had
                break
            place += len(piece) - len(state.unconsumed_tail)
        self.states[number + 1 : number + 2] = [(state, place)]
        return memoryview(data)


_inflater = lru_cache(maxsize=8)(_Inflater)
