"""`run`, `resume` and `add`: what each may do to a store, and what it leaves if it fails."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tilemosaic.errors import InputError, NoSpaceError
from tilemosaic.pipeline.build import build
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.execution.runners import machine_memory, runner_for
from tilemosaic.pipeline.execution.work import Progress, Work
from tilemosaic.pipeline.jobs.moved import found_again
from tilemosaic.pipeline.jobs.request import Location, Part, Request
from tilemosaic.pipeline.limits import check_pixel_size
from tilemosaic.pipeline.plan import Plan, parse_size
from tilemosaic.pipeline.settings import Settings
from tilemosaic.readers.frames import Frames
from tilemosaic.store.damage import damaged_metadata
from tilemosaic.store.lease import Lease, leased
from tilemosaic.store.storage import storage_at
from tilemosaic.store.store import Store

if TYPE_CHECKING:
    from distributed import Client

SOURCES_CHECKED = 4  # on each worker, at the start
WORTH_KEEPING = 20.0  # seconds of work after which a refused run leaves its receipts for the next


@dataclass(frozen=True, kw_only=True)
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


def run(
    part: Part, address: Location, settings: Settings, resources: Resources, *, overwrite: bool
) -> Store:
    store = Store(storage_at(address))
    check_pixel_size(part.frames, settings)
    if store.exists:
        stored = Request.of(Store.open(address))
        if stored and not overwrite and (difference := _difference(part, stored)):
            raise InputError(
                f"{store.address} was made from {difference}. Choose another store, replace it "
                "with --overwrite, or extend it with `tilemosaic add`."
            )
    elif not store.is_vacant:
        raise InputError(
            f"{store.address} exists and is not a tilemosaic store, so it is never replaced. "
            "Choose another path."
        )
    return _carry_out(store, [part], settings, resources)


def resume(address: Location, resources: Resources, inputs: Any = None) -> Store:
    store = Store.open(address)
    request = _request_of(store)
    return _carry_out(
        store, found_again(store, request.entries, inputs), request.settings, resources
    )


def add(
    address: Location, inputs: Any, resources: Resources, earlier: Any = None, **options: Any
) -> Store:
    """`options` are those of `Part.open`; the sensor file is the last one used, unless given."""
    store = Store.open(address)
    request = _request_of(store)
    # An add that was stopped before it changed anything gives way to this one.
    entries = request.entries[: len(store.attributes.get("inputs", request.entries))]
    if options.get("sensor") is None and not isinstance(inputs, Frames):
        options["sensor"] = entries[-1].read.get("sensor")
    part = Part.open(inputs, **options)
    same = (part.entry.content, part.entry.selection) == (
        entries[-1].content,
        entries[-1].selection,
    )
    # The last recording again takes its own place: that resumes it, or corrects its options.
    parts = found_again(store, entries[:-1] if same and len(entries) > 1 else entries, earlier)
    _check_addable(store, [each.frames for each in parts], part.frames)
    return _carry_out(store, [*parts, part], request.settings, resources)


def _check_addable(store: Store, earlier: list[Frames], frames: Frames) -> None:
    held = np.concatenate([each.identities() for each in earlier])
    if (twice := np.isin(frames.identities(), held)).any():
        name = frames.sources[frames.table["source"][twice.argmax()]].name
        raise InputError(
            f"{name}: {store.address} holds these frames already. Add only new ones, or finish "
            "the store with `tilemosaic resume`."
        )
    old, new = (
        next((frame.samples.dtype for frame in each if not frame.damaged), np.dtype("f4"))
        for each in (earlier[0], frames)
    )
    if old != new and "f" not in old.kind + new.kind:
        raise InputError(
            f"{frames.sources[0].name}: it has {8 * new.itemsize} bits, and the frames of "
            f"{store.address} have {8 * old.itemsize}. Make the mosaic anew from all the inputs "
            "with `tilemosaic run`, which brings them to one scale."
        )


def _difference(part: Part, stored: Request) -> str | None:
    first, *added = stored.entries
    if added:
        names = "; ".join(", ".join(entry.paths) or "arrays" for entry in added)
        return f"more inputs: {names} came with `tilemosaic add`, and `resume` finishes it"
    return part.entry.difference_from(first)


def _request_of(store: Store) -> Request:
    if request := Request.of(store):
        return request
    raise InputError(
        f"{store.address}: the run was stopped before it began. Give its `tilemosaic run` again."
    )


def _carry_out(store: Store, parts: list[Part], settings: Settings, resources: Resources) -> Store:
    memory = machine_memory() if resources.memory is None else parse_size(resources.memory)
    request = Request(settings, [part.entry for part in parts])
    with (
        _disk_errors(store),
        runner_for(resources.workers, resources.scheduler, resources.client) as runner,
        leased(store.storage) as lease,
        _recorded(store, lease, request, parts),
    ):
        work = Work(store, lease, runner, resources.progress)
        runner.check(partial(_reach, lease, [_some_of(part.frames) for part in parts]))
        damaged = work.revoke_damaged() or bool(damaged_metadata(store))
        if damaged:
            store.update(complete=False)
        if not (store.complete and request.is_laid_out_in(store)):
            build(work, parts, settings, memory, resources.announce)
            lease.check()
            work.revoke_unused()
            store.storage.flush()
            timings = {stage: round(seconds, 3) for stage, seconds in work.timings.items()}
            store.update(complete=True, timings=timings)
    return store


@contextmanager
def _recorded(store: Store, lease: Lease, request: Request, parts: list[Part]) -> Iterator[None]:
    """Note the request in the store; and take it back if it is refused before anything changed."""
    before, fresh, started = store.read_note("request"), not store.exists, time.monotonic()
    for part in parts:
        part.keep_tables(store)
    store.write_note("request", request.to_json() | {"store": store.address})
    if fresh:
        store.create()
    try:
        yield
    except InputError:
        if lease.is_held and not request.is_laid_out_in(store):
            store.write_note("request", None if fresh else before)
            if fresh and time.monotonic() < started + WORTH_KEEPING:
                lease.remove_store()
        raise


@contextmanager
def _disk_errors(store: Store) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise NoSpaceError(
                f"{store.address}: the disk is full. Nothing is lost: free some space, and give "
                "the same command again."
            ) from None
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENOENT):
            raise InputError(
                f"{store.address} cannot be written ({error.strerror}). "
                "Choose a place that you may write to."
            ) from None
        raise


def _some_of(frames: Frames) -> Frames:
    firsts = np.unique(frames.table["source"], return_index=True)[1]
    return frames.take(evenly_spaced(firsts, SOURCES_CHECKED))


def _reach(lease: Lease, inputs: list[Frames]) -> None:
    lease.check()
    for frames in inputs:
        for _ in frames:
            pass
