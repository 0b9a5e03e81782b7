"""The frames at which the pose graph is compared with navigation."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tilemosaic.registration.links import Nodes
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import Fixes, unit

EVERY = 8  # frames of a node for each observation


@dataclass(frozen=True, eq=False)
class Observations:
    """A sample of the frames that have both a node and a fix, sorted by node."""

    frame: np.ndarray
    node: np.ndarray
    local: np.ndarray  # (observations, 3, 3) from the frame's plane to its node's
    extrinsics: Extrinsics
    share: np.ndarray  # of one independent fix, for all the frames that each stands for

    @classmethod
    def of(cls, nodes: Nodes, extrinsics: Extrinsics, fixes: Fixes) -> Self:
        frames = np.flatnonzero((nodes.of_frame >= 0) & np.isfinite(fixes.position))
        frames = frames[np.argsort(nodes.of_frame[frames], kind="stable")]
        node = nodes.of_frame[frames]
        chosen = np.flatnonzero((np.arange(len(node)) - np.searchsorted(node, node)) % EVERY == 0)
        share = np.minimum(np.diff(chosen, append=len(frames)) * fixes.share, 1)
        frames = frames[chosen]
        return cls(frames, node[chosen], nodes.local[frames], extrinsics.take(frames), share)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, which: np.ndarray) -> Self:
        frame, node, local = self.frame[which], self.node[which], self.local[which]
        return type(self)(frame, node, local, self.extrinsics.take(which), self.share[which])

    def predicted(self, matrices: np.ndarray, fixes: Fixes) -> tuple[np.ndarray, np.ndarray]:
        """The antenna and the bow, by the nodes' matrices; the bow is a unit of the plane long."""
        under, look = self.extrinsics.on_map(matrices[self.node] @ self.local)
        bow = look / fixes.swing[self.frame]
        return under - fixes.lever * unit(bow), bow
