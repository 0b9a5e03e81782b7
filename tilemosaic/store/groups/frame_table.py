"""The `frames` group: what its columns mean, and poses as columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilemosaic.geometry.poses import PER_FRAME, Poses, Reason

LONG_NAMES = {
    "frame": "frame number, counted from 0 across all inputs",
    "transform": "matrix from the frame's plane to the map; NaN where unplaced",
    "segment": "connected piece of the mosaic; -1 where unplaced",
    "piece": "as segment, but connected by matches alone, and not by navigation",
    "source": "file that holds the frame",
    "source_number": "the same as a number, from 0 in the order of the files",
    "index": "position of the frame in its file",
    "time": "time of the frame",
    "altitude": "distance of the sonar from the surface, in metres",
    "quality": "how well the frame fits the others, up to 1",
    "georeferenced": "whether navigation fixes the frame's segment",
    "reason": "why the frame is unplaced",
    "reason_code": "why the frame is unplaced, as a number that no release changes",
    "box": "least x, least y, greatest x and greatest y of the frame on the map",
    "links": "frames whose submaps or pictures were matched",
    "link_residual": "root mean square gap that a link is left with, in the map's units",
    "outvoted": "frames whose match the other links contradict",
    "position": "x, y and height of the sensor, in the map's units; NaN where unknown",
    "rotation": "from the sensor's starboard, ahead and up to the map's axes; NaN where unknown",
    "intrinsics": "focal length and principal point in pixels, and radial distortion k1 and k2",
    "overhang": "share by which the footprint may exceed the one that transform gives",
}
AXES = {  # of the columns that have more than one
    "transform": ("frame", "row", "column"),
    "box": ("frame", "bound"),
    "links": ("link", "end"),
    "link_residual": ("link",),
    "outvoted": ("outvoted_link", "end"),
    "position": ("frame", "xyz"),
    "rotation": ("frame", "row", "column"),
    "intrinsics": ("frame", "intrinsic"),
}
POSE_COLUMNS = (*(name for name in PER_FRAME if name != "reason"), "link_residual")
PAIR_COLUMNS = ("links", "outvoted")
# Format 1 has only these words. Their positions are their codes.
FORMAT_1_REASONS = ("", "damaged", "matches no other frame", "has no pose", "looks another way")


def pose_columns(poses: Poses, numbers: np.ndarray) -> dict[str, np.ndarray]:
    """`numbers` are those of the frames."""
    codes, rows = np.unique(poses.reason, return_inverse=True)
    return {name: getattr(poses, name) for name in POSE_COLUMNS} | {
        "frame": numbers,
        "segment": poses.segment.astype(np.int32),
        "piece": poses.piece.astype(np.int32),
        "reason": np.array([Reason(code).text for code in codes], object)[rows],
        "reason_code": poses.reason.astype(np.int8),
        **{name: numbers[getattr(poses, name)] for name in PAIR_COLUMNS},
    }


def poses_from(table: Mapping[str, np.ndarray], *, metric: bool, crs: str | None) -> Poses:
    if (reason := table.get("reason_code")) is None:
        texts, rows = np.unique(table["reason"], return_inverse=True)
        reason = np.array([FORMAT_1_REASONS.index(text) for text in texts])[rows]
    held: dict[str, Any] = {name: table[name] for name in POSE_COLUMNS if name in table}
    held |= {n: np.searchsorted(table["frame"], table[n]) for n in PAIR_COLUMNS if n in table}
    return Poses(**held, reason=reason.astype(int), metric=metric, crs=crs)


def reason_flags() -> dict[str, object]:
    """The CF attributes of `reason_code`."""
    meanings = " ".join(reason.name.lower() for reason in Reason)
    return {"flag_values": [int(reason) for reason in Reason], "flag_meanings": meanings}
