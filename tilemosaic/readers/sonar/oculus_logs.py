"""The three ways in which Oculus pings are kept: a raw dump, the old log and the SQLite log."""

import math
import os
import re
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import quote

from tilemosaic.errors import InputError
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, decoding
from tilemosaic.readers.sonar import pings
from tilemosaic.readers.sonar.walking import walk

OLD_LOG, SQLITE = b"\x44\x33\x22\x11", b"SQLite format 3\0"
ITEM_MAGIC = b"\xdd\xcc\xbb\xaa"
ITEM = struct.Struct("<4sIH6xdH6xI4x")  # magic, header bytes, kind, time, compression, bytes
SONAR_ITEM = 10
RAW_PING = re.compile(rb"SO....\x23\x00", re.DOTALL)


class LogEntry(NamedTuple):
    """One ping in a log. A stretch of damage is an entry whose head is no ping."""

    key: int  # where the log finds it again
    size: int  # bytes that it takes there
    time: float  # seconds since 1970, or NaN
    head: bytes  # the first bytes of its message


@dataclass(frozen=True)
class Dump:
    """Messages back to back."""

    file: File

    def entries(self, start: int = 0) -> Iterator[LogEntry]:
        return walk(self.file, start, RAW_PING, self._entry, _damage)

    def message(self, key: int, size: int) -> bytes:
        return self.file.read(key, size)

    def _entry(self, offset: int) -> tuple[int, LogEntry | None]:
        head = self.file.read(offset, pings.HEAD)
        magic, kind, _, payload = pings.ENVELOPE.unpack_from(head.ljust(16, b"\0"))
        size = pings.ENVELOPE.size + payload
        if magic != pings.MAGIC or size > pings.MAX_BYTES:
            return 0, None
        return size, LogEntry(offset, size, math.nan, head) if kind == pings.PING else None


@dataclass(frozen=True)
class OldLog:
    """A file header, then items that each wrap a message or something else."""

    file: File

    def entries(self, start: int = 0) -> Iterator[LogEntry]:
        header = self.file.read(0, 48)
        if any(header[26:28]):
            raise InputError(
                f"{self.file.name}: the log is encrypted. Export it with Blueprint's software."
            )
        first = int.from_bytes(header[4:8], "little")
        first = first if first < self.file.size else 48
        return walk(self.file, max(first, start), re.compile(ITEM_MAGIC), self._entry, _damage)

    def message(self, key: int, size: int) -> bytes:
        with decoding():
            return self._unwrapped(self.file.read(key, size), pings.MAX_BYTES)

    def _entry(self, offset: int) -> tuple[int, LogEntry | None]:
        item = self.file.read(offset, 2 * pings.HEAD).ljust(ITEM.size, b"\0")
        magic, header, kind, time, _, stored = ITEM.unpack_from(item)
        size = header + stored
        if magic != ITEM_MAGIC or header < 36 or size > pings.MAX_BYTES:
            return 0, None
        try:
            head = self._unwrapped(item[:size], pings.HEAD)
        except (zlib.error, struct.error):
            head = b""
        other = kind != SONAR_ITEM or (head.startswith(pings.MAGIC) and not pings.is_ping(head))
        return size, None if other else LogEntry(offset, size, time, head)

    @staticmethod
    def _unwrapped(item: bytes, limit: int) -> bytes:
        _, header, _, _, compressed, _ = ITEM.unpack_from(item)
        return _inflated(item[header:], limit) if compressed else item[header:]


@dataclass(frozen=True)
class Database:
    """A table with a row for each message."""

    file: File

    def keys(self) -> tuple[list[int], bool]:
        """The rows that hold an Oculus's messages, and whether the table is whole."""
        keys: list[int] = []
        with self._connection() as connection:
            rows = connection.execute(
                "SELECT rowid FROM data WHERE +dataSourceId IN (SELECT dataSourceId FROM "
                "dataSources WHERE dataSourceType = 0) ORDER BY rowid"
            )
            try:
                keys.extend(key for (key,) in rows)
            except sqlite3.DatabaseError:
                return keys, False
        return keys, True

    def entries(self, keys: list[int]) -> Iterator[LogEntry]:
        with self._connection() as connection:
            for key in keys:
                query = connection.execute("SELECT timestamp FROM data WHERE rowid = ?", [key])
                (stamp,) = query.fetchone() or [None]
                head = self._payload(connection, key, 2 * pings.HEAD)
                time = stamp / 1000 if isinstance(stamp, int | float) else math.nan
                if pings.is_ping(head) or not head.startswith(pings.MAGIC):
                    yield LogEntry(key, 0, time, head)

    def message(self, key: int, size: int) -> bytes:
        with self.file.unless_changed(), self._connection() as connection:
            if payload := self._payload(connection, key, pings.MAX_BYTES):
                return payload
            raise DamagedFrameError

    @staticmethod
    def _payload(connection: sqlite3.Connection, key: int, limit: int) -> bytes:
        try:
            with connection.blobopen("data", "payload", key, readonly=True) as blob:
                payload = blob.read(limit)
            return payload if payload.startswith(pings.MAGIC) else _inflated(payload, limit)
        except (sqlite3.Error, zlib.error):
            return b""

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self.file.is_remote:
            raise InputError(f"{self.file.name}: an SQLite log must be on a disk. Copy it to one.")
        # An interrupted recording leaves its last rows in a journal beside the file.
        immutable = not Path(f"{self.file.name}-wal").exists()
        address = f"{sqlite_address(Path(self.file.name))}?mode=ro&immutable={immutable:d}"
        try:
            with closing(sqlite3.connect(address, uri=True)) as connection:
                # With this, a file that was cut off opens, and only its lost rows fail.
                connection.execute("PRAGMA writable_schema = ON")
                yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise InputError(
                f"{self.file.name}: it is not an Oculus log, or it is damaged ({error}). "
                "Copy it again, or mend it with the .recover command of sqlite3."
            ) from None


def sqlite_address(path: PurePath) -> str:
    """SQLite refuses a host in an address, so that of a network path stays in the path."""
    text = path.as_posix()
    return "file://" + quote(os.fsencode(text if text[0] == "/" else f"/{text}"), safe="/:")


def _damage(offset: int) -> LogEntry:
    return LogEntry(offset, 0, math.nan, b"")


def _inflated(data: bytes, limit: int) -> bytes:
    """As Qt compresses: a length of four bytes, then zlib."""
    return zlib.decompressobj().decompress(data[4:], limit)
