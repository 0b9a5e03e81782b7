"""A marked point, line or area, as it lies on today's mosaic."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely

from tilemosaic.output.wording import rounded

Kind = Literal["point", "line", "area"]
Anchor = Literal["frames", "coordinates", "lost"]
FEWEST_POINTS = {"point": 1, "line": 2, "area": 3}


@dataclass(frozen=True, eq=False)
class Finding:
    """A target that was marked in the viewer.

    Attributes
    ----------
    id : str
        Stays the same for as long as the finding exists.
    number : int
        Its place in the list, from 1, in the order of marking.
    name, note : str
    kind : {"point", "line", "area"}
    points : ndarray (n, 2)
        Its corners' x and y on the map; none if it is lost.
    anchor : {"frames", "coordinates", "lost"}
        What places it: the frames that showed it; or, if the mosaic no longer has them, its
        coordinates on the Earth; or nothing.
    height : float or None
        From its shadow, in metres.
    marked : str
        When it was marked, in ISO 8601.
    revision : int
        Rises with each change.
    """

    id: str
    number: int
    name: str
    note: str
    kind: Kind
    points: np.ndarray
    anchor: Anchor
    height: float | None
    marked: str
    revision: int

    @property
    def outline(self) -> np.ndarray:
        """The points to draw through: an area's end where they begin."""
        return np.vstack([self.points, self.points[:1]]) if self.kind == "area" else self.points

    @property
    def shape(self) -> shapely.Geometry | None:
        """The geometry on the map; None if it is lost."""
        if not len(self.points):
            return None
        if self.kind == "area":  # an outline that crosses itself counts as its separate loops
            return shapely.make_valid(shapely.Polygon(self.points), method="structure")
        return (
            shapely.LineString(self.points) if self.kind == "line" else shapely.Point(*self.points)
        )

    @property
    def centre(self) -> np.ndarray:
        """The x and y of a point in its middle that lies on it; NaN if it is lost."""
        if (shape := self.shape) is None:
            return np.full(2, np.nan)
        if self.kind == "line":
            return shapely.get_coordinates(shape.interpolate(0.5, normalized=True))[0]
        inside = shape.centroid if shape.intersects(shape.centroid) else shape.point_on_surface()
        return shapely.get_coordinates(inside)[0]

    @property
    def sizes(self) -> dict[str, float]:
        """Those that apply of ``length``, ``width`` and ``area``, in map units, and ``height``.

        An area's length and width are those of the smallest rectangle around it.
        """
        sizes, shape = {}, self.shape
        if shape is not None and self.kind == "line":
            sizes = {"length": shape.length}
        elif shape is not None and shape.area:
            local = shapely.MultiPoint(self.points - self.points[0])
            corners = shapely.get_coordinates(shapely.oriented_envelope(local))[:3]
            width, length = sorted(np.hypot(*np.diff(corners, axis=0).T).tolist())
            sizes = {"length": length, "width": width, "area": shape.area}
        return sizes if self.height is None else sizes | {"height": self.height}

    def size_text(self, unit: str) -> str:
        """Its sizes in words, where `unit` is the map's."""
        forms = {"length": f"{unit} long", "width": f"{unit} wide", "area": f"{unit}²"}
        return ", ".join(
            f"{rounded(size)} {forms[name]}" if name in forms else f"{rounded(size, 2)} m high"
            for name, size in self.sizes.items()
        )
