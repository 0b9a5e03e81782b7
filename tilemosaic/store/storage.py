"""Keys and bytes, on a disk or in object storage. A key holds all of a write or none of it."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tilemosaic.errors import InputError

PARTIAL = ".partial"  # the ending of a file that a killed writer may leave


class Storage(Protocol):
    """Small when pickled, and safe to use from many threads."""

    @property
    def address(self) -> str: ...

    def get(self, key: str) -> bytes | None: ...

    def put(self, items: Mapping[str, bytes], *, wait: bool = True) -> None:
        """Write values. They survive a power cut once this returns; without `wait`, after `flush`.

        Chunks and receipts need not wait, because a resumed run checks them against checksums.
        """

    def flush(self) -> None: ...

    def create(self, key: str, value: bytes) -> bool:
        """Write a value unless the key exists, and say whether it was written."""

    def list_keys(self, folder: str = "") -> Iterator[str]:
        """All keys in a folder and below it."""

    def delete(self, keys: Iterable[str]) -> None: ...

    def move(self, moves: Mapping[str, str]) -> None:
        """Give values new keys. If it is cut short, each value has at least one of its two."""

    def free_bytes(self) -> float: ...

    def remove(self) -> None:
        """Delete everything."""


def storage_at(address: str | os.PathLike[str]) -> Storage:
    if not isinstance(address, str | os.PathLike):
        raise InputError(f"A {type(address).__name__} is not a store. Give its path or address.")
    text = os.fspath(address)
    if "://" not in text:
        return Disk(Path(text).expanduser().absolute())
    if "@" in text.split("/")[2] or "?" in text:
        raise InputError(
            "The store's address holds a credential, which would end up in logs. Give the plain "
            "address, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment."
        )
    return ObjectStorage(text.rstrip("/"))


@dataclass(frozen=True)
class Disk:
    root: Path
    durable: bool = True  # scratch space need not wait for the disk

    @property
    def address(self) -> str:
        return str(self.root)

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def put(self, items: Mapping[str, bytes], *, wait: bool = True) -> None:
        ending = f".{secrets.token_hex(4)}{PARTIAL}"
        partials = {self._prepared(key + ending): self.root / key for key in items}
        try:
            for partial, value in zip(partials, items.values(), strict=True):
                with partial.open("wb") as file:
                    file.write(value)
                    if self.durable and hasattr(os, "posix_fadvise"):  # starts the disk, unwaited
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            self._sync(partials if wait else ())
            for partial, path in partials.items():
                partial.replace(path)
        except OSError:
            for partial in partials:
                partial.unlink(missing_ok=True)
            raise
        self._sync_folders(partials.values() if wait else ())

    def flush(self) -> None:
        files = [self.root / key for key in self.list_keys() if not key.endswith(PARTIAL)]
        with ThreadPoolExecutor(8) as pool:  # a disk commits requests that wait together at once
            list(pool.map(self._sync, (files[start::8] for start in range(8))))
        self._sync_folders(files)

    def create(self, key: str, value: bytes) -> bool:
        try:
            with self._prepared(key).open("xb") as file:
                file.write(value)
        except FileExistsError:
            return False
        return True

    def list_keys(self, folder: str = "") -> Iterator[str]:
        for parent, _, names in os.walk(self.root / folder):
            base = Path(parent).relative_to(self.root).as_posix()
            yield from (name if base == "." else f"{base}/{name}" for name in names)

    def delete(self, keys: Iterable[str]) -> None:
        paths = [self.root / key for key in keys]
        for path in paths:
            path.unlink(missing_ok=True)
        self._sync_folders(paths)

    def move(self, moves: Mapping[str, str]) -> None:
        for old, new in moves.items():
            (self.root / old).replace(self._prepared(new))
        self._sync_folders(self.root / key for key in (*moves, *moves.values()))

    def free_bytes(self) -> float:
        nearest = next(path for path in (self.root, *self.root.parents) if path.exists())
        return shutil.disk_usage(nearest).free

    def remove(self) -> None:
        shutil.rmtree(self.root)

    def _prepared(self, key: str) -> Path:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _sync(self, paths: Iterable[Path], mode: int = os.O_RDWR) -> None:
        for path in paths if self.durable else ():
            descriptor = os.open(path, mode)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _sync_folders(self, files: Iterable[Path]) -> None:
        for folder in {file.parent for file in files}:
            with suppress(OSError):  # Windows and some network disks cannot sync a folder
                self._sync([folder], os.O_RDONLY)


@dataclass(frozen=True)
class ObjectStorage:
    """Reached through fsspec, which finds its credentials in each process's own environment."""

    address: str

    def get(self, key: str) -> bytes | None:
        with self._reached() as (system, root), suppress(FileNotFoundError):
            return system.cat_file(root + key)
        return None

    def put(self, items: Mapping[str, bytes], *, wait: bool = True) -> None:
        with self._reached() as (system, root):
            system.pipe({root + key: value for key, value in items.items()})

    def flush(self) -> None:
        """An object is safe once it is written."""

    def create(self, key: str, value: bytes) -> bool:
        with self._reached() as (system, root), suppress(FileExistsError):
            system.pipe_file(root + key, value, mode="create")
            return True
        return False

    def list_keys(self, folder: str = "") -> Iterator[str]:
        with self._reached() as (system, root):
            return iter([path.removeprefix(root) for path in system.find(root + folder)])

    def delete(self, keys: Iterable[str]) -> None:
        with self._reached() as (system, root):
            _side_by_side(system.rm_file, [(root + key,) for key in keys])

    def move(self, moves: Mapping[str, str]) -> None:
        with self._reached() as (system, root):
            _side_by_side(system.cp_file, [(root + old, root + new) for old, new in moves.items()])
        self.delete(moves)

    def free_bytes(self) -> float:
        return float("inf")

    def remove(self) -> None:
        self.delete(self.list_keys())

    @contextmanager
    def _reached(self) -> Iterator[tuple[Any, str]]:
        """The file system, and the start of every path in the store."""
        import fsspec

        try:
            system, root = fsspec.url_to_fs(self.address, use_listings_cache=False)
            yield system, f"{root}/"
        except Exception as error:  # every back end has errors of its own
            raise InputError(
                f"{self.address} cannot be reached: {str(error).rstrip('.')}. Check the address, "
                "the credentials in the environment, and that the s3 extra is installed."
            ) from None


def _side_by_side(request: Callable[..., None], arguments: list[tuple[str, ...]]) -> None:
    """Make many requests; one whose key is gone has been made before."""

    def attempt(paths: tuple[str, ...]) -> None:
        with suppress(FileNotFoundError):
            request(*paths)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(attempt, arguments))
