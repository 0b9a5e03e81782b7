"""What each kind of export takes from a store. A writer's libraries are imported when it runs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.cutout import Box, Cutout
from tilemosaic.output.findings.finding import Finding
from tilemosaic.output.findings.listing import on_earth
from tilemosaic.output.findings.notebook import Notebook
from tilemosaic.output.formats import picture, tables
from tilemosaic.output.painting import Painter, palette, sample_of
from tilemosaic.output.selection import at_resolution, georeferenced_part, in_window
from tilemosaic.output.sheets import PICTURES, layers_of, layout_of, sheets_of
from tilemosaic.output.track import Track
from tilemosaic.output.wording import dates_text
from tilemosaic.store.comparison import is_comparison
from tilemosaic.store.store import Store


@dataclass(frozen=True)
class Options:
    """As in `export`."""

    layer: str | None = None
    window: Box | None = None
    resolution: float | None = None
    eight_bit: bool | None = None
    stretch: tuple[float, float] | None = None
    colour_map: str | None = None
    figure: bool = False
    title: str | None = None
    world_file: bool | None = None


@dataclass(frozen=True, eq=False)
class Exporter:
    """A method for each kind, which writes a path and returns notes for the user."""

    store: Store
    options: Options

    def geotiff(self, path: Path) -> list[str]:
        from tilemosaic.output.formats.geotiff import write_geotiff

        options, painter, notes = self.options, None, self._gis_notes()
        stretched = options.eight_bit or options.colour_map or options.stretch is not None
        cutout = self._cutout(painted=bool(stretched), placed=True)
        if stretched:
            painter = self._painter(cutout)
        elif options.eight_bit is None and self._is_photograph(cutout):
            painter = Painter(0, 255)
            values = sample_of(cutout)
            if (beyond := (abs(values - 127.5) > 128).sum() / max(values.size, 1)) > 0.005:
                notes.append(f"{beyond:.0%} of the values are cut at 0 or 255. --float keeps them.")
        write_geotiff(path, cutout, self._crs, painter)
        return notes

    def netcdf(self, path: Path) -> list[str]:
        from tilemosaic.output.formats.netcdf import write_netcdf

        cutout, layout = self._cutout(placed=True), layout_of(self.store)
        write_netcdf(path, cutout, self._layer, layers_of(self.store)[self._layer], layout)
        return self._gis_notes()

    def ome_zarr(self, path: Path) -> list[str]:
        from tilemosaic.output.formats.ome_zarr import write_ome_zarr

        cutout = self._cutout()
        write_ome_zarr(path, cutout, self._layer, self._painter(cutout))
        return []

    def sidecars(self, name: str) -> list[str]:
        """The names of the files that go beside a picture."""
        wanted = self.options.world_file
        if wanted is None:
            wanted = bool(self._crs) and not self._track.apart.any()
        return picture.sidecars_of(name, self._crs) if wanted else []

    def picture(self, path: Path) -> list[str]:
        placed, kind = (
            bool(self.sidecars(path.name)),
            path.suffix.lower().replace("jpg", "jpeg")[1:],
        )
        asked = self._cutout(painted=True, placed=placed)
        cutout = asked.fitted(picture.LONGEST_SIDE, picture.MOST_PIXELS)
        picture.write_picture(path, self._painter(cutout).picture(cutout), kind)
        notes = self._gis_notes() if placed else []
        if placed:
            picture.write_sidecars(path, cutout, self._crs)
        if cutout.shape != asked.shape:
            notes.append(
                f"{asked.shape[1]:,} x {asked.shape[0]:,} pixels are too many for a picture, "
                f"so it is scaled down to {cutout.shape[1]:,} x {cutout.shape[0]:,}. "
                "For every pixel, export a --window or a .tif."
            )
        return notes

    def figure(self, path: Path) -> list[str]:
        from tilemosaic.output.formats.figure import Caption, write_figure

        cutout = self._cutout(painted=True, placed=True)
        low, high = cutout.box[:2], cutout.box[2:]
        found = [f for f in self._findings() if ((low <= f.centre) & (f.centre <= high)).all()]
        quantity = self._layer.replace("_", " ").replace("mosaic", "brightness")
        quantity += f" ({self._track.unit})" * (self._layer == "height")
        system = self._track.unit, self._crs, self._track.navigated
        caption = Caption(self._title, self._dates(), quantity, *system)
        kind, painter = path.suffix.lower()[1:], self._painter(cutout)
        notes = write_figure(path, kind, cutout, painter, caption, found)
        return notes + (self._gis_notes() if self._crs else [])

    def kmz(self, path: Path) -> list[str]:
        from tilemosaic.output.formats.kmz import write_kmz

        if not self._crs:
            raise InputError(
                f"{self.store.address}: a KMZ lies on the Earth, and this mosaic is not "
                f"georeferenced. {self._to_georeference} Or export a .png or a .pdf."
            )
        cutout = self._cutout(painted=True, placed=True)
        write_kmz(path, cutout, self._painter(cutout), self._crs, self._title, self._findings())
        return self._gis_notes()

    def csv(self, path: Path) -> list[str]:
        if is_comparison(self.store.attributes):
            tables.write_patches(path, self.store)
            return []
        tables.write_poses(path, self._track)
        if np.isfinite(self._track.table.get("position", np.nan)).any():
            return [
                "These are flat forms of poses in three dimensions. As --poses they draw no relief."
            ]
        return []

    def geojson(self, path: Path) -> list[str]:
        if is_comparison(self.store.attributes):
            tables.write_patches(path, self.store)
            return self._gis_notes()
        return tables.write_track(path, self._track, self._crs) + self._gis_notes()

    @cached_property
    def _track(self) -> Track:
        return Track.of(self.store)

    @cached_property
    def _crs(self) -> str | None:
        return layout_of(self.store).crs

    @cached_property
    def _layer(self) -> str:
        return self.options.layer or next(iter(layers_of(self.store)))

    @property
    def _title(self) -> str:
        return self.options.title or PurePath(self.store.address).name.removesuffix(".zarr")

    def _dates(self) -> str:
        if compared := self.store.attributes.get("comparison"):
            return " against ".join(filter(None, compared["dates"][::-1]))
        return dates_text(self._track.table["time"])

    def _findings(self) -> list[Finding]:
        return on_earth(Notebook(self.store, self._track).findings(), self._track)

    def _is_photograph(self, cutout: Cutout) -> bool:
        """Whether 8 bits hold all that the frames knew. A sonar's mean is finer than its counts."""
        attributes = self.store.attributes
        photographs = attributes.get("sample_type") == "uint8" and not attributes.get("acoustic")
        return photographs and self._layer in PICTURES and cutout.bands in (1, 3)

    def _cutout(self, *, painted: bool = False, placed: bool = False) -> Cutout:
        cutout, options = Cutout.whole(sheets_of(self.store, self._layer, painted)), self.options
        if placed:
            cutout = georeferenced_part(cutout, self._track)
        if options.window is not None:
            cutout = in_window(cutout, options.window)
        if options.resolution is not None:
            cutout = at_resolution(cutout, options.resolution)
        if not cutout.occupied:
            raise InputError("No frame saw this part of the map. Choose another --window.")
        return cutout

    def _painter(self, cutout: Cutout) -> Painter:
        colour_map, stretch = self.options.colour_map, self.options.stretch
        if colour_map:
            palette(colour_map)  # refuses an unknown name before any work
            if cutout.bands > 1:
                raise InputError("This layer has colours of its own. Leave out --colour-map.")
        usual = Painter.suiting(self._layer, cutout)
        low, high = (usual.low, usual.high) if stretch is None else stretch
        if not -math.inf < low < high < math.inf:
            raise InputError(f"--stretch {low:g} {high:g} is no range. Give the lower value first.")
        usual = (
            usual
            if self._layer in ("change", "significance")
            else replace(usual, colour_map="grey")
        )
        return Painter(low, high, colour_map or usual.colour_map)

    @property
    def _to_georeference(self) -> str:
        if self._track.navigated:
            return "It lies in the log's own coordinates; name their system with --crs."
        return "To place it on the Earth, make it with --nav."

    def _gis_notes(self) -> list[str]:
        if not self._crs:
            metric = self._track.metric
            axes = "metres" if metric else "pixels with y downwards, which a GIS shows flipped"
            return [
                f"The mosaic is not georeferenced: its coordinates are local {axes}. "
                f"{self._to_georeference}"
            ]
        if apart := int(self._track.apart.sum()):
            return [
                f"Frames in segments that are not georeferenced are left out ({apart:,} of them). "
                "A plain .png and the viewer show them."
            ]
        return []
