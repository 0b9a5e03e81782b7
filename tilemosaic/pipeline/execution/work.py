"""Doing a stage: run the tasks that have no receipt.

Resuming, changing a late setting and adding a recording are all this one mechanism.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tilemosaic.geometry.grid import Window
from tilemosaic.pipeline.execution.runners import Call, Runner
from tilemosaic.pipeline.execution.versions import BEFORE_REPAIRS
from tilemosaic.store.damage import damage_under
from tilemosaic.store.layer import Layer
from tilemosaic.store.lease import Lease
from tilemosaic.store.receipts import FOLDER, Arrays, Receipt, fingerprint, receipts_in, revoke
from tilemosaic.store.store import TABLES, Store

Task = Callable[[], Arrays]  # picklable; what it returns goes into its receipt
Progress = Callable[[str, int, int], None]  # stage, tasks done, tasks in all
CHECKS = 8  # receipts checked in one task
SALT_SHOWN = 6  # digits of its salt with which a receipt's name starts
NOTE_INTERVAL = 2.0  # seconds between notes of progress in the store


@dataclass
class Work:
    """One run's hold on a store. `store` becomes the draft if there is one, so never keep it."""

    store: Store
    lease: Lease
    runner: Runner
    progress: Progress | None = None
    salts: Mapping[str, str] = field(default_factory=dict)  # see `stage_salts`
    attributes: dict[str, Any] = field(default_factory=dict)  # for the store, once it is laid out
    timings: dict[str, float] = field(default_factory=dict)
    _used: set[str] = field(default_factory=set)  # the keys of receipts
    _scope: str | None = None  # the name of the result that is being worked out
    _noted: float = 0.0

    def run(
        self, stage: str, fingerprints: Sequence[str], task_of: Callable[[int], Task]
    ) -> list[Receipt]:
        """One receipt for each fingerprint. `task_of(position)` is asked only for those missing.

        Tasks start in the order given, so the longest should come first.
        """
        receipts = self._receipts(stage, fingerprints)
        self._used.update(receipt.key for receipt in receipts)
        missing = {receipts[i]: i for i in self.missing(stage, fingerprints)}
        calls = (partial(_do, task_of(i), receipt, self.lease) for receipt, i in missing.items())
        self._call(stage, calls, len(receipts), done=len(receipts) - len(missing))
        return receipts

    def run_one(self, stage: str, fingerprint: str, task: Task) -> dict:
        """The result of a single task."""
        return self.run(stage, [fingerprint], lambda _: task)[0].load()

    def remember(self, stage: str, fingerprint: str, compute: Task) -> dict:
        """A result that is worked out here, from tasks of its own whose receipts it then replaces.

        It is kept so that a resumed run, on whatever machine, goes on from the very same numbers.
        """
        [receipt], outer = self._receipts(stage, [fingerprint]), self._scope
        if self.missing(stage, [fingerprint]):
            self._scope = receipt.fingerprint
            try:
                with self.scratch():
                    receipt.write(compute())
            finally:
                self._scope = outer
        self._used.add(receipt.key)
        return receipt.load()

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """The receipts of tasks run inside are kept only until the store is complete."""
        used = set(self._used)
        yield
        self._used = used

    def missing(self, stage: str, fingerprints: Sequence[str]) -> list[int]:
        """The positions of the fingerprints that have no receipt."""
        present = self._present(stage)
        receipts = enumerate(self._receipts(stage, fingerprints))
        return [position for position, receipt in receipts if receipt not in present]

    def revoke_damaged(self) -> bool:
        """Check all that is done against its checksums, and say whether any must be redone."""
        receipts, layers = receipts_in(self.store.storage), self.store.layers()
        batches = [receipts[start : start + CHECKS] for start in range(0, len(receipts), CHECKS)]
        self._call("checking", [partial(_check, each, layers) for each in batches], len(batches))
        return len(receipts_in(self.store.storage)) < len(receipts)

    def clear_for(
        self, stage: str, fingerprints: Sequence[str], occupied: Mapping[Layer, Set[Window]]
    ) -> None:
        """Remove the receipts of a stage that have lapsed, then the chunks of tiles now empty."""
        revoke(self.store.storage, self._present(stage) - set(self._receipts(stage, fingerprints)))
        for layer, tiles in occupied.items():
            layer.storage.delete(key for tile, key in layer.stored().items() if tile not in tiles)

    def revoke_unused(self, *, keep: Iterable[str] = ()) -> None:
        """Free the space of the receipts that this run had no use for.

        Those of the stages in `keep` stay for as long as their salt is the same.
        """
        storage = self.store.storage
        kept = (f"{stage}/{self.salts[stage][:SALT_SHOWN]}" for stage in keep)
        starts = tuple(f"{FOLDER}/{start}" for start in (f"{TABLES}/", *kept))
        unused = (each for each in receipts_in(storage) if each.key not in self._used)
        revoke(storage, (each for each in unused if not each.key.startswith(starts)))

    def _present(self, stage: str) -> set[Receipt]:
        self.store.storage.make_folder(f"{FOLDER}/{stage}")
        return set(receipts_in(self.store.storage, stage))

    def _receipts(self, stage: str, fingerprints: Sequence[str]) -> list[Receipt]:
        salt = self._scope if self._scope and stage not in BEFORE_REPAIRS else self._salt(stage)
        names = (salt[:SALT_SHOWN] + fingerprint(salt, each)[SALT_SHOWN:] for each in fingerprints)
        return [Receipt(self.store.storage, stage, name) for name in names]

    def _salt(self, stage: str) -> str:
        return self.salts.get(stage) or self.salts.get("") or fingerprint()

    def _call(self, stage: str, calls: Iterable[Call], total: int, *, done: int = 0) -> None:
        if done == total:
            return
        started, lock = time.perf_counter(), threading.Lock()

        def on_done() -> None:
            nonlocal done
            with lock:
                done += 1
                self._report(stage, done, total)

        self._report(stage, done, total, at_once=True)
        self.runner.run(calls, on_done)
        self.timings[stage] = self.timings.get(stage, 0) + time.perf_counter() - started

    def _report(self, stage: str, done: int, total: int, *, at_once: bool = False) -> None:
        if self.progress is not None:
            self.progress(stage, done, total)
        if at_once or time.monotonic() > self._noted + NOTE_INTERVAL:
            self._noted = time.monotonic()
            progress = {"stage": stage, "done": done, "total": total}
            Store(self.lease.fenced).write_note("progress", progress)


def _do(task: Task, receipt: Receipt, lease: Lease) -> None:
    lease.check()
    receipt.write(task())


def _check(receipts: list[Receipt], layers: dict[str, Layer]) -> None:
    revoke(receipts[0].storage, [each for each in receipts if damage_under(each, layers)])
