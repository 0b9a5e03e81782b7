"""The checks that need the poses alone: what is placed and by what, and whether scale drifts."""

from collections.abc import Sequence

import numpy as np

from tilemosaic.checks.results import Check
from tilemosaic.geometry.matrices import jacobian
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.geometry.sensor import Sensor

MISSING, BY_NAVIGATION = 0.2, 0.2  # shares of the frames beyond which the mosaic is in doubt
SONAR_SCALE = 1.05  # a sonar measures range, so its frames keep their size
CAMERA_SCALE = 1.35  # from the smallest frames to the largest, with nothing to vouch for it


def by_navigation_alone(poses: Poses, registered: np.ndarray) -> np.ndarray:
    """A mask of the placed frames that match no other."""
    none_match = registered.sum() > 1 and np.isnan(poses.quality[registered]).all()
    return poses.placed & registered & ((poses.quality == 0) | none_match)


def check_placement(poses: Poses, registered: np.ndarray) -> Check:
    """`registered` is false for the frames whose poses were given."""
    sizes = np.bincount(poses.segment[poses.placed])
    apart = poses.placed & (poses.segment != sizes.argmax())
    lost = np.isin(poses.reason, (Reason.NO_MATCH, Reason.DAMAGED))
    alone = by_navigation_alone(poses, registered)
    if apart.any():
        return Check(
            "placement",
            "failed",
            f"The survey fell into {np.count_nonzero(sizes):,} pieces that could not be joined. "
            "They are drawn side by side, so never measure from one to another.",
            "Give a --nav log that covers them, join them with --add-link, or --exclude strays.",
            np.flatnonzero(apart),
        )
    parts = {
        f"{lost.sum():,} of {len(poses):,} frames are damaged or match no other.": lost,
        f"{alone.sum():,} of {len(poses):,} frames rest on navigation alone.": alone,
    }
    words = " ".join(text for text, chosen in parts.items() if chosen.any())
    if bridged := len(np.unique(poses.piece[poses.placed & (poses.piece >= 0)])[1:]):
        words = f"{words} Only navigation holds its {bridged + 1:,} pieces together.".strip()
    failed = lost.mean() > MISSING or alone.mean() > BY_NAVIGATION
    return Check(
        "placement",
        "failed" if failed else "unchecked" if alone.any() or bridged else "passed",
        words or "The frames form one piece.",
        "Look for open water, silt, blur or too little overlap there." * bool(words),
        np.flatnonzero(lost | alone),
    )


def check_scale(
    poses: Poses, sensors: Sequence[Sensor], sensor_of_frame: np.ndarray, vouched: np.ndarray
) -> Check:
    """`vouched` frames have given poses, or agree with navigation."""
    rows = np.flatnonzero(poses.segment == np.bincount(poses.segment[poses.placed]).argmax())
    rows = rows[:: len(rows) // 2000 + 1]
    middles = np.array([sensor.outline.mean(axis=0) for sensor in sensors])[sensor_of_frame[rows]]
    zoom = np.sqrt(abs(np.linalg.det(jacobian(poses.transform[rows], middles[:, None])[:, 0])))
    unit = np.array([sensor.metres_per_unit or np.nan for sensor in sensors])[sensor_of_frame[rows]]
    flat = np.isnan(poses.position[rows, 0]).all()
    if poses.metric and np.isfinite(unit).all():
        zoom /= unit
        if flat and sensors[0].acoustic and abs(np.log(np.median(zoom))) > np.log(SONAR_SCALE):
            words = f"Frames are drawn at {np.median(zoom):.2f} times the size that was measured."
            return Check("scale", "failed", words, "Check the units of --poses, and --model.")
    # Each sensor by itself, as its pixels may be of another size.
    for each in np.unique(sensor_of_frame[rows]):
        zoom[sensor_of_frame[rows] == each] /= np.median(zoom[sensor_of_frame[rows] == each])
    low, high = np.percentile(zoom, [3, 97])
    words = f"The frames' scale on the map varies by {high / low - 1:.0%}."
    if high / low < (SONAR_SCALE if sensors[0].acoustic else CAMERA_SCALE):
        return Check("scale", "passed", words)
    if not flat or (not sensors[0].acoustic and vouched[rows].mean() > 0.8):
        return Check("scale", "passed", f"{words} The sensor's changing distance explains that.")
    advice = (
        "Unless the sensor really came that much closer, the scale has drifted and lengths are "
        "wrong. Give a --nav log or --control points."
    )
    return Check("scale", "failed", words, advice)
