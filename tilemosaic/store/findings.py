"""Where a store keeps the user's findings. No run touches them.

Each change of a finding is a new file with the next revision number, which can be created only
once, and holds only the fields that changed. So writers need no lock and cannot overwrite each
other, and nothing is ever deleted.
"""

import json
import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from tilemosaic.store.storage import Storage

FOLDER = "work/findings"
KEY = re.compile(rf"{FOLDER}/([0-9a-f]+)\.(\d+)\.json")
PATIENCE = 25  # tries to read the newest revision


class Revision(NamedTuple):
    number: int
    fields: dict[str, Any] | None  # None if the finding was removed


def revisions_in(storage: Storage) -> dict[str, list[int]]:
    """The revision numbers of each finding, newest first."""
    numbers = defaultdict(list)
    for match in filter(None, map(KEY.fullmatch, storage.list_keys(FOLDER))):
        numbers[match[1]].append(int(match[2]))
    return {name: sorted(own, reverse=True) for name, own in numbers.items()}


def read_finding(storage: Storage, name: str, numbers: list[int]) -> Revision:
    """The newest number, with the fields that all the revisions add up to."""
    fields: dict[str, Any] | None = {}
    for number in reversed(numbers):
        changes = _changes(storage, _key(name, number), PATIENCE if number == numbers[0] else 1)
        fields = None if changes is None or fields is None else fields | changes
    return Revision(max(numbers, default=0), fields)


def _changes(storage: Storage, key: str, tries: int) -> dict[str, Any] | None:
    """A file that is not whole is still being written; or its writer was killed, and it is void."""
    for _ in range(tries):
        with suppress(ValueError):
            return json.loads(storage.get(key) or "")
        time.sleep(0.02)
    return {}


def write_finding(storage: Storage, name: str, revision: Revision) -> bool:
    """False if another writer has taken that revision."""
    key, text = _key(name, revision.number), json.dumps(revision.fields, indent=1).encode()
    if created := storage.create(key, text):
        storage.put({key: text})  # only `put` waits for the disk
    return created


def _key(name: str, number: int) -> str:
    return f"{FOLDER}/{name}.{number}.json"
