"""What an output is made from: a store, or a dataset that a call returned."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

from tilemosaic.errors import InputError
from tilemosaic.store import comparison, damage
from tilemosaic.store.store import Store

if TYPE_CHECKING:
    import xarray as xr

Source: TypeAlias = "Store | str | os.PathLike[str] | xr.Dataset"


@contextmanager
def opened(source: Source) -> Iterator[tuple[Store, Store]]:
    """The store to read, and the one that it came from, whose place and inputs are protected."""
    if isinstance(source, Store | str | os.PathLike):
        store = source if isinstance(source, Store) else Store.open(source)
        require_whole(store)
        yield store, store
    else:
        from tilemosaic.output.datasets import as_store

        with as_store(source) as (store, origin):
            require_whole(origin)
            yield store, origin


def require_whole(store: Store) -> None:
    """Refuse a store that says it is finished, and has lost chunks."""
    if not store.complete:
        return
    compared = comparison.is_comparison(store.attributes)
    if missing := (comparison if compared else damage).missing_chunks(store):
        remedy = "compare` again with --overwrite" if compared else f"resume {store.address}`"
        raise InputError(
            f"{store.address}: {len(missing):,} of its chunks are missing, such as {missing[0]}. "
            f"Copy the store again, or give `tilemosaic {remedy}."
        )
