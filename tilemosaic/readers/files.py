"""Files and folders, on disk or in object storage, read by position and never held open."""

import hashlib
import io
import os
import re
import stat
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from tilemosaic.errors import InputError

BLOCK = 1 << 20  # bytes fetched from object storage, or read ahead, at a time
READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
HASHED = 64 * BLOCK  # the fingerprint of a larger file is a sample of it


@dataclass(frozen=True, slots=True)
class File:
    """A file or folder as it was when it was found."""

    name: str  # absolute path, or address
    size: int
    version: str  # changes when the file does, so that nothing cached outlives its content
    is_folder: bool = False
    modified: str = ""  # its time stamp or ETag; unlike `version`, it outlasts a change of rights

    @property
    def is_remote(self) -> bool:
        return "://" in self.name

    @property
    def basename(self) -> str:
        return self.name.replace(os.sep, "/").rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return "." + self.basename.rpartition(".")[2].lower()

    @property
    def stem(self) -> str:
        """The whole name but for its suffix."""
        return self.name[: -len(self.suffix)] if "." in self.basename else self.name

    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes from `offset`: fewer only where the file ended when it was found."""
        size = min(size, self.size - offset)
        if size <= 0:
            return b""
        try:
            data = self._fetch(offset, size) if self.is_remote else self._load(offset, size)
        except Exception as error:  # each storage library has errors of its own
            raise _unreachable(self.name, error) from None
        if len(data) < size:
            raise self._changed("cut short")
        return data

    def gather(self, offsets: Sequence[int], size: int) -> list[bytes]:
        """`read` at many places. Remote ones are fetched side by side, and nothing between."""
        if not self.is_remote:
            return [self.read(offset, size) for offset in offsets]
        with _reaching(self.name):
            system, path = _file_system(self.name)
            stops = [min(offset + size, self.size) for offset in offsets]
            return system.cat_ranges([path] * len(stops), list(offsets), stops, on_error="raise")

    def starts_with(self, *signatures: bytes) -> bool:
        return not self.is_folder and self.read(0, 32).startswith(signatures)

    def open(self) -> io.BufferedReader:
        """A stream for other libraries. It holds no descriptor, so it need not be closed."""
        return io.BufferedReader(_Stream(self), 1 << 16)

    def fingerprint(self, pieces: int = HASHED // BLOCK, size: int = BLOCK) -> str:
        """A hash of the length and of evenly spread pieces, which cover a small file wholly."""
        offsets: Iterable[int] = range(0, self.size, size)
        if self.size > pieces * size:
            offsets = [(self.size - size) * piece // (pieces - 1) for piece in range(pieces)]
        digest = hashlib.sha256(str(self.size).encode())
        for offset in offsets:
            digest.update(self.read(offset, size))
        return digest.hexdigest()[:32]

    def holds(self, name: str) -> bool:
        """Whether this is a folder with something of that name in it."""
        with _reaching(self.name):
            if self.is_remote and self.is_folder:
                system, path = _file_system(self.name)
                return system.exists(f"{path}/{name}")
            return self.is_folder and Path(self.name, name).exists()

    def children(self) -> list["File"]:
        """What a folder holds, in natural order."""
        with _reaching(self.name):
            if self.is_remote:
                system, path = _file_system(self.name)
                entries = system.ls(path, detail=True, refresh=True)
                found = [
                    _remote(f"{self.name}/{entry['name'].rpartition('/')[2]}", entry)
                    for entry in entries
                    if entry["name"].rstrip("/") != path
                ]
            else:
                with os.scandir(self.name) as entries:
                    found = [
                        _local(entry.path, entry.stat())
                        for entry in entries
                        if entry.is_file() or entry.is_dir()
                    ]
        return sorted(found, key=natural_order)

    def with_contents(self) -> "File":
        """A folder whose time stamp follows all that lies in it, however deep; a file as it is."""
        if not self.is_folder:
            return self
        inside = [child.with_contents() for child in self.children() if child.basename[0] != "."]
        listing = repr([(child.basename, child.size, child.modified) for child in inside])
        return replace(self, size=0, modified=hashlib.sha256(listing.encode()).hexdigest())

    def has_changed(self) -> bool:
        """Whether its size or time stamp is another by now. A folder must be `with_contents`."""
        now = find(self.name).with_contents()
        return (now.size, now.modified) != (self.size, self.modified)

    def require_unchanged(self) -> None:
        if self.has_changed():
            raise self._changed("changed") from None

    @contextmanager
    def unless_changed(self) -> Iterator[None]:
        """For libraries that open the path themselves: a failure is no damage if it has changed."""
        try:
            yield
        except Exception:
            self.require_unchanged()
            raise

    def _changed(self, how: str) -> InputError:
        return InputError(
            f"{self.name}: it was {how} while it was being read. Put the whole of it back, and "
            "give the same command again."
        )

    def _load(self, offset: int, size: int) -> bytes:
        descriptor = os.open(self.name, READING)  # a file object would cost a tenth of a ping
        try:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)

    def _fetch(self, offset: int, size: int) -> bytes:
        stream = _remote_stream(self, threading.get_ident())
        stream.seek(offset)
        return stream.read(size)


def find(location: str | os.PathLike[str]) -> File:
    """The file or folder at a path or an address such as `s3://bucket/key`."""
    name = os.fspath(location).removeprefix("file://")
    if re.search(r"://[^/]*@|://[^/]*:[^@]*@|://.*\?", name):
        raise InputError(
            "An input's address holds a user name, a password or a query. Give the plain "
            "address, and put credentials in the environment."
        )
    with _reaching(name):
        if "://" in name:
            system, path = _file_system(name)
            system.invalidate_cache(path)
            return _remote(name.rstrip("/"), system.info(path))
        local = Path(name).expanduser().absolute()
        if ".." in local.parts:
            local = local.resolve()
        status = local.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise InputError(f"{name}: a pipe or device cannot be read twice. Save it to a file first.")
    return _local(str(local), status)


def absolute(location: str | os.PathLike[str]) -> str:
    text = os.fspath(location)
    return text if "://" in text else os.path.normpath(Path(text).expanduser().absolute())


def natural_order(file: File) -> tuple[list[Any], str]:
    """A sort key under which frame9 comes before frame10."""
    parts = re.split(r"([0-9]+)", file.basename.casefold())
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], file.basename


class _Stream(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self.file, self.name, self.position = file, file.name, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(offset + (0, self.position, self.file.size)[whence], 0)
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self.file.read(self.position, len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def _local(name: str, status: os.stat_result) -> File:
    version = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    is_folder = stat.S_ISDIR(status.st_mode)
    return File(name, status.st_size, version, is_folder, str(status.st_mtime_ns))


def _remote(name: str, entry: dict[str, Any]) -> File:
    version = str(entry.get("ETag") or entry.get("mtime") or entry.get("created"))
    return File(name, entry.get("size") or 0, version, entry["type"] == "directory", version)


def _file_system(address: str) -> tuple[Any, str]:
    import fsspec

    return fsspec.url_to_fs(address)


@lru_cache(maxsize=16 + 2 * (os.cpu_count() or 1))
def _remote_stream(file: File, thread: int) -> Any:
    """fsspec's file that reads ahead. It has one position, so each thread has its own."""
    from fsspec.spec import AbstractBufferedFile

    return AbstractBufferedFile(*_file_system(file.name), block_size=BLOCK, size=file.size)


@contextmanager
def _reaching(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _unreachable(name, error) from None


def _unreachable(name: str, error: Exception) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{name}: there is no such file or folder. Check the path.")
    if isinstance(error, ImportError):
        return InputError(f"{name}: {error}. For S3, install tilemosaic[s3].")
    cause = getattr(error, "strerror", None) or error
    remedy = "the address, and the credentials in the environment" if "://" in name else "its path"
    return InputError(f"{name}: it cannot be read ({cause}). Check {remedy} and its permissions.")
