"""The keyframes of a camera survey, and whether they show any need for three dimensions."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.bundle import pairs as pairing
from tilemosaic.registration.bundle.flow import MESH, Host, follow, mesh_over
from tilemosaic.registration.features.detail import detail_of
from tilemosaic.registration.graph.fits import fit
from tilemosaic.store.receipts import Arrays, fingerprint

LEAST_KEYFRAMES = 4
SMALLEST_FRAME = 96  # pixels on its shorter side
PROBES = 6  # pairs that are tried for relief and perspective
# The median error of a similarity, in standard deviations, up to which a pair shows neither. It is
# 0.3 to 1 on simulated level cameras over flat ground, 1 to 2 over slight relief, and 3 to 25 on
# real surveys.
FLAT = 1.1


@dataclass(frozen=True, eq=False)
class Keyframes:
    """The frames that enter the adjustment. Each of the others follows one of them."""

    frames: Frames  # all of them
    flat: Poses
    first: int  # the frames before this one are on the map already
    key_of: np.ndarray  # (frames,) -1 for those that take no part
    breaks: np.ndarray  # (n, 2) keyframes that follow one another, but not by the flat poses

    @classmethod
    def of(cls, frames: Frames, flat: Poses, first: int, wanted: np.ndarray) -> Self:
        """The frames that are `wanted` become keyframes."""
        shapes = np.array([sensor.shape for sensor in frames.sensors])[frames.table["sensor"]]
        usable = flat.placed & (shapes.min(axis=1) >= SMALLEST_FRAME)
        if first:
            usable[:first] &= np.isfinite(flat.position[:first, 0]) & _near_new(frames, flat, first)
        corners = shapes[:, None, ::-1] * np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) - 0.5
        starts = (np.diff(frames.table["sensor"], prepend=-1) != 0) | (
            np.arange(len(flat)) == first
        )
        segment = np.where(usable, flat.segment, -1)
        loose = np.where(flat.georeferenced | bool(first), -1, segment)
        breaks = pairing.breaks(flat.transform, loose, corners)
        starts[breaks] = True
        key_of = pairing.keyframes(flat.transform, segment, corners, wanted | starts)
        return cls(frames, flat, first, key_of, breaks)

    @cached_property
    def keys(self) -> np.ndarray:
        return np.unique(self.key_of[self.key_of >= 0])

    @cached_property
    def mesh(self) -> np.ndarray:
        """(keys, MESH * MESH, 2)"""
        meshes = np.array([mesh_over(sensor.shape) for sensor in self.frames.sensors])
        return meshes[self.frames.table["sensor"][self.keys]].reshape(-1, MESH**2, 2)

    @cached_property
    def guess(self) -> pairing.Guesser:
        return pairing.by_flat_poses(self.flat.transform[self.keys], self.mesh)

    @cached_property
    def links(self) -> np.ndarray:
        """The flat poses' links, between positions in `keys`."""
        links = self.key_of[self.flat.links]
        return np.searchsorted(self.keys, links[(links >= 0).all(axis=1)])

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that the flat poses vouch for, and how much each overlaps."""
        pairs = pairing.known_pairs(self.flat.segment[self.keys], self.links)
        pairs = pairs[(self.keys[pairs] >= self.first).any(axis=1)]
        overlap = pairing.overlaps(pairs, self.guess, self.mesh)
        return pairs[overlap > pairing.LEAST_OVERLAP / 3], overlap[
            overlap > pairing.LEAST_OVERLAP / 3
        ]

    def show_depth(self, work: Work) -> bool:
        """Whether a few pairs differ by more than a shift, a turn and a zoom."""
        pairs, overlap = self.pairs
        for wanted in 0.6, 1.0:  # the wider pairs show more, but a strong lens may defeat them
            near = np.flatnonzero(abs(overlap - wanted) <= np.quantile(abs(overlap - wanted), 0.3))
            errors = self._probed(work, pairs[evenly_spaced(near, PROBES)])
            if np.isfinite(errors).mean() >= 0.5:
                break
        return 3 * np.sum(errors > FLAT) > np.isfinite(errors).sum()

    def _probed(self, work: Work, pairs: np.ndarray) -> np.ndarray:
        frames, guesses = self.keys[pairs], self.guess(pairs)
        digests = self.frames.digests()
        receipts = work.run(
            "probing",
            [fingerprint(digests[two], guess) for two, guess in zip(frames, guesses, strict=True)],
            lambda index: partial(
                _similarity_error, self.frames.take(frames[index]), guesses[index]
            ),
        )
        return np.array([receipt.load()["error"] for receipt in receipts])


def _similarity_error(frames: Frames, guess: np.ndarray) -> Arrays:
    host = Host.of(detail_of(frames[0]))
    if (found := follow(host, detail_of(frames[1]), guess)) is None:
        return {"error": np.array(np.nan)}
    kept = seen = np.isfinite(found[0][:, 0])
    for _ in range(3):  # without things that move
        misses = (
            project(fit(host.points[kept], found[0][kept], "similarity"), host.points) - found[0]
        )
        errors = np.linalg.norm(found[1] @ misses[..., None], axis=(1, 2))
        kept = errors < 2 * np.median(errors[seen])
    return {"error": np.median(errors[seen])}


def _near_new(frames: Frames, flat: Poses, first: int) -> np.ndarray:
    """Which of the earlier frames lie within a frame's size of a new one."""
    from scipy.spatial import KDTree

    boxes = footprints_of(frames, flat).boxes()
    centres, size = (boxes[:, :2] + boxes[:, 2:]) / 2, np.nanmedian(boxes[:, 2:] - boxes[:, :2])
    tree = KDTree(centres[first:][flat.placed[first:]])
    return tree.query(np.nan_to_num(centres[:first]))[0] < 1.5 * size
