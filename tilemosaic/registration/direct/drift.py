"""How far dead reckoning from submap to submap may have strayed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Standard deviations. A wrong altitude makes turns come out short by a few percent, and in a
# harbour that alone put two passes 7 m apart after 60 m.
STRIDE_ERROR = 0.007  # of the way
HEADING_ERROR, TURN_ERROR = np.radians(0.3), 0.03  # for each submap; and as a share of its turn
BREAK_ERROR, BREAK_HEADING_ERROR = 0.11, np.radians(3)  # where the tracker lost hold; in sizes
DEVIATIONS = 3.0


@dataclass(frozen=True, eq=False)
class Drift:
    """Running sums along the track, from which the drift between any two submaps follows."""

    centre: np.ndarray  # complex
    way: np.ndarray
    variance: np.ndarray  # of the heading
    moment: np.ndarray  # of the variance times the place where it arose
    inertia: np.ndarray  # of the variance times that place's square, and of the breaks' own

    @classmethod
    def along(cls, outlines: np.ndarray, chained: np.ndarray, fixed: int) -> Self:
        """`outlines` are in time order. `chained` says which follow on from the one before.

        The first `fixed` of them are on the map already, and have not drifted.
        """
        corners = outlines[..., 0] + 1j * outlines[..., 1]
        centre, size = corners.mean(axis=1), np.ptp(outlines, axis=1).max(axis=1)
        shape = corners - centre[:, None]
        turn = np.angle((shape[1:] * shape[:-1].conj()).sum(axis=1))
        free, centre = np.arange(1, len(centre)) >= fixed, centre - centre[0]
        variance = HEADING_ERROR**2 + np.square(TURN_ERROR * turn)
        variance = free * np.where(chained, variance, BREAK_HEADING_ERROR**2)
        jumps = free * ~chained * np.square(BREAK_ERROR * size[1:])
        steps = free * chained * abs(np.diff(centre))
        parts = steps, variance, variance * centre[1:], variance * abs(centre[1:]) ** 2 + jumps
        return cls(centre, *(np.cumsum(np.append(0, part)) for part in parts))

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The greatest likely distance by which each second submap is off against its first."""
        early, late = np.minimum(first, second), np.maximum(first, second)
        way, variance, moment, inertia = (
            sums[late] - sums[early]
            for sums in (self.way, self.variance, self.moment, self.inertia)
        )
        end = self.centre[late]
        swing = variance * abs(end) ** 2 - 2 * (moment * end.conj()).real + inertia
        return DEVIATIONS * np.sqrt(np.maximum(swing, 0) + np.square(STRIDE_ERROR * way))
