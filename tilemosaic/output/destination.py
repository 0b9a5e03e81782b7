"""Where an output goes: it appears whole or not at all, and replaces nothing unasked."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tilemosaic.errors import InputError
from tilemosaic.store.store import Store


@contextmanager
def delivered(output: str | os.PathLike[str], store: Store, *, overwrite: bool) -> Iterator[Path]:
    """A path to write a file or a folder to, which becomes `output` if all goes well."""
    if "://" in os.fspath(output):
        raise InputError("Exports and reports are written to a disk. Give a path, not an address.")
    path = Path(output).expanduser()
    _check(path, store, overwrite=overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".tilemosaic-", path.parent) as folder:
            draft = Path(folder, "new")
            yield draft
            _check(path, store, overwrite=overwrite)
            if draft.is_dir() and path.exists():
                path.rename(Path(folder, "old"))
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path}: it could not be written ({error.strerror or error}). "
            "Check the folder, its permissions and its free space."
        ) from error


def _check(path: Path, store: Store, *, overwrite: bool) -> None:
    place, source = path.resolve(), Path(store.address).resolve()
    if place.is_relative_to(source) or source.is_relative_to(place):
        raise InputError(f"{path}: the store itself is there. Choose a name outside the store.")
    if path.exists() and not overwrite:
        raise InputError(f"{path}: it exists already. Choose another name, or pass --overwrite.")
    if path.is_dir() and not _is_export(path):
        raise InputError(
            f"{path}: this folder is not an earlier export, so it stays. Choose another name."
        )


def _is_export(folder: Path) -> bool:
    root = folder / "zarr.json"
    return (
        folder.name.lower().endswith(".ome.zarr")
        and root.is_file()
        and b'"ome"' in root.read_bytes()
    )
