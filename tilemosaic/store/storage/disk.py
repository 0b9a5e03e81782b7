"""A store in a folder."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from tilemosaic.errors import InputError

Result = TypeVar("Result")
PAUSES = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)  # seconds, while a file is held open


@dataclass(frozen=True)
class Disk:
    root: Path
    durable: bool = True  # scratch space need not wait for the disk
    gate: str | None = None  # see `through`

    @property
    def address(self) -> str:
        return str(self.root)

    def get(self, key: str) -> bytes | None:
        path = self.root / key
        try:
            return _on_windows_patiently(path.read_bytes)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG):
                raise
            raise InputError(
                f"{path} cannot be read ({error.strerror}). Check the path and its permissions."
            ) from None

    def list_keys(self, folder: str = "") -> Iterator[str]:
        for parent, folders, names in os.walk(self.root / folder):
            base = Path(parent).relative_to(self.root).as_posix()
            names += [name for name in folders if Path(parent, name).is_symlink()]
            yield from (name if base == "." else f"{base}/{name}" for name in names)

    def has_folder(self) -> bool:
        return self.root.is_dir()

    def free_bytes(self) -> float:
        nearest = next(path for path in (self.root, *self.root.parents) if path.exists())
        return shutil.disk_usage(nearest).free

    def put(self, items: Mapping[str, bytes], *, wait: bool = True) -> None:
        with self._partials(items) as partials:
            for path, value in zip(partials, items.values(), strict=True):
                with path.open("wb") as file:
                    file.write(value)
                    if self.durable and hasattr(os, "posix_fadvise"):  # starts the disk, unwaited
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            self._sync(partials if wait else ())
            for path, key in zip(partials, items, strict=True):
                _patiently(partial(path.replace, self._prepared(key)))
        self._sync_folders(items if wait else ())

    def flush(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        shares = ([self.root / key for key in keys[start::8]] for start in range(8))
        with ThreadPoolExecutor(8) as pool:  # a disk commits requests that wait together at once
            list(pool.map(self._sync, shares))
        self._sync_folders(keys)

    def create(self, key: str, value: bytes) -> bool:
        if self.root.is_symlink():  # to a folder that may not be there yet
            self.root.resolve().mkdir(exist_ok=True)
        path = self._prepared(key)
        try:
            with path.open("xb") as file:
                file.write(value)
        except FileExistsError:
            return False
        return True

    def delete(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        for key in keys:
            path = self.root / key
            if self.gate is None:
                _patiently(partial(path.unlink, missing_ok=True))
            elif os.path.lexists(path):
                with self._partials([key]) as (passing,):
                    _patiently(partial(path.replace, passing))
        self._sync_folders(keys)

    def copy(self, copies: Mapping[str, str]) -> None:
        """No file is ever changed in place, so a hard link serves as a copy."""
        self._pass_on(copies, _link_or_copy)

    def move(self, moves: Mapping[str, str]) -> None:
        self._pass_on(moves, Path.replace)
        self._sync_folders([*moves, *moves.values()])

    def make_folder(self, folder: str) -> None:
        (self.root / folder).mkdir(parents=True, exist_ok=True)

    def prune(self, folder: str) -> None:
        for parent, _, _ in os.walk(self.root / folder, topdown=False):
            with suppress(OSError):  # it is not empty
                Path(parent).rmdir()

    def through(self, gate: str) -> Self:
        return replace(self, gate=gate)

    def _pass_on(self, pairs: Mapping[str, str], take: Callable[[Path, Path], object]) -> None:
        for old, new in pairs.items():
            with self._partials([new]) as (passing,):
                _patiently(partial(take, self.root / old, passing))
                _patiently(partial(passing.replace, self._prepared(new)))

    @contextmanager
    def _partials(self, keys: Iterable[str]) -> Iterator[list[Path]]:
        """For each key, a path for its value while that is on its way. None is left behind."""
        paths = [
            self.root / self.gate / name if self.gate else self._prepared(f"{key}.{name}")
            for key in keys
            for name in [f"{secrets.token_hex(8)}.partial"]
        ]
        try:
            yield paths
        finally:
            for path in paths:
                with suppress(OSError):
                    path.unlink()

    def _prepared(self, key: str) -> Path:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _sync(self, paths: Iterable[Path]) -> None:
        mode = os.O_RDWR if os.name == "nt" else os.O_RDONLY
        for path in paths if self.durable else ():
            descriptor = _on_windows_patiently(partial(os.open, path, mode))
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _sync_folders(self, keys: Iterable[str]) -> None:
        if os.name == "nt":  # it cannot open a folder
            return
        for folder in {key.rpartition("/")[0] for key in keys}:
            with suppress(OSError):  # nor can some network disks sync one
                self._sync([self.root / folder])


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # FAT and some network disks have no hard links
        shutil.copyfile(source, target)


def _patiently(action: Callable[[], Result]) -> Result:
    """Windows refuses to touch a file for as long as a virus scanner or a viewer holds it open."""
    for pause in PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def _on_windows_patiently(opening: Callable[[], Result]) -> Result:
    """Elsewhere, a refusal to open a file is final."""
    return _patiently(opening) if os.name == "nt" else opening()
