"""Hand a mosaic over to other programs. Each writer is imported only when it is needed."""

import math
import os
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.cutout import Box, Cutout
from tilemosaic.output.destination import delivered
from tilemosaic.output.painting import Painter, limits_of, palette, sample_of
from tilemosaic.output.selection import at_resolution, georeferenced_part, in_window
from tilemosaic.output.sheets import layout_of, sheets_of, unfinished
from tilemosaic.output.track import Track
from tilemosaic.store.store import Store

KINDS = {
    ".tif": "GeoTIFF",
    ".tiff": "GeoTIFF",
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".nc": "NetCDF",
    ".ome.zarr": "OME-Zarr",
    ".csv": "CSV",
    ".geojson": "GeoJSON",
}
REGION, LOOK = ("layer", "window", "resolution"), ("eight_bit", "stretch", "colour_map")
OPTIONS_OF = {
    "GeoTIFF": REGION + LOOK,
    "PNG": REGION + LOOK,
    "JPEG": REGION + LOOK,
    "NetCDF": REGION,
    "OME-Zarr": REGION,
}


@dataclass(frozen=True)
class _Options:
    layer: str = "mosaic"
    window: Box | None = None
    resolution: float | None = None
    eight_bit: bool = False
    stretch: tuple[float, float] | None = None
    colour_map: str | None = None

    @property
    def given(self) -> list[str]:
        return [
            field.name
            for field in fields(self)
            if not np.array_equal(getattr(self, field.name), np.asarray(field.default))
        ]


def export(
    store: Store | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    layer: str = "mosaic",
    window: Box | None = None,
    resolution: float | None = None,
    eight_bit: bool = False,
    stretch: tuple[float, float] | None = None,
    colour_map: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write a finished store as the kind of file that `output` names. Returns notes for the user.

    `window` (xmin, ymin, xmax, ymax) and `resolution` are in the map's units. `stretch` gives the
    values shown as black and white. It, `colour_map` and `eight_bit` each make a GeoTIFF 8-bit.
    """
    store = store if isinstance(store, Store) else Store.open(store)
    options = _Options(layer, window, resolution, eight_bit, stretch, colour_map)
    kind = _kind_of(output, options)
    if not store.complete:
        raise unfinished(store)
    with delivered(output, store, overwrite=overwrite) as draft:
        if kind in ("PNG", "JPEG"):
            return _picture(draft, store, kind, options)
        if kind in ("GeoTIFF", "NetCDF"):
            return _gis_raster(draft, store, kind, options)
        if kind == "OME-Zarr":
            return _ome_zarr(draft, store, options)
        return _poses(draft, store) if kind == "CSV" else _geojson(draft, store)


def _kind_of(output: str | os.PathLike[str], options: _Options) -> str:
    name = Path(output).name.lower()
    kind = next((kind for ending, kind in KINDS.items() if name.endswith(ending)), None)
    if kind is None:
        raise InputError(
            f"{name}: the name does not say what to write. End it in one of {' '.join(KINDS)}."
        )
    for option in options.given:
        if option not in OPTIONS_OF.get(kind, ()):
            flag = option.replace("_", "-")
            raise InputError(f"{name}: --{flag} has no meaning for {kind}. Leave it out.")
    return kind


def _picture(path: Path, store: Store, kind: str, options: _Options) -> list[str]:
    from tilemosaic.output.formats.picture import LONGEST_SIDE, MOST_PIXELS, write_picture

    asked = _selected(Cutout.whole(sheets_of(store, options.layer)), options)
    cutout = asked.fitted(LONGEST_SIDE, MOST_PIXELS)
    write_picture(path, _painter(cutout, options).picture(cutout), kind.lower())
    if cutout.shape == asked.shape:
        return []
    return [
        f"{asked.shape[1]:,} x {asked.shape[0]:,} pixels are too many for a {kind}, so it is "
        f"scaled down to {cutout.shape[1]:,} x {cutout.shape[0]:,}. "
        "For every pixel, export a --window or a .tif."
    ]


def _gis_raster(path: Path, store: Store, kind: str, options: _Options) -> list[str]:
    layout, track = layout_of(store), Track.of(store)
    whole = Cutout.whole(sheets_of(store, options.layer))
    cutout = _selected(georeferenced_part(whole, track), options)
    if kind == "NetCDF":
        from tilemosaic.output.formats.netcdf import write_netcdf

        write_netcdf(path, cutout, options.layer, layout)
    else:
        from tilemosaic.output.formats.geotiff import write_geotiff

        painter = _painter(cutout, options) if set(options.given) & set(LOOK) else None
        write_geotiff(path, cutout, layout.crs, painter)
    return _gis_notes(track, layout.crs)


def _ome_zarr(path: Path, store: Store, options: _Options) -> list[str]:
    from tilemosaic.output.formats.ome_zarr import write_ome_zarr

    cutout = _selected(Cutout.whole(sheets_of(store, options.layer)), options)
    write_ome_zarr(path, cutout, options.layer, _painter(cutout, options))
    return []


def _poses(path: Path, store: Store) -> list[str]:
    from tilemosaic.output.formats.poses_csv import write_poses

    write_poses(path, store.frames())
    return []


def _geojson(path: Path, store: Store) -> list[str]:
    from tilemosaic.output.formats.geojson import write_geojson

    track, crs = Track.of(store), layout_of(store).crs
    return write_geojson(path, track, crs) + _gis_notes(track, crs)


def _selected(cutout: Cutout, options: _Options) -> Cutout:
    if options.window is not None:
        cutout = in_window(cutout, options.window)
    if options.resolution is not None:
        cutout = at_resolution(cutout, options.resolution)
    if not cutout.occupied:
        raise InputError("No frame saw this part of the map. Choose another --window.")
    return cutout


def _painter(cutout: Cutout, options: _Options) -> Painter:
    colour_map = options.colour_map or "grey"
    palette(colour_map)  # refuses an unknown name before any work
    if options.colour_map and cutout.bands > 1:
        raise InputError("This layer has colours of its own. Leave out --colour-map.")
    low, high = limits_of(sample_of(cutout)) if options.stretch is None else options.stretch
    if not -math.inf < low < high < math.inf:
        raise InputError(f"--stretch {low:g} {high:g} is no range. Give the lower value first.")
    return Painter(low, high, colour_map)


def _gis_notes(track: Track, crs: str | None) -> list[str]:
    if not crs:
        axes = "metres" if track.metric else "pixels with y downwards, which a GIS shows flipped"
        return [
            f"The mosaic is not georeferenced: its coordinates are local {axes}. "
            "To place it on the Earth, make it with --nav."
        ]
    if apart := int(track.apart.sum()):
        return [
            f"Frames in segments that are not georeferenced are left out ({apart:,} of them). "
            "A .png and the viewer show them."
        ]
    return []
