"""Where an output goes: it appears whole or not at all, and replaces nothing unasked."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tilemosaic.errors import InputError
from tilemosaic.store.store import Store

TABLE_KEYS = ("nav_path", "poses_path", "control_path")  # of an entry of a store's inputs


@contextmanager
def delivered(
    output: str | os.PathLike[str], store: Store, *, overwrite: bool, sidecars: Sequence[str] = ()
) -> Iterator[Path]:
    """A path to write a file or a folder to, which becomes `output` if all goes well.

    `sidecars` name the files that are written beside that path, and are delivered with it.
    """
    if "://" in os.fspath(output):
        raise InputError("Exports and reports are written to a disk. Give a path, not an address.")
    path = Path(output).expanduser()
    places = [*map(path.with_name, sidecars), path]
    _check(places, store, overwrite=overwrite)
    # Not a TemporaryDirectory: on Windows, what is made in one stays private after it is moved.
    folder = path.with_name(f".tilemosaic-{secrets.token_hex(4)}.partial")
    try:
        (folder / "new").mkdir(parents=True)
        yield folder / "new" / path.name
        _check(places, store, overwrite=overwrite)
        for place in places:
            if (draft := folder / "new" / place.name).is_dir() and place.exists():
                place.rename(folder / "old")
            draft.replace(place)
    except OSError as error:
        raise InputError(
            f"{path}: it could not be written ({error.strerror or error}). "
            "Check the folder, its permissions and its free space."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _check(places: list[Path], store: Store, *, overwrite: bool) -> None:
    source = Path(store.address).resolve()
    for path in reversed(places):
        if path.resolve().is_relative_to(source) or source.is_relative_to(path.resolve()):
            raise InputError(f"{path}: the store itself is there. Choose a name outside the store.")
        if not path.exists():
            continue
        if _holds_input(path, store):
            raise InputError(f"{path}: the mosaic was made from this. Choose another name.")
        if not overwrite:
            raise InputError(
                f"{path}: it exists already. Choose another name, or pass --overwrite."
            )
        if path.is_dir() and not _is_export(path):
            raise InputError(
                f"{path}: this folder is not an earlier export, so it stays. Choose another name."
            )


def _holds_input(path: Path, store: Store) -> bool:
    """Whether it is, or holds, a file that the store was made from or would be made from again."""
    entries = store.attributes.get("inputs", [])
    named = [name for entry in entries for name in entry["paths"]]
    named += [entry.get(key) for entry in entries for key in TABLE_KEYS]
    named += [entry["read"].get("sensor") for entry in entries]
    frames = set(store.group("frames", ["source"]).get("source", ()))
    inputs = [Path(name) for name in {*named, *frames} if isinstance(name, str)]
    if path.is_dir():
        return any(each.resolve().is_relative_to(path.resolve()) for each in inputs)
    if any(each.exists() and each.samefile(path) for each in inputs):
        return True
    # A picture in an input folder is an input even if --frames passed it over.
    beside = any(each.is_dir() and each.samefile(path.parent) for each in inputs)
    if beside and path.suffix.lower() in {each.suffix.lower() for each in map(Path, frames)}:
        from tilemosaic.readers.files import find
        from tilemosaic.readers.images.pictures import is_export

        return not is_export(find(path))
    return False


def _is_export(folder: Path) -> bool:
    root = folder / "zarr.json"
    return (
        folder.name.lower().endswith(".ome.zarr")
        and root.is_file()
        and b'"ome"' in root.read_bytes()
    )
