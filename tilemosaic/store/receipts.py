"""Receipts: each says that one task is done, and holds the arrays that the task returned.

A receipt is named by the fingerprint of all that went into its task. So what is done is known from
one listing, and a task whose input has changed simply has no receipt.
"""

import hashlib
import io
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.store.storage import PARTIAL, Storage

FOLDER = "work/receipts"
Arrays = Mapping[str, np.ndarray]


def fingerprint(*parts: object) -> str:
    """A digest of arrays, of receipts, and of values whose `repr` tells all about them."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part.fingerprint if isinstance(part, Receipt) else part).encode())
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Receipt:
    """A handle that is small when pickled, so that a task can load what another has made."""

    storage: Storage
    stage: str
    fingerprint: str

    @property
    def key(self) -> str:
        return f"{FOLDER}/{self.stage}/{self.fingerprint}"

    def write(self, arrays: Arrays, *, wait: bool = False) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self.storage.put({self.key: buffer.getvalue()}, wait=wait)

    def load(self, *names: str) -> dict[str, np.ndarray]:
        """The named arrays, or all."""
        try:
            with np.load(io.BytesIO(self.storage.get(self.key) or b"")) as arrays:
                return {name: arrays[name] for name in names or arrays.files}
        except (EOFError, KeyError, NotImplementedError, ValueError, zipfile.BadZipFile):
            address = self.storage.address
            raise InputError(
                f"{address}: the receipt {self.key} is damaged or missing. "
                f"Run `tilemosaic resume {address}` to mend it."
            ) from None


def receipts_in(storage: Storage, stage: str = "") -> list[Receipt]:
    """The receipts of one stage, or of all."""
    keys = (key for key in storage.list_keys(f"{FOLDER}/{stage}") if not key.endswith(PARTIAL))
    return [Receipt(storage, *key.split("/")[-2:]) for key in keys]


def revoke(storage: Storage, receipts: Iterable[Receipt]) -> None:
    storage.delete([receipt.key for receipt in receipts])
