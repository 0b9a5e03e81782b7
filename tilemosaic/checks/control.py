"""The map against its surveyed points."""

import numpy as np

from tilemosaic.checks.results import Check, length_text
from tilemosaic.geometry.control_fit import ControlFit

MISS = 0.03  # of a frame's side: the RMS residual that is let pass


def check_control(fit: ControlFit, side: float) -> Check:
    """`side` is that of a typical frame on the map, in metres."""
    miss = np.hypot(*fit.residual[:, :2].T)
    known = np.isfinite(miss)
    held, independent = known & ~fit.check & ~fit.outvoted, known & fit.check
    if not independent.any() and held.sum() < 3:
        few = "Too few surveyed points are left over to check the map with."
        return Check("control", "unchecked", few, "Give a third point, or a check point.")
    words, failed = [], fit.outvoted.sum() > held.sum() / 2
    for kind, chosen in ("check", independent), ("control", held):
        if chosen.any():
            error = float(np.sqrt(np.square(miss[chosen]).mean()))
            failed |= error > MISS * side
            gap = length_text(error, metric=True)
            words.append(f"The map misses its {chosen.sum()} {kind} points by {gap} (RMS).")
    if fit.outvoted.any():
        words.append(f"Outvoted: {', '.join(np.array(fit.points)[fit.outvoted])}.")
    advice = "Check the points' coordinates and marks in the report." * bool(
        failed or fit.outvoted.any()
    )
    return Check("control", "failed" if failed else "passed", " ".join(words), advice)
