"""Receipts: each says that one task is done, and holds the arrays that the task returned.

A receipt is named by the fingerprint of all that went into its task. So what is done is known from
one listing, and a task whose input has changed simply has no receipt.
"""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from inspect import isfunction

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.store.storage import Storage

FOLDER = "work/receipts"
KEY = re.compile(rf"{FOLDER}/([^/]+)/([0-9a-f]{{32}})")
Arrays = Mapping[str, np.ndarray]


def fingerprint(*parts: object) -> str:
    """A digest of arrays, receipts and plain values, and of records and lists of these."""
    digest = hashlib.sha256()
    for part in parts:
        for piece in _pieces(part):
            digest.update(piece)
    return digest.hexdigest()[:32]


def _pieces(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, Receipt):
        value = value.fingerprint
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        value = value.tolist()
    elif is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    elif isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).ravel().view(np.uint8).data
    elif isinstance(value, list | tuple):
        yield f"{len(value)}:".encode()
        for item in value:
            yield from _pieces(item)
    elif isfunction(value) or type(value).__repr__ is object.__repr__:
        raise TypeError(f"The content of {value!r} cannot be told, so it has no fingerprint.")
    else:
        yield f"{value!r},".encode()


@dataclass(frozen=True)
class Receipt:
    """A handle that is small when pickled, so that a task can load what another has made."""

    storage: Storage
    stage: str
    fingerprint: str

    @property
    def key(self) -> str:
        return f"{FOLDER}/{self.stage}/{self.fingerprint}"

    @property
    def vouches_for_chunks(self) -> bool:
        """Whether it holds what `write_tiles` returned."""
        with suppress(InputError):
            return bool(self.load("layers", "chunks"))
        return False

    def write(self, arrays: Arrays, *, wait: bool = False) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self.storage.put({self.key: buffer.getvalue()}, wait=wait)

    def load(self, *names: str) -> dict[str, np.ndarray]:
        """The named arrays, or all."""
        try:
            with zipfile.ZipFile(io.BytesIO(self.storage.get(self.key) or b"")) as archive:
                held = [name.removesuffix(".npy") for name in archive.namelist()]
                return {name: _from_npy(archive.read(f"{name}.npy")) for name in names or held}
        except (EOFError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile):
            address = self.storage.address
            raise InputError(
                f"{address}: the receipt {self.key} is damaged or missing. "
                f"Run `tilemosaic resume {address}` to mend it."
            ) from None


def receipts_in(storage: Storage, stage: str = "") -> list[Receipt]:
    """The receipts of one stage, or of all."""
    matches = map(KEY.fullmatch, storage.list_keys(f"{FOLDER}/{stage}"))
    return [Receipt(storage, *match.groups()) for match in matches if match]


def revoke(storage: Storage, receipts: Iterable[Receipt]) -> None:
    storage.delete([receipt.key for receipt in receipts])


def _from_npy(data: bytes) -> np.ndarray:
    """`np.load` reads the header with `ast`, which fails at random in threads on Python 3.11."""
    start = 10 if data[6] == 1 else 12
    end = start + int.from_bytes(data[8:start], "little")
    literal = data[start:end].decode().translate(str.maketrans("'()", '"[]'))
    literal = literal.replace(": False", ": false").replace(": True", ": true")
    header = json.loads(re.sub(r",\s*([]}])", r"\1", literal))
    dtype, order = np.lib.format.descr_to_dtype(header["descr"]), header["fortran_order"]
    return np.ndarray(header["shape"], dtype, data, end, order="F" if order else "C").copy("K")
