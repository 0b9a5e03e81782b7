"""Choosing what to compare: views along the track, and the pairs of them that overlap.

A view is one frame; or for a sonar a few in a row, to quieten the speckle.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tilemosaic.geometry.footprints import Footprints
from tilemosaic.registration.graph.fits import as_complex
from tilemosaic.registration.navigation.sparse import nearest

PIXELS = 128  # along the side of a square as large as a frame; disagreement is judged in these
SPACING = 0.4  # between views, in that side
FEWEST, LONGEST_WAIT = 6, 256  # views of a sensor that hardly moves; and frames between them
SONAR_FRAMES, CLOSE = 3, 0.1  # in a view, if they lie within this much of a side
KINK, KINKS = 3.0, 6  # pixels off its neighbours' line that earn a frame a view; so many at most
MOST, FRAMES_EACH, RUN = 200, 8, 8  # beyond so many views, runs of them stand for the rest
NEAREST = 32
LEAST_OVERLAP = 0.2
OTHER_PASSES = 2  # that each view is compared with


@dataclass(frozen=True, eq=False)
class Views:
    """In the order of their frames."""

    first: np.ndarray  # (views,) position of the first frame
    count: np.ndarray  # (views,) of frames
    until: np.ndarray  # (views,) it stands for the frames up to this one, exclusive
    corners: np.ndarray  # (views, corners, 2) on the map
    side: np.ndarray  # (views,) the root of its area
    kink: np.ndarray  # (views,) it stands out from an otherwise smooth track

    def __len__(self) -> int:
        return len(self.first)

    @classmethod
    def of(cls, footprints: Footprints, labels: np.ndarray) -> Self:
        """No view spans a change of the frames' `labels`."""
        placed = np.flatnonzero(np.isfinite(footprints.transform[:, 0, 0]))
        corners = _corners(footprints)[placed]
        sides = np.sqrt(abs((corners.conj() * np.roll(corners, 1, axis=1)).imag.sum(axis=1)) / 2)
        runs = np.cumsum(np.diff(labels[placed], prepend=labels[placed[0]]) != 0)

        def near(start: int, reach: float, most: int) -> int:
            """How many frames from `start` on stay within `reach` sides of it."""
            ahead = slice(start, start + most)
            moved = abs(corners[ahead] - corners[start]).mean(axis=1)
            stays = (moved <= reach * sides[start]) & (runs[ahead] == runs[start])
            return int(np.append(stays, False).argmin())

        starts, wait = [0], int(np.clip(len(placed) // FEWEST, 1, LONGEST_WAIT))
        while starts[-1] < len(placed) - 1:
            starts.append(starts[-1] + max(near(starts[-1], SPACING, wait + 1) - 1, 1))
        kinks = _kinks(corners, sides, runs)
        first = np.union1d(starts, kinks)
        room = np.minimum(np.diff(first, append=len(placed)), SONAR_FRAMES)
        room[np.isin(first, kinks) | (not footprints.sensors[0].acoustic)] = 1
        until = np.append(placed[first[1:]], placed[-1] + 1)
        kept = _sampled(len(first), max(MOST, len(placed) // FRAMES_EACH))
        first, room = first[kept], room[kept]
        count = np.array([near(each, CLOSE, most) for each, most in zip(first, room, strict=True)])
        count[placed[first + count - 1] != placed[first] + count - 1] = 1  # an unplaced one between
        points = np.stack([corners[first].real, corners[first].imag], axis=-1)
        return cls(placed[first], count, until[kept], points, sides[first], np.isin(first, kinks))

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs (n, 2) to compare, the share that each overlaps, and which are of two passes.

        Each view goes with the next, with the furthest of its own pass that it still overlaps, and
        with the best of a few other passes.
        """
        import shapely

        following = np.arange(len(self) - 1)[:, None] + (0, 1)
        pairs = np.unique(
            np.vstack([nearest(self.corners.mean(axis=1), NEAREST), following]), axis=0
        )
        shapes = shapely.convex_hull(shapely.multipoints(self.corners))[pairs]
        share = shapely.area(shapely.intersection(*shapes.T)) / shapely.area(shapes).min(axis=1)
        pairs, share = pairs[share > LEAST_OVERLAP], share[share > LEAST_OVERLAP]
        chosen = np.zeros(len(pairs), bool)
        revisit = np.ones(len(pairs), bool)
        for rows in np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(pairs[:, 0])) + 1):
            if not len(rows):
                continue
            view, others = pairs[rows[0], 0], pairs[rows, 1]
            # A pass is a run of views; the view's own has a gap where the view itself belongs.
            passes = others - np.arange(len(rows)) - (others > view)
            own = passes == view - np.searchsorted(others, view)
            revisit[rows[own]] = False
            ahead = rows[own & (others > view)]
            chosen[ahead[:1]] = chosen[ahead[share[ahead] > 1.5 * LEAST_OVERLAP][-1:]] = True
            by_share = np.flatnonzero(~own)[np.argsort(-share[rows[~own]], kind="stable")]
            best = np.sort(np.unique(passes[by_share], return_index=True)[1])
            chosen[rows[by_share[best[:OTHER_PASSES]]]] = True
        pairs, rows = np.unique(np.sort(pairs[chosen]), axis=0, return_index=True)
        return pairs, share[chosen][rows], revisit[chosen][rows]

    def standing_for(self, frames: np.ndarray) -> np.ndarray:
        """The view that stands for each of some frames."""
        return (np.searchsorted(self.first, frames, "right") - 1).clip(0)

    def frames_of(self, views: np.ndarray) -> np.ndarray:
        """The positions of the frames that some views stand for."""
        spans = [np.arange(self.first[each], self.until[each]) for each in np.unique(views)]
        return np.concatenate([np.empty(0, int), *spans])


def _corners(footprints: Footprints) -> np.ndarray:
    """As many complex corners for every frame, whatever its sensor."""
    most = max(len(sensor.outline) for sensor in footprints.sensors)
    corners = np.full((len(footprints.sensor), most), np.nan, complex)
    for frames, polygons in footprints.polygons():
        corners[frames] = as_complex(polygons)[:, np.arange(most) * polygons.shape[1] // most]
    return corners


def _kinks(corners: np.ndarray, sides: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """The frames that stand out most from a smooth track, which evenly spaced views could miss."""
    off = abs(np.diff(corners, 2, axis=0)).mean(axis=1) / 2 / sides[1:-1] * PIXELS
    off[runs[2:] != runs[:-2]] = 0
    worst = np.argsort(-off, kind="stable")[:KINKS]
    return 1 + worst[off[worst] > max(KINK, 4 * np.median(off))] if len(off) else worst


def _sampled(count: int, most: int) -> np.ndarray:
    """A mask of about `most` of so many views, in evenly spaced runs."""
    run = np.arange(count) // RUN
    return np.floor((run + 1) * min(most / count, 1)) > np.floor(run * min(most / count, 1))
