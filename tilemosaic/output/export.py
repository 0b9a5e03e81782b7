"""Hand a mosaic over to other programs. Each writer is imported only when it is needed."""

import os
from dataclasses import fields
from pathlib import Path

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.cutout import Box
from tilemosaic.output.destination import delivered
from tilemosaic.output.formats.exporter import Exporter, Options
from tilemosaic.output.formats.picture import sidecars_of
from tilemosaic.output.sheets import unfinished
from tilemosaic.output.sources import Source, opened

KINDS = {
    ".tif": "GeoTIFF",
    ".tiff": "GeoTIFF",
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".pdf": "PDF",
    ".kmz": "KMZ",
    ".nc": "NetCDF",
    ".ome.zarr": "OME-Zarr",
    ".csv": "CSV",
    ".geojson": "GeoJSON",
}
REGION, LOOK = ("layer", "window", "resolution"), ("eight_bit", "stretch", "colour_map")
WRITERS = {  # with the options that each takes
    "GeoTIFF": (Exporter.geotiff, REGION + LOOK),
    "PNG": (Exporter.picture, (*REGION, *LOOK, "world_file", "figure")),
    "JPEG": (Exporter.picture, (*REGION, *LOOK, "world_file")),
    "PDF": (Exporter.figure, (*REGION, *LOOK, "figure", "title")),
    "a figure": (Exporter.figure, (*REGION, *LOOK, "figure", "title")),
    "KMZ": (Exporter.kmz, (*REGION, *LOOK, "title")),
    "NetCDF": (Exporter.netcdf, REGION),
    "OME-Zarr": (Exporter.ome_zarr, REGION),
    "CSV": (Exporter.csv, ()),
    "GeoJSON": (Exporter.geojson, ()),
}


def export(
    store: Source,
    output: str | os.PathLike[str],
    *,
    layer: str | None = None,
    window: Box | None = None,
    resolution: float | None = None,
    eight_bit: bool | None = None,
    stretch: tuple[float, float] | None = None,
    colour_map: str | None = None,
    figure: bool = False,
    title: str | None = None,
    world_file: bool | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write a finished mosaic or comparison as the kind of file that `output` names.

    Parameters
    ----------
    store : path, address or xarray.Dataset
        A store; or what `run`, `refine` or `compare` returned, or a window of that.
    output : path
        Ends in ``.tif``, ``.png``, ``.jpg``, ``.pdf``, ``.kmz``, ``.nc``, ``.ome.zarr``, ``.csv``
        or ``.geojson``. The last two hold the frames, or a comparison's changed patches.
    layer : str, optional
        ``mosaic`` (the default), ``fused``, ``std_error``, ``weight``, ``weighted_sum``,
        ``height`` or ``relief``. Of a comparison: ``change`` (the default), ``significance``,
        ``before`` or ``after``.
    window : (xmin, ymin, xmax, ymax), optional
        A part of the map, in its units.
    resolution : float, optional
        The size of a pixel, in the map's units. A pixel is the mean of the data that it covers.
    eight_bit : bool, optional
        True stretches a GeoTIFF to 8 bits, and False keeps float32. By default, a mosaic of 8-bit
        photographs is rounded to their own levels, and anything else is float32.
    stretch : (low, high), optional
        The values shown as black and as white.
    colour_map : {"grey", "amber", "viridis", "plasma", "diverging"}, optional
        For a layer of one band. This and `stretch` each make a GeoTIFF 8-bit.
    figure : bool
        Lay a PNG out as a PDF is: with a title, grid, scale bar, north arrow and the findings.
    title : str, optional
        Of a figure or a KMZ. It makes a PNG a figure.
    world_file : bool, optional
        Whether to write a world file beside a PNG or JPEG. By default, if the mosaic has a CRS.
    overwrite : bool
        Replace `output` if it exists. The store's own inputs are never replaced.

    Returns
    -------
    list of str
        Notes on what was left out or changed, as the command prints them.

    Raises
    ------
    InputError
        If the store is unfinished or damaged, an option does not suit the kind of file, or the
        file cannot be written.

    Examples
    --------
    >>> import tilemosaic
    >>> from tilemosaic import simulate
    >>> survey = simulate.camera_survey(frames=2, lines=1, shape=(48, 64))
    >>> ds = tilemosaic.run(survey.frames, "survey.zarr", poses=survey.poses, refine="none")
    >>> tilemosaic.export(ds, "survey.png", colour_map="amber")
    []
    """
    options = Options(
        layer, window, resolution, eight_bit, stretch, colour_map, figure, title, world_file
    )
    kind = _kind_of(output, options)
    with opened(store) as (readable, origin):
        if not (readable.complete and origin.complete):
            raise unfinished(origin)
        exporter = Exporter(readable, options)
        write = WRITERS[kind][0]
        sidecars = exporter.sidecars(Path(output).name) if write is Exporter.picture else []
        with delivered(output, origin, overwrite=overwrite, sidecars=sidecars) as draft:
            notes = write(exporter, draft)
    path = Path(output).expanduser()
    if write in (Exporter.picture, Exporter.figure) and not sidecars:
        stale = path.with_name(sidecars_of(path.name, None)[0])
        notes += [f"{stale} is not this picture's, but a GIS will take it to be."] * stale.exists()
    return notes


def _kind_of(output: str | os.PathLike[str], options: Options) -> str:
    name = Path(output).name.lower()
    kind = next((kind for ending, kind in KINDS.items() if name.endswith(ending)), None)
    if kind is None:
        raise InputError(
            f"{name}: the name does not say what to write. End it in one of {' '.join(KINDS)}."
        )
    if kind == "PNG" and (options.figure or options.title is not None):
        kind = "a figure"
    defaults = {"layer": "mosaic", "eight_bit": False, "world_file": False}  # these ask for nothing
    for field in fields(options):
        value = getattr(options, field.name)
        if field.name in WRITERS[kind][1] or value is field.default:
            continue
        if not np.array_equal(value, np.asarray(defaults.get(field.name))):
            flag = field.name.replace("_", "-").replace("eight-", "8")
            raise InputError(f"{name}: --{flag} has no meaning for {kind}. Leave it out.")
    return kind
