"""Doing a stage: run the tasks that have no receipt.

Resuming, changing a late setting and adding a recording are all this one mechanism.
"""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tilemosaic.pipeline.runners import Runner
from tilemosaic.store.lease import Lease
from tilemosaic.store.receipts import Arrays, Receipt, receipts_in, revoke
from tilemosaic.store.store import Store

Task = Callable[[], Arrays]  # picklable; what it returns goes into its receipt
Progress = Callable[[str, int, int], None]  # stage, tasks done, tasks in all
NOTE_INTERVAL = 2.0  # seconds between notes of progress in the store


@dataclass
class Work:
    """One run's hold on a store."""

    store: Store
    lease: Lease
    runner: Runner
    progress: Progress | None = None
    timings: dict[str, float] = field(default_factory=dict)
    tasks_run: int = 0
    _used: set[Receipt] = field(default_factory=set)
    _noted: float = 0.0

    def run(
        self, stage: str, fingerprints: Sequence[str], task_of: Callable[[int], Task]
    ) -> list[Receipt]:
        """One receipt for each fingerprint. `task_of(position)` is asked only for those missing.

        Tasks start in the order given, so the longest should come first.
        """
        receipts = [Receipt(self.store.storage, stage, each) for each in fingerprints]
        self._used.update(receipts)
        present = set(receipts_in(self.store.storage, stage))
        missing = {receipt: i for i, receipt in enumerate(receipts) if receipt not in present}
        if not missing:
            return receipts
        started, done, lock = time.perf_counter(), len(receipts) - len(missing), threading.Lock()

        def on_done() -> None:
            nonlocal done
            with lock:
                done += 1
                self._report(stage, done, len(receipts))

        self._report(stage, done, len(receipts), at_once=True)
        calls = (partial(_do, task_of(i), receipt, self.lease) for receipt, i in missing.items())
        self.runner.run(calls, on_done)
        self.tasks_run += len(missing)
        self.timings[stage] = self.timings.get(stage, 0) + time.perf_counter() - started
        return receipts

    def run_one(self, stage: str, fingerprint: str, task: Task) -> dict:
        """The result of a single task."""
        return self.run(stage, [fingerprint], lambda _: task)[0].load()

    def revoke_others(self, stage: str, fingerprints: Sequence[str]) -> None:
        """Before chunks are written again, the receipts for their old content must go."""
        wanted, present = set(fingerprints), receipts_in(self.store.storage, stage)
        revoke(self.store.storage, (each for each in present if each.fingerprint not in wanted))

    def revoke_unused(self) -> None:
        """Free the space of the receipts that this run had no use for."""
        revoke(self.store.storage, set(receipts_in(self.store.storage)) - self._used)

    def _report(self, stage: str, done: int, total: int, *, at_once: bool = False) -> None:
        if self.progress:
            self.progress(stage, done, total)
        if at_once or time.monotonic() > self._noted + NOTE_INTERVAL:
            self._noted = time.monotonic()
            self.store.write_note("progress", {"stage": stage, "done": done, "total": total})


def _do(task: Task, receipt: Receipt, lease: Lease) -> None:
    lease.check()
    receipt.write(task())
