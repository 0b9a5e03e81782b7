"""`run`, `resume` and `add`: which request each makes of a store, and which it refuses."""

import secrets
from dataclasses import replace
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.pipeline.jobs.carrying_out import Job, Resources
from tilemosaic.pipeline.jobs.moved import found_again
from tilemosaic.pipeline.jobs.recorded import Entry, Request
from tilemosaic.pipeline.jobs.request import Location, Part
from tilemosaic.pipeline.limits import check_pixel_size
from tilemosaic.pipeline.settings import FramePairs, Settings
from tilemosaic.readers.frames import Frames
from tilemosaic.store.draft import draft_of
from tilemosaic.store.storage import storage_at
from tilemosaic.store.store import Store


def run(
    part: Part, address: Location, settings: Settings, resources: Resources, *, overwrite: bool
) -> Store:
    store = Store(storage_at(address))
    check_pixel_size(part.frames, settings)
    if not store.exists and not store.is_vacant:
        raise InputError(
            f"{store.address} exists and is not a tilemosaic store, so it is never replaced. "
            "Choose another path."
        )
    job = Job.on(_opened(address) if store.exists else store, resources)
    before = _overwritten(job, part) if overwrite else _continued(job, part)
    return job.carry_out(before, [part], settings, overwrite=overwrite)


def resume(address: Location, resources: Resources, inputs: Any = None) -> Store:
    job = Job.on(_opened(address), resources)
    request = _begun(job)
    parts = found_again(job.store, request, request.entries, inputs)
    return job.carry_out(request, parts, request.settings, overwrite=job.is_overwriting)


def add(
    address: Location,
    inputs: Any,
    resources: Resources,
    earlier: Any = None,
    *,
    forbid_link: FramePairs = (),
    add_link: FramePairs = (),
    **options: Any,
) -> Store:
    """`options` are those of `Part.open`; the sensor file is the last one used, unless given."""
    job = Job.on(_opened(address), resources)
    request = _extended(job)
    if options.get("sensor") is None and not isinstance(inputs, Frames):
        options["sensor"] = request.entries[-1].read.get("sensor")
    part = Part.open(inputs, **options)
    # The last recording again takes its own place: that resumes it, or corrects its options.
    if job.latest and _extends(job.latest, request) and _ends_with(job.latest, part.entry):
        request = job.latest
    entries = request.entries[:-1] if _ends_with(request, part.entry) else request.entries
    parts = found_again(job.store, request, entries, earlier)
    _check_addable(job.store, [each.frames for each in parts], part.frames)
    settings = replace(
        request.settings,
        forbid_link=(*(p for p in request.settings.forbid_link if p not in add_link), *forbid_link),
        add_link=(*(p for p in request.settings.add_link if p not in forbid_link), *add_link),
    )
    return job.carry_out(request, [*parts, part], settings)


def _opened(address: Location) -> Store:
    store = Store.open(address)
    if store.attributes.get("kind") == "comparison":
        raise InputError(
            f"{store.address} is a comparison, and not a mosaic. Choose another store, or give "
            "`tilemosaic compare` again."
        )
    return store


def _begun(job: Job) -> Request:
    if job.latest:
        return job.latest
    raise InputError(f"{job.store.address}: the run was stopped before it began. Give it again.")


def _continued(job: Job, part: Part) -> Request | None:
    """The request that a plain run goes on from. It drops one for other inputs that was stopped."""
    stored = job.held or job.latest
    if stored and (difference := _difference(part, stored)):
        raise InputError(
            f"{job.store.address} was made from {difference}. Choose another store, replace it "
            "with --overwrite, or extend it with `tilemosaic add`."
        )
    return job.latest if job.latest and not _difference(part, job.latest) else stored


def _overwritten(job: Job, part: Part) -> Request | None:
    """An overwrite trusts no receipt, unless it is itself the run that was stopped."""
    if job.latest and job.is_overwriting and not _difference(part, job.latest):
        return job.latest
    return Request(Settings(), [], secrets.token_hex(16)) if job.store.exists else None


def _extended(job: Job) -> Request:
    """What an add builds on: what the store holds, with an earlier add that had begun to fuse.

    Any other request that was stopped gives way, so an add never carries out an overwrite.
    """
    held, draft = job.held or _begun(job), Request.held_by(draft_of(job.store))
    return draft if draft and _extends(draft, held) else held


def _extends(longer: Request, request: Request) -> bool:
    """Whether one request is another with recordings added."""
    first, whole = ([entry.fingerprint for entry in each.entries] for each in (request, longer))
    return len(whole) > len(first) and whole[: len(first)] == first


def _ends_with(request: Request, entry: Entry) -> bool:
    """Whether these frames were the last to be added."""
    last = request.entries[-1]
    same = (entry.content, entry.selection) == (last.content, last.selection)
    return same and len(request.entries) > 1


def _difference(part: Part, stored: Request) -> str | None:
    first, *added = stored.entries
    if added:
        names = "; ".join(", ".join(entry.paths) or "arrays" for entry in added)
        return f"more inputs: {names} came with `tilemosaic add`, and `resume` finishes it"
    return part.entry.difference_from(first, same_release=stored.is_of_this_release)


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
