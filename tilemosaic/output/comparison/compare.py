"""Compare two mosaics tile by tile, into a store of its own."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.comparison.alignment import Aligned, Alignment
from tilemosaic.output.comparison.brightness import Brightness
from tilemosaic.output.comparison.features import align_by_features
from tilemosaic.output.comparison.matching import Mapper, Registration, register
from tilemosaic.output.comparison.pair import Pair
from tilemosaic.output.comparison.visit import Visit
from tilemosaic.output.comparison.writing import write_comparison
from tilemosaic.output.sources import Source, opened
from tilemosaic.store import comparison
from tilemosaic.store.lease import leased
from tilemosaic.store.storage import storage_at
from tilemosaic.store.storage.views import write_errors
from tilemosaic.store.store import Store

if TYPE_CHECKING:
    import xarray as xr

POOL, LARGEST_POOL = 2, 8  # change is sought in pixels so much larger than the coarser mosaic's
WELL_MATCHED = 0.5  # of the patches: from the coordinates, this spares the search for features


def compare(
    before: Source,
    after: Source,
    store: str | os.PathLike[str],
    *,
    workers: int | None = None,
    overwrite: bool = False,
) -> "xr.Dataset":
    """Find what changed between two mosaics of one place.

    The second is registered to the first by what both show, and matched to its brightness.

    Parameters
    ----------
    before, after : path, address or xarray.Dataset
        Finished mosaics. They may differ in pixel size and CRS, and need no georeference.
    store : path or address
        Where the comparison goes. `export`, `report` and `serve` take it like any store.
    workers : int, optional
        Threads. By default, one for each core.
    overwrite : bool
        Replace an earlier comparison. Its findings are kept.

    Returns
    -------
    xarray.Dataset
        On the first mosaic's map and in its units: ``before``, ``after``, their difference
        ``change``, and its ``significance`` in standard errors. The last two are NaN where only
        one survey saw the ground, or one saw it in shadow. The store's group ``changes`` has the
        ``x``, ``y`` and ``area`` of each patch that changed, the most certain first.

    Raises
    ------
    InputError
        If a mosaic is unfinished, the two have no ground in common, or `store` is taken.

    References
    ----------
    .. [1] J. Westerweel and F. Scarano, "Universal outlier detection for PIV data",
           Experiments in Fluids 39, 2005.

    Examples
    --------
    >>> import tilemosaic
    >>> from tilemosaic import simulate
    >>> survey = simulate.camera_survey(frames=4, lines=1, shape=(120, 160))
    >>> for name, frames in ("may.zarr", "0:3"), ("june.zarr", "1:4"):
    ...     poses = survey.write_poses("poses.csv")
    ...     _ = tilemosaic.run(survey.frames, name, poses=poses, frames=frames, refine="none")
    >>> ds = tilemosaic.compare("may.zarr", "june.zarr", "change.zarr")
    >>> sorted(ds.data_vars), ds.attrs["comparison"]["patches"]
    (['after', 'before', 'change', 'significance'], 0)
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers {workers} is too few. Give 1 or more.")
    target = Store(storage_at(store))
    with (
        opened(before) as first,
        opened(after) as second,
        ThreadPoolExecutor(workers or _cores()) as pool,
    ):
        visits = Visit.of(*first), Visit.of(*second)
        _check_target(target, visits, overwrite=overwrite)
        try:
            pair, facts = _paired(*visits, pool.map)
            with write_errors(target.address), leased(target.storage) as lease:
                write_comparison(Store(lease.fenced), visits[0], pair, facts, pool.map)
        finally:
            pool.shutdown(cancel_futures=True)
    return target.dataset()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _check_target(target: Store, visits: tuple[Visit, Visit], *, overwrite: bool) -> None:
    if not comparison.is_comparison(target.attributes):
        if not target.is_vacant:
            raise InputError(
                f"{target.address} exists and is not a comparison, so it is never replaced. "
                "Choose another path."
            )
    elif target.complete and not overwrite:
        raise InputError(
            f"{target.address}: it exists already. Choose another name, or pass --overwrite."
        )


def _paired(first: Visit, second: Visit, mapper: Mapper) -> tuple[Pair, dict[str, Any]]:
    """The two made comparable, and the facts about that which the store keeps."""
    found, notes = _registered(first, second, mapper), []
    alike = first.layout.bands == second.layout.bands
    before, after = (visit.cutout("mosaic", grey=not alike) for visit in (first, second))
    if not (brightness := Brightness.of(before, after, found.alignment, mapper)):
        raise _nothing_in_common(first, second)
    if not len(found.ties):
        notes.append(
            "The mosaics show too little in common to be registered, so they are compared at "
            "their coordinates. An error of navigation can then hide a change, or pass for one."
        )
    notes += [f"{v.address} is doubtful by its own checks." for v in (first, second) if v.doubtful]
    coarser = max(1 / found.alignment.zoom(before, after), 1)
    pool = min(2 ** round(math.log2(POOL * coarser)), LARGEST_POOL)
    larger = before.coarser(pool)
    ours, theirs = (visit.cutout("std_error", grey=True) for visit in (first, second))
    # Errors vary slowly, so they are sampled without being averaged first.
    errors = Aligned(ours, larger, Alignment()), Aligned(theirs, larger, found.alignment)
    aligned = Aligned.of(after, before, found.alignment)
    pair = Pair(before, aligned, errors, brightness, first.shadows, pool)
    facts = {
        "before": first.address,
        "after": second.address,
        "dates": [first.dates, second.dates],
        "area": brightness.area,
        "gain": brightness.gain.tolist(),
        "ties": len(found.ties),
        "shift": _shift(found, first, second),
        "residual": found.residual if len(found.ties) else None,
        "notes": notes,
    }
    return pair, facts


def _registered(first: Visit, second: Visit, mapper: Mapper) -> Registration:
    """From the coordinates, or else from features."""
    before, after = (visit.cutout("mosaic", grey=True) for visit in (first, second))
    tries = []
    if start := first.by_coordinates(second):
        tries.append(register(before, after, start, first.frame, mapper))
    if not any(each.share > WELL_MATCHED for each in tries) and (
        start := align_by_features(before, after, (first.frame, second.frame))
    ):
        tries.append(register(before, after, start, first.frame, mapper))
    best = max(tries, key=lambda each: each.share, default=None)
    if not best or not (best.share or (first.located and second.located)):
        raise _nothing_in_common(first, second)
    return best


def _nothing_in_common(first: Visit, second: Visit) -> InputError:
    return InputError(
        f"{first.address} and {second.address} show no ground in common. Check that they are of "
        "one place, seen by one kind of sensor; making both with --nav helps."
    )


def _shift(found: Registration, first: Visit, second: Visit) -> float | None:
    """By how much the coordinates were typically off, if they mean anything."""
    start = first.by_coordinates(second)
    if not (start and len(found.ties) and first.located and second.located):
        return None
    return float(np.median(np.hypot(*(found.alignment(found.ties) - start(found.ties)).T)))
