"""A store in S3 or other object storage."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

from tilemosaic.errors import InputError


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

    def flush(self, keys: Iterable[str]) -> None:
        """An object is safe once it is written."""

    def create(self, key: str, value: bytes) -> bool:
        """Values must differ between writers: a write can land and yet seem to fail."""
        with self._reached() as (system, root):
            try:
                system.pipe_file(root + key, value, mode="create")
            except OSError:
                if (found := self.get(key)) is None:
                    raise
                return found == value
        return True

    def list_keys(self, folder: str = "") -> Iterator[str]:
        with self._reached() as (system, root):
            paths = system.find(root + folder)
        # Consoles and other tools mark a folder with an empty object, which holds no value.
        inside = (path for path in paths if path.startswith(f"{root}{folder}".rstrip("/") + "/"))
        return (path.removeprefix(root) for path in inside if not path.endswith("/"))

    def delete(self, keys: Iterable[str]) -> None:
        with self._reached() as (system, root):
            _side_by_side(system.rm_file, [(root + key,) for key in keys])

    def copy(self, copies: Mapping[str, str]) -> None:
        with self._reached() as (system, root):
            _side_by_side(system.cp_file, [(root + old, root + new) for old, new in copies.items()])

    def move(self, moves: Mapping[str, str]) -> None:
        self.copy(moves)
        self.delete(moves)

    def has_folder(self) -> bool:
        return False

    def free_bytes(self) -> float:
        return float("inf")

    def make_folder(self, folder: str) -> None:
        """There are no folders."""

    def prune(self, folder: str) -> None:
        """There are no folders."""

    def through(self, gate: str) -> Self:
        return self

    @contextmanager
    def _reached(self) -> Iterator[tuple[Any, str]]:
        """The file system, and the start of every path in the store."""
        import fsspec

        try:
            system, root = fsspec.url_to_fs(self.address, use_listings_cache=False)
            yield system, f"{root}/"
        except InputError:
            raise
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
