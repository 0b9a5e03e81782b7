"""Solving each connected set of keyframes, and judging the result against the flat poses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tilemosaic.geometry.navigation import Control
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.stages.register.cameras.keyframes import LEAST_KEYFRAMES, Keyframes
from tilemosaic.pipeline.stages.register.cameras.tasks import TieFinder, with_followers
from tilemosaic.registration.bundle.adjustment import Bundle, LensPrior, adjust
from tilemosaic.registration.bundle.aiding import Aiding
from tilemosaic.registration.bundle.cameras import Cameras, Similarity
from tilemosaic.registration.bundle.mapping import Piece, cameras_of, mirror_of
from tilemosaic.registration.bundle.pairs import among, both_ways
from tilemosaic.registration.bundle.priors import upward
from tilemosaic.registration.bundle.reconstruction import Problem, reconstruct
from tilemosaic.registration.bundle.ties import Ties
from tilemosaic.registration.navigation.fixes import HEADING_ERROR, POSITION_ERROR, Fixes

USUAL_FOCAL_LENGTH = 0.7  # diagonals: that of a 30 mm lens on 35 mm film
# The errors of a focal length that is guessed and of one that is recorded, as shares of it; and of
# the principal point, in diagonals, and of k1 and k2. The principal point is held tightly: a
# rolling shutter pulls it far off, and that shears the heights and shifts the map.
GUESSED, RECORDED, LENS_ERRORS = 0.3, 0.03, (0.0003, 0.0003, 0.2, 0.05)
UNTIMED_SHARE = 0.2  # of an independent reading, in that of one keyframe
# Cameras replace the flat poses if they leave at most this share of their error. A free depth
# alone takes away up to four tenths of the noise.
BETTER = 0.55
TILTED = np.radians(4)  # or if they fit as well, and show the ground to be seen at such a slant
MATCHED = 0.6  # the share of keyframes that must have ties of their own


@dataclass(frozen=True, eq=False)
class Survey:
    """All that is known of the frames. `fixes` are those of the new ones."""

    keyframes: Keyframes
    fixes: Fixes | None
    control: Control | None

    def pieces(self, work: Work, *, always: bool) -> Iterator[Piece]:
        """The sets that cameras explain better than the flat poses do; or with `always`, all."""
        keyframes = self.keyframes
        keys, pairs = keyframes.keys, keyframes.pairs[0]
        finder = TieFinder.of(work, keyframes.frames.take(keys))
        ties = finder.match(pairs, keyframes.guess, self._vouched(pairs))
        lost = np.searchsorted(keys, keyframes.breaks)
        lost = both_ways(lost[~among(lost, ties.pairs)])
        ties = ties.updated(finder.match(lost, lambda pairs: np.nan * keyframes.mesh[pairs[:, 0]]))
        graph = sparse.csr_array((np.ones(len(ties)), tuple(ties.pairs.T)), (len(keys),) * 2)
        label = connected_components(graph, directed=False)[1]
        for piece in np.flatnonzero(np.bincount(label) >= LEAST_KEYFRAMES):
            own = np.flatnonzero(label == piece)
            matched = np.isin(own, ties.pairs[ties.measured])
            if matched.mean() >= MATCHED / 3:  # more will match once the lens is known
                found = self._solved(finder.among(own), own, ties.among(own), always)
                yield from [found] if found else []

    def _vouched(self, pairs: np.ndarray) -> np.ndarray:
        """The flat matrix of each pair that was itself tracked or matched; NaN for the others."""
        flat, frames = self.keyframes.flat, self.keyframes.keys[pairs]
        linked = among(frames, flat.links)
        tracked = (pairs[:, 1] == pairs[:, 0] + 1) & (flat.quality[frames] != 0).all(axis=1)
        tracked &= ~among(frames, self.keyframes.breaks)
        matrices = np.linalg.solve(flat.transform[frames[:, 1]], flat.transform[frames[:, 0]])
        return np.where((linked | tracked)[:, None, None], matrices, np.nan)

    def _solved(self, finder: TieFinder, own: np.ndarray, ties: Ties, always: bool) -> Piece | None:
        keyframes = self.keyframes
        keys, flat = keyframes.keys[own], keyframes.flat
        known, lens = self._known(keys)
        held = np.isfinite(known.position[:, 0])
        # The solve is near the origin, over ground at about z = 0.
        origin = np.zeros(3)
        if held.any():
            origin[:2] = known.position[held, :2].mean(axis=0)
            places = known.position[held] @ mirror_of(flat)
            heights = flat.surface.at(places[:, :2]) if flat.surface else np.zeros(1)
            origin[2] = (
                np.median(heights[np.isfinite(heights)]) if np.isfinite(heights).any() else 0
            )
        known, aiding = replace(known, position=known.position - origin), self._aiding(keys)
        problem = Problem(keyframes.mesh[own], lens, known, aiding.shape_priors, finder.match)
        bundle = reconstruct(problem, ties)
        if not _is_sound(bundle) or not (always or held.any() or self._is_better(bundle, keys)):
            return None
        if priors := aiding.survey_priors(bundle):
            bundle = adjust(
                bundle, lens, held=held, priors=[*problem.priors, *priors], settled=1e-5, steps=4
            )
        to_map = Similarity(1.0, np.eye(3), origin) if held.any() else aiding.to_map(bundle)
        frames, cameras = with_followers(finder, keyframes, keys, bundle)
        placed = held.any() or aiding.has_track
        return Piece.of(frames, cameras, keys, bundle, placed=placed).moved(to_map)

    def _is_better(self, bundle: Bundle, keys: np.ndarray) -> bool:
        ties = bundle.ties.take(bundle.ties.measured)
        hosts, targets = self.keyframes.flat.transform[keys[ties.pairs.T]]
        flat_error = np.median(ties.errors_under(np.linalg.solve(targets, hosts))[ties.found])
        tilted = np.median(-bundle.cameras.rotation[:, 2, 2]) < np.cos(TILTED)
        return bool(bundle.typical_error < (1 if tilted else BETTER) * flat_error)

    def _known(self, keys: np.ndarray) -> tuple[Cameras, LensPrior]:
        """The cameras that are on the map already, and what is expected of the lenses."""
        frames, flat = self.keyframes.frames, self.keyframes.flat
        kinds, lens_of = np.unique(frames.table["sensor"][keys], return_inverse=True)
        values, errors = np.zeros((2, len(kinds), 5))
        for row, sensor in enumerate(frames.sensors[kind] for kind in kinds):
            diagonal = np.hypot(*sensor.shape)
            focal_length = sensor.focal_length or USUAL_FOCAL_LENGTH * diagonal
            values[row, :3] = focal_length, *(np.array(sensor.shape[::-1]) - 1) / 2
            errors[row, 0] = focal_length * (RECORDED if sensor.focal_length else GUESSED)
            errors[row, 1:] = np.multiply(LENS_ERRORS, (diagonal, diagonal, 1, 1))
        old = np.flatnonzero(keys < self.keyframes.first)
        # Earlier frames keep their lenses, and new ones of their size start from the same.
        used, first, own = np.unique(
            flat.intrinsics[keys[old]], axis=0, return_index=True, return_inverse=True
        )
        for lens, key in zip(used, keys[old[first]], strict=True):
            shape = frames.sensor(key).shape
            values[[frames.sensors[kind].shape == shape for kind in kinds]] = lens
        lens_of[old] = len(kinds) + own
        lens = LensPrior(np.vstack([values, used]), np.vstack([errors, 0 * used]))
        return cameras_of(flat, keys, lens_of, lens.values), lens

    def _aiding(self, keys: np.ndarray) -> Aiding:
        table, flat, fixes = self.keyframes.frames.table[keys], self.keyframes.flat, self.fixes
        new = keys >= self.keyframes.first

        def column(name: str, otherwise: np.ndarray | complex) -> np.ndarray:
            rows = (keys - self.keyframes.first).clip(0)
            return np.where(new, getattr(fixes, name)[rows] if fixes else otherwise, np.nan)

        pitch, roll, depth = (column(name, table[name]) for name in ("pitch", "roll", "depth"))
        altitude, bow = column("altitude", np.nan), column("bow", np.nan)
        place = column("position", np.nan) + np.nan_to_num(bow * (fixes.lever if fixes else 0))
        frames_a_key = np.count_nonzero(self.keyframes.key_of >= 0) / len(self.keyframes.keys)
        return Aiding(
            number=np.where(new, table["number"], -1),
            place=np.where(flat.georeferenced[keys], place, np.nan) + 0j,
            look=bow * column("swing", 1) + 0j,
            up=np.where(np.isnan(pitch)[:, None], np.nan, upward(pitch, roll)),
            depth=depth,
            altitude=np.where(np.isnan(altitude) & new, table["altitude"], altitude),
            position_error=POSITION_ERROR,
            heading_error=fixes.heading_error if fixes else HEADING_ERROR,
            share=min(fixes.share * frames_a_key, 1) if fixes else UNTIMED_SHARE,
            control=self.control,
        )


def _is_sound(bundle: Bundle) -> bool:
    """Whether most cameras are tied, and all are above the ground and look at it."""
    cameras, ties = bundle.cameras, bundle.ties
    matched = len(np.unique(ties.pairs[ties.measured])) >= MATCHED * len(cameras)
    above = (cameras.position[:, 2] > 0).all() and (cameras.rotation[:, 2, 2] < -0.1).all()
    return bool(matched and above)
