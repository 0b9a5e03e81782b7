"""Positions and headings as a term of the pose graph."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tilemosaic.registration.graph.least_squares import NodePoses, Term
from tilemosaic.registration.graph.solve import cauchy
from tilemosaic.registration.navigation.fixes import HEADING_ERROR, POSITION_ERROR, Fixes
from tilemosaic.registration.navigation.observations import Observations

ZOOM_ERROR, SIZE_ERROR = 0.3, 0.02  # of a scale that was guessed, and of one that was given
MEDIAN_TO_SIGMA = 1.48  # for a normal error in one dimension


@dataclass(frozen=True, eq=False)
class NavigationPrior:
    observations: Observations
    fixes: Fixes  # their errors set the weights
    sizes: np.ndarray  # (observations,) metres in a unit of the plane, as expected

    def residuals(self, matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's miss in position (complex metres) and in heading (radians; or NaN)."""
        (antenna, bow), frame = (
            self.observations.predicted(matrices, self.fixes),
            self.observations.frame,
        )
        return antenna - self.fixes.position[frame], np.angle(bow * self.fixes.bow[frame].conj())

    def with_errors_of(self, matrices: np.ndarray) -> Self:
        """With all that the fixes miss these poses by taken for the fixes' own error."""
        miss, turn = self.residuals(matrices)
        return self.with_errors(
            position_error=_median(miss, POSITION_ERROR),
            heading_error=_median(MEDIAN_TO_SIGMA * turn, HEADING_ERROR),
        )

    def with_errors(self, *, position_error: float, heading_error: float | None = None) -> Self:
        heading_error = heading_error or self.fixes.heading_error
        fixes = replace(self.fixes, position_error=position_error, heading_error=heading_error)
        return replace(self, fixes=fixes)

    def __call__(self, layout: NodePoses) -> Term:
        """Each observation's miss east and north, in heading and in scale."""
        observations, fixes = self.observations, self.fixes
        antenna, bow = observations.predicted(layout.matrices, fixes)
        miss, turn = self.residuals(layout.matrices)
        place_weight = np.sqrt(inlier_weights(miss, fixes.position_error)) / fixes.position_error
        turn_weight = np.sqrt(inlier_weights(turn, fixes.heading_error)) / fixes.heading_error
        zoom_weight = 1 / np.where(np.isnan(observations.extrinsics.size), ZOOM_ERROR, SIZE_ERROR)
        weights = np.column_stack([place_weight, place_weight, turn_weight, zoom_weight])
        residuals = np.column_stack([miss.real, miss.imag, turn, np.log(abs(bow) / self.sizes)])
        points = np.column_stack([antenna.real, antenna.imag])
        moves = layout.motions(observations.node, points[:, None])[:, 0]
        turn_and_zoom = np.broadcast_to(np.eye(4, moves.shape[2])[2:], moves.shape)
        slopes = np.concatenate([moves, turn_and_zoom], axis=1) * weights[..., None]
        term = Term(observations.node[:, None], np.nan_to_num(residuals) * weights, slopes)
        return term if fixes.tripod else term.weighted(observations.share[:, None])


def inlier_weights(miss: np.ndarray, least_error: float) -> np.ndarray:
    """Near 1 for a usual miss, small for a wild one, and 0 for NaN."""
    return np.nan_to_num(cauchy(abs(miss) / (3 * _median(miss, least_error))))


def _median(miss: np.ndarray, least: float) -> float:
    known = abs(miss[np.isfinite(miss)])
    return max(float(np.median(known)), least) if len(known) else least
