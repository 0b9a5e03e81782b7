"""What a store needs of the place where it lies."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol


class Storage(Protocol):
    """Small when pickled, and safe to use from many threads."""

    @property
    def address(self) -> str: ...

    def get(self, key: str) -> bytes | None: ...

    def list_keys(self, folder: str = "") -> Iterator[str]:
        """All keys in a folder and below it, whoever wrote them. A link to a folder is a key."""

    def has_folder(self) -> bool:
        """Whether a folder, even an empty one, is at the address."""

    def free_bytes(self) -> float: ...

    def put(self, items: Mapping[str, bytes], *, wait: bool = True) -> None:
        """Write values. They survive a power cut once this returns; without `wait`, after `flush`.

        Chunks and receipts need not wait, because a resumed run checks them against checksums.
        """

    def flush(self, keys: Iterable[str]) -> None: ...

    def create(self, key: str, value: bytes) -> bool:
        """Write a value unless the key exists, and say whether it was written."""

    def delete(self, keys: Iterable[str]) -> None: ...

    def copy(self, copies: Mapping[str, str]) -> None:
        """Give values a second key, without a second copy of the bytes where that is possible."""

    def move(self, moves: Mapping[str, str]) -> None:
        """Give values new keys. If it is cut short, at most one value is lost."""

    def make_folder(self, folder: str) -> None:
        """Make a folder that other machines will fill: NFS remembers one that it has not found."""

    def prune(self, folder: str) -> None:
        """Remove the empty folders in a folder, and the folder itself if that empties it."""

    def through(self, gate: str) -> "Storage":
        """The same storage, with every change passing through a folder, where there are folders.

        Whoever removes that folder stops all such changes, even one that has begun.
        """
