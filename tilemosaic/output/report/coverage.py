"""How much of the map was seen, and by how many frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from tilemosaic.geometry.matrices import project
from tilemosaic.output.sheets import Sheet
from tilemosaic.output.track import Track

SPOTS = 4000  # at which frames are counted: a share is then good to a point or two
SPOTS_IN_TILE = 1000


@dataclass(frozen=True, eq=False)
class Coverage:
    area: float  # that was seen, in the map's units squared
    frames: float | None  # over a spot: the median; None if the inputs are not at hand
    thin: float | None  # the share of the area that only one frame saw
    rim: np.ndarray  # (n, 2): points whose convex hull holds all that was seen

    @classmethod
    def of(cls, sheet: Sheet, track: Track) -> Self:
        """`sheet` is NaN where nothing was seen."""
        rng, count = np.random.default_rng(0), 0
        spots, shares, rim = [np.empty((0, 2))], [np.empty(0)], [np.empty((0, 2))]
        most = int(np.clip(4 * SPOTS / max(len(sheet.tiles), 1), 8, SPOTS_IN_TILE))
        for tile in sheet.tiles:
            values = sheet.read_tile(tile)
            if values is None or not (seen := np.isfinite(values[0])).any():
                continue
            pixels, corner = np.flatnonzero(seen), (tile.left, tile.top)
            count += len(pixels)
            spots.append(
                np.column_stack(np.divmod(rng.choice(pixels, most), tile.width)[::-1]) + corner
            )
            shares.append(np.full(most, len(pixels)))
            rim.append(_hull(seen) + corner)
        to_map, weights = sheet.layer.to_map, np.concatenate(shares)
        area, outline = count * sheet.pixel**2, project(to_map, np.concatenate(rim))
        if not (count and track.has_frames):
            return cls(area, None, None, outline)
        chosen = rng.choice(np.concatenate(spots), SPOTS, p=weights / weights.sum())
        frames = _frames_over(project(to_map, chosen), track)
        return cls(area, float(np.median(frames)), float((frames < 2).mean()), outline)


def _hull(seen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(seen.any(axis=1))
    ends = seen[rows].argmax(axis=1), seen.shape[1] - 1 - seen[rows, ::-1].argmax(axis=1)
    points = np.column_stack([np.concatenate(ends), np.tile(rows, 2)])
    return shapely.get_coordinates(shapely.convex_hull(shapely.linestrings(points)))


def _frames_over(spots: np.ndarray, track: Track) -> np.ndarray:
    tree, counts = shapely.STRtree(shapely.points(spots)), np.zeros(len(spots), int)
    for _, corners in track.footprints(np.flatnonzero(track.placed)).polygons():
        for some in np.array_split(corners, len(corners) // 256 + 1):  # a still sensor has many
            inside = tree.query(shapely.polygons(some), "intersects")[1]
            counts += np.bincount(inside, minlength=len(spots))
    return counts.clip(1)
