"""The calls that return Dask-backed datasets."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import asdict
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from tilemosaic.api.stored import scratch_work
from tilemosaic.errors import InputError
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.lazy_tiles import lazy_mosaic, lazy_sums
from tilemosaic.pipeline.jobs.commands import Resources
from tilemosaic.pipeline.jobs.request import Location, Part
from tilemosaic.pipeline.limits import check_pixel_size
from tilemosaic.pipeline.plan import BLOCK, Plan
from tilemosaic.pipeline.recipe import Recipe, looking
from tilemosaic.pipeline.settings import BlendChoice, RefineChoice, Settings
from tilemosaic.pipeline.stages.light.exposure import Exposures
from tilemosaic.pipeline.stages.register.routes import register_part
from tilemosaic.readers.frames import Frames
from tilemosaic.refinement.tuning import choose_parameters
from tilemosaic.refinement.tuning.evidence import Evidence, Traits, gather_evidence
from tilemosaic.store import conventions
from tilemosaic.store.layout import Layout
from tilemosaic.store.storage import storage_at

DESCRIPTION = "tilemosaic"  # the attribute that holds the layout and the sensor's traits, as JSON
FOR_REFINEMENT = {  # variables, with their dimensions
    "cells": ("quantity", "y_cell", "x_cell"),
    "tiles": ("tile", "tile_axis"),
    "sample_corners": ("sample", "tile_axis"),
    "sample_sums": ("sample", "subset", "plane", "y_sample", "x_sample"),
    "sample_cells": ("sample", "subset", "quantity", "y_sample_cell", "x_sample_cell"),
}


def accumulate(
    frames: Frames | Location | np.ndarray | da.Array | xr.DataArray,
    poses: Poses | np.ndarray | Location,
    *,
    resolution: float | None = None,
    scale: float | None = None,
    crs: str | None = None,
    look: float | None = None,
    blend: BlendChoice = "map",
    tile: int = BLOCK,
) -> xr.Dataset:
    """Sum placed frames on the map, lazily.

    Only the global parameters are found at once, from a bounded sample of the frames.

    Parameters
    ----------
    frames
        What `open_frames` gave, or a path or a stack that it takes.
    poses
        What `register` gave, a CSV file, or matrices (frames, 3, 3) from each frame's plane to
        the map.
    resolution
        The side of a pixel, in metres. Default: from the data.
    scale
        In its place: mosaic pixels for each frame pixel.
    crs
        The coordinate system that the poses lead to, if they do not say so themselves.
    look
        Keep only the frames that look this way, in degrees clockwise from up the map.
    blend
        How frames are weighed. ``"map"`` levels their light and ignores what most of them
        contradict, ``"best"`` shows one view of each place, and ``"msnr"`` and ``"mean"`` are
        plain averages.
    tile
        The side of a chunk in pixels, a multiple of 16.

    Returns
    -------
    xarray.Dataset
        Dask-backed ``weight`` (y, x), and ``weighted_sum`` and ``std_error`` (y, x) or
        (band, y, x) in the frames' units. The other variables and the attributes are for `refine`,
        and survive ``to_zarr`` and ``to_netcdf``.

    Raises
    ------
    InputError
        If an input or an option is wrong.

    References
    ----------
    .. [1] K. Kim, N. Neretti and N. Intrator, "MAP fusion method for superresolution of images
       with locally varying pixel quality", Int. J. Imaging Syst. Technol. 18, 2008.

    Examples
    --------
    >>> import numpy as np, tilemosaic
    >>> frames = np.full((2, 32, 32), 7, np.uint8)
    >>> poses = np.array([[[1, 0, x], [0, 1, 0], [0, 0, 1]] for x in (0, 16)], float)
    >>> sums = tilemosaic.accumulate(frames, poses)
    >>> sums.weight.shape
    (32, 48)
    >>> round(float((sums.weighted_sum / sums.weight).mean()), 3)
    7.0
    """
    settings = Settings(
        resolution=resolution, scale=scale, crs=crs, look=look, blend=blend, tile=tile
    )
    part = Part.open(frames, poses=poses)
    check_pixel_size(part.frames, settings)
    with scratch_work(Resources()) as work:
        placed = register_part(work, part, settings, None)
        opened = part.frames.at_altitude(placed.altitude)
        placed = looking(opened, placed, settings.look, len(opened))
        plan = Plan.of(opened, placed, settings)
        recipe = Recipe.of(work, plan, Exposures.of(work, [(opened, placed)]), settings)
        evidence = gather_evidence(recipe.sample_scenes(work), recipe.blend, opened.sensor(0))
    layout = Layout(plan.grid, plan.bands, placed.crs)
    arrays = lazy_sums(recipe, layout.layers(storage_at("."))) | {
        "tiles": np.array([plan.grid.index_of(tile) for tile in plan.tiles], np.int32),
        "sample_corners": evidence.corners,
        "sample_sums": evidence.sums,
        "sample_cells": evidence.cells,
    }
    description = {"layout": layout.to_json(), "traits": asdict(evidence.traits), "psf": opened.psf}
    attributes = {DESCRIPTION: json.dumps(description), "acoustic": int(evidence.traits.acoustic)}
    return _dataset(arrays, layout).assign_attrs(attributes)


def refine(
    sums: xr.Dataset, *, refine: RefineChoice = "deblur", psf: float | None = None
) -> xr.Dataset:
    """Add a lazy ``mosaic`` to the sums. A window of it computes only its tiles and their halos.

    Parameters
    ----------
    sums
        The whole of what `accumulate` gave: lazy, computed, or saved and opened again.
    refine
        ``"deblur"`` removes blur and noise, ``"denoise"`` only noise, ``"discrete"`` is DA-ICM as
        printed in [1]_, and ``"none"`` is ``weighted_sum / weight``.
    psf
        The standard deviation of the sensor's blur, in frame samples. Default: from the data.

    Returns
    -------
    xarray.Dataset
        ``mosaic`` in the frames' units, NaN where nothing was seen; and ``weight``,
        ``weighted_sum`` and ``std_error``.

    Raises
    ------
    InputError
        If `sums` was cut, turned or stripped of variables.

    References
    ----------
    .. [1] A. L. D. Martins and N. D. A. Mascarenhas, "High-resolution image reconstruction using
       the discontinuity adaptive ICM".

    Examples
    --------
    >>> import numpy as np, tilemosaic
    >>> frames = np.full((2, 32, 32), 7, np.uint8)
    >>> poses = np.array([[[1, 0, x], [0, 1, 0], [0, 0, 1]] for x in (0, 16)], float)
    >>> ds = tilemosaic.refine(tilemosaic.accumulate(frames, poses, scale=2))
    >>> round(float(ds.mosaic.sel(x=slice(20, 30)).mean()), 3)
    7.0
    """
    settings = Settings(refine=refine, psf=psf)
    description = json.loads(sums.attrs.get(DESCRIPTION, "{}"))
    if not description or not _is_whole(sums, layout := Layout.from_json(description["layout"])):
        raise InputError("refine takes the whole of what accumulate gave. Take windows afterwards.")
    sample = (sums[f"sample_{name}"].to_numpy() for name in ("corners", "sums", "cells"))
    evidence = Evidence(Traits(**description["traits"]), *sample)
    parameters = choose_parameters(refine, evidence, psf=settings.psf or description["psf"])
    occupied = {layout.grid.tile_at(*index) for index in sums["tiles"].to_numpy().tolist()}
    arrays = {name: sums[name].data for name in ("weight", "weighted_sum", "cells")}
    like = layout.layers(storage_at("."))["mosaic"]
    mosaic = lazy_mosaic(arrays, layout.grid, occupied, parameters, like)
    result = _dataset({"mosaic": mosaic}, layout)
    result = result.merge(sums.drop_vars(list(FOR_REFINEMENT)), compat="override")
    return result.assign_attrs({n: v for n, v in sums.attrs.items() if n != DESCRIPTION})


def _is_whole(sums: xr.Dataset, layout: Layout) -> bool:
    """Whether a dataset still has all the sums, with every pixel in its place."""
    if not {"weight", "weighted_sum", "x", "y", *FOR_REFINEMENT} <= set(sums.variables):
        return False
    x, y = layout.grid.lattice.centres(layout.grid.window)
    upright = sums["weight"].dims == sums["weighted_sum"].dims[-2:] == ("y", "x")
    return upright and np.array_equal(sums["x"], x) and np.array_equal(sums["y"], y)


def _dataset(arrays: Mapping[str, da.Array | np.ndarray], layout: Layout) -> xr.Dataset:
    centres = zip("xy", layout.grid.lattice.centres(layout.grid.window), strict=True)
    coords: dict[Hashable, Any] = {
        n: (n, at, conventions.axis_attributes(n, layout)) for n, at in centres
    }
    if layout.crs:
        mosaic = layout.layers(storage_at("."))["mosaic"]
        attributes = conventions.grid_mapping_attributes(mosaic, layout.crs)
        coords[conventions.GRID_MAPPING] = (), 0, attributes
    variables: dict[Hashable, Any] = {}
    for name, array in arrays.items():
        if name in FOR_REFINEMENT:
            variables[name] = FOR_REFINEMENT[name], array
        else:
            long_name = {"long_name": conventions.LONG_NAMES[name]}
            variables[name] = ("band", "y", "x")[-array.ndim :], array, long_name
    return xr.Dataset(variables, coords)
