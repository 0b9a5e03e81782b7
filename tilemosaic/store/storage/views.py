"""A run's view of a storage: one folder of it, and changes only while the run may make them."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from tilemosaic.errors import InputError, NoSpaceError
from tilemosaic.store.storage.protocol import Storage


@dataclass(frozen=True)
class View:
    """A `Storage` whose keys count from `prefix`."""

    whole: Storage
    prefix: str = ""  # ends in a slash
    check: Callable[[], None] | None = None  # raises if no change may be made

    @property
    def address(self) -> str:
        return self.whole.address

    def get(self, key: str) -> bytes | None:
        return self.whole.get(self.prefix + key)

    def list_keys(self, folder: str = "") -> Iterator[str]:
        keys = self.whole.list_keys((self.prefix + folder).rstrip("/"))
        return (key.removeprefix(self.prefix) for key in keys)

    def has_folder(self) -> bool:
        return self.whole.has_folder()

    def free_bytes(self) -> float:
        return self.whole.free_bytes()

    def put(self, items: Mapping[str, bytes], *, wait: bool = True) -> None:
        if items:
            with self._changing():
                self.whole.put({self.prefix + k: value for k, value in items.items()}, wait=wait)

    def flush(self, keys: Iterable[str]) -> None:
        with self._changing():
            self.whole.flush(self.prefix + key for key in keys)

    def create(self, key: str, value: bytes) -> bool:
        with self._changing():
            return self.whole.create(self.prefix + key, value)

    def delete(self, keys: Iterable[str]) -> None:
        if doomed := [self.prefix + key for key in keys]:
            with self._changing():
                self.whole.delete(doomed)

    def copy(self, copies: Mapping[str, str]) -> None:
        with self._changing():
            self.whole.copy(self._pairs(copies))

    def move(self, moves: Mapping[str, str]) -> None:
        with self._changing():
            self.whole.move(self._pairs(moves))

    def make_folder(self, folder: str) -> None:
        with write_errors(self.address):
            self.whole.make_folder(self.prefix + folder)

    def prune(self, folder: str) -> None:
        with self._changing():
            self.whole.prune(self.prefix + folder)

    def through(self, gate: str) -> Self:
        return replace(self, whole=self.whole.through(self.prefix + gate))

    def _pairs(self, pairs: Mapping[str, str]) -> dict[str, str]:
        return {self.prefix + old: self.prefix + new for old, new in pairs.items()}

    @contextmanager
    def _changing(self) -> Iterator[None]:
        check = self.check or (lambda: None)
        check()
        with write_errors(self.address):
            try:
                yield
            except FileNotFoundError:
                check()  # another run may have closed the gate
                raise


@contextmanager
def write_errors(address: str) -> Iterator[None]:
    """Explain why a store cannot be written. Nothing but the writing may happen inside."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise NoSpaceError(
                f"{address}: the disk is full. Nothing is lost: free some space, and give "
                "the same command again."
            ) from None
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            cause = str(error.strerror)
        elif error.errno in (errno.ENOTDIR, errno.ENOENT, errno.EEXIST, errno.ELOOP):
            cause = f"{error.filename} is not there, is a file, or is a link that leads nowhere"
        else:
            raise
        raise InputError(
            f"{address} cannot be written ({cause}). Choose a place that you may write to."
        ) from None
