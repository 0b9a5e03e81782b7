"""Bringing a store to a request, and what is left if that fails."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.pipeline.build import build
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.execution.process import machine_memory
from tilemosaic.pipeline.execution.runners import runner_for
from tilemosaic.pipeline.execution.versions import BEFORE_REPAIRS, VERSIONS, stage_salts
from tilemosaic.pipeline.execution.work import Progress, Work
from tilemosaic.pipeline.jobs.recorded import Request
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.plan import Plan, parse_size
from tilemosaic.pipeline.settings import Settings
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.stamps import edited
from tilemosaic.store.damage import damaged_metadata, missing_chunks
from tilemosaic.store.draft import commit_draft, discard_draft, finish_commit
from tilemosaic.store.lease import Lease, leased
from tilemosaic.store.store import Store

if TYPE_CHECKING:
    from distributed import Client

SOURCES_CHECKED = 4  # on each worker, at the start
WORTH_KEEPING = 20.0  # seconds of work after which a refused run leaves its receipts for the next


@dataclass(frozen=True)
class Resources:
    """Where and with what a job runs. None of this has a say in the result."""

    workers: int | None = None
    scheduler: str | None = None
    client: "Client | None" = None
    memory: str | float | None = None
    progress: Progress | None = None
    announce: Callable[[Plan], None] = lambda plan: None

    def __post_init__(self) -> None:
        if self.progress is not None and not callable(self.progress):
            raise TypeError("progress takes a function of the stage, its tasks done, and in all.")


@dataclass(frozen=True)
class Job:
    """A store as a command found it."""

    store: Store
    resources: Resources
    held: Request | None
    latest: Request | None
    is_overwriting: bool  # the latest request is an overwrite, and has not been met

    @classmethod
    def on(cls, store: Store, resources: Resources) -> Self:
        held, latest = Request.held_by(store), Request.latest(store) if store.exists else None
        met = store.complete and held == latest
        overwriting = not met and bool((store.read_note("request") or {}).get("overwrite"))
        return cls(store, resources, held, latest, overwriting)

    def carry_out(
        self, before: Request | None, parts: list[Part], settings: Settings, overwrite: bool = False
    ) -> Store:
        """`before` is the request whose receipts may be used."""
        resources, entries = self.resources, [part.entry for part in parts]
        memory = machine_memory() if resources.memory is None else parse_size(resources.memory)
        request = before.renewed(settings, entries) if before else Request.first(settings, entries)
        # Stages see exclusions in each frame's digest, and so redo only what those frames touch.
        whole = [replace(entry, excluded=None).fingerprint for entry in entries]
        salts = stage_salts(settings, request.generation, whole)
        with (
            runner_for(resources.workers, resources.scheduler, resources.client) as runner,
            self._recorded(request, parts, overwrite) as lease,
        ):
            store = Store(lease.fenced)
            work = Work(store, lease, runner, resources.progress, salts)
            runner.check(partial(_reach, lease, [_some_of(part.frames) for part in parts]))
            finish_commit(store)
            damaged = work.revoke_damaged() or damaged_metadata(store)
            if store.complete and (damaged or missing_chunks(store)):
                store.update(complete=False)
            if not (store.complete and request.is_laid_out_in(store)):
                notes = [] if overwrite else self._why_again(request)
                work.attributes = request.to_json() | {"notes": notes}
                build(work, parts, settings, memory, resources.announce)
                _finish(work, store, parts)
            discard_draft(store)
        return self.store

    @contextmanager
    def _recorded(self, request: Request, parts: list[Part], overwrite: bool) -> Iterator[Lease]:
        """Note the request in the store; and take it back if it is refused before lay-out."""
        storage, started = self.store.storage, time.monotonic()
        had_folder = storage.has_folder()
        with leased(storage) as lease:
            if Job.on(self.store, self.resources) != self:
                raise InputError(
                    f"{storage.address}: another run changed the store while this one was "
                    "starting. Give the command again."
                )
            store = Store(lease.fenced)
            before, fresh = store.read_note("request"), not store.exists
            for part in parts:
                part.keep_tables(store)
            note = {"store": store.address, "overwrite": overwrite}
            store.write_note("request", request.to_json() | note)
            if fresh:
                store.create()
            try:
                yield lease
            except InputError:
                if lease.is_held and not request.is_laid_out_in(store):
                    store.write_note("request", None if fresh else before)
                    if fresh and time.monotonic() < started + WORTH_KEEPING:
                        store.remove()
                        lease.erase()
                        storage.prune("work" if had_folder else "")
                raise

    def _why_again(self, request: Request) -> list[str]:
        """Notes on work that was done, and is done again though nobody asked."""
        if not (before := self.held or self.latest):
            return []
        notes = [
            f"{', '.join(entry.paths) or 'The array'} had been written to since the last run, so "
            "everything was computed again."
            for entry in before.edited_among(request.entries)
        ]
        if changed := [name for name in VERSIONS if before.versions.get(name) != VERSIONS[name]]:
            notes.append(
                "Another version of tilemosaic began this store. All stages from "
                f"`{changed[0]}` on work differently now, and were computed again."
            )
        return notes


def _finish(work: Work, store: Store, parts: list[Part]) -> None:
    if names := [name for part in parts for name in edited(part.frames)]:
        raise InputError(
            f"{names[0]} was written to while it was being read, so the mosaic may mix its old "
            "and new frames. Wait until it is whole, and run again with --overwrite."
        )
    if work.store != store:
        commit_draft(store)
        work.store = store
    to_be_repaired = store.attributes.get("verdict") == "doubtful"
    work.revoke_unused(keep=BEFORE_REPAIRS if to_be_repaired else ())
    store.finish(timings={stage: round(seconds, 3) for stage, seconds in work.timings.items()})


def _some_of(frames: Frames) -> Frames:
    firsts = np.unique(frames.table["source"], return_index=True)[1]
    return frames.take(evenly_spaced(firsts, SOURCES_CHECKED))


def _reach(lease: Lease, inputs: list[Frames]) -> None:
    lease.check()
    for frames in inputs:
        for _ in frames:
            pass
