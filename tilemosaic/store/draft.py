"""The draft: a store inside a finished one, in which its successor is built.

It starts with the chunks and receipts of the finished store, so it is built like any other. Only
when it is whole does it take the other's place, which takes no longer than renaming its files.
"""

from tilemosaic.store import inventory
from tilemosaic.store.inventory import ROOT
from tilemosaic.store.storage.views import View
from tilemosaic.store.store import Store

FOLDER = "work/draft"
PREFIX = f"{FOLDER}/store/"  # a level down, where Zarr does not look for members of `work`


def draft_of(store: Store) -> Store:
    """It may not exist."""
    return Store(View(store.storage, PREFIX))


def begin_draft(store: Store, *, with_tiles: bool) -> Store:
    discard_draft(store)
    storage, draft = store.storage, draft_of(store)
    if with_tiles:
        keys = [*store.tile_keys(), *inventory.working_keys(storage)]
        storage.copy({key: PREFIX + key for key in keys})
    draft.create(**{"layout": store.attributes["layout"]} if with_tiles else {})
    return draft


def discard_draft(store: Store) -> None:
    storage = draft_of(store).storage
    if keys := [key for key in storage.list_keys() if not inventory.LITTER.fullmatch(key)]:
        storage.delete([ROOT])  # first, since without it the rest counts for nothing
        storage.delete(keys)
        store.storage.prune(FOLDER)


def commit_draft(store: Store) -> None:
    """Put the draft in the store's place. The store is left unfinished."""
    draft = draft_of(store)
    keys = [ROOT, *inventory.checksums(draft.storage)]
    values = {key: draft.storage.get(key) or b"" for key in keys}
    store.check_room_for(values)
    store.update(complete=False)
    store.storage.delete(set(store.tile_keys()) - set(draft.tile_keys()))
    store.replace_metadata(values)
    store.write_note("commit", True)
    finish_commit(store)


def finish_commit(store: Store) -> None:
    """Carry on with a commit that has begun, if one has."""
    if store.read_note("commit"):
        draft = draft_of(store)
        keys = [*draft.tile_keys(), *inventory.working_keys(draft.storage)]
        store.storage.move({PREFIX + key: key for key in keys})
        discard_draft(store)
        store.storage.delete([inventory.note_key("commit")])
