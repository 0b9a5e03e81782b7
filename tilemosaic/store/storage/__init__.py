"""Keys and bytes, on a disk or in object storage. A key holds all of a write or none of it."""

import os
from pathlib import Path

from tilemosaic.errors import InputError
from tilemosaic.store.storage.disk import Disk
from tilemosaic.store.storage.objects import ObjectStorage
from tilemosaic.store.storage.protocol import Storage

__all__ = ["Disk", "ObjectStorage", "Storage", "storage_at"]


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
