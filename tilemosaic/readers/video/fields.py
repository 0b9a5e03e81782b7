"""Interlaced video, whose even and odd rows were taken at different moments."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import cv2
import numpy as np

TOP, BOTTOM = 0, 1  # the first row of each field
# Ratios of mean squared differences between rows. The first is 0.25 to 1 in a whole picture, from
# a smooth scene to white noise; the second is 1 when nothing moves, or when the fields differ.
COMBED = 1.5  # neighbouring rows against rows of one field
ONE_MOMENT = 0.6  # a picture's own fields against those of two pictures in a row
CUBIC = np.array([-1, 9, 9, -1], np.float32) / 16  # midway between two samples


def first_field(pairs: Sequence[tuple[np.ndarray, np.ndarray]], *, flagged: bool) -> int | None:
    """The field that was taken first, from some pairs of grey frames in a row; None if neither.

    Flags are often wrong: analogue video is captured without one, and camcorders set one on whole
    pictures. So they decide only where the pictures show neither.
    """
    if not pairs or len(pairs[0][0]) < 16:
        return TOP if flagged else None
    own, same, bottom_then_top, top_then_bottom = np.array([_differences(*p) for p in pairs]).T
    combed = own > COMBED * same + 1
    whole = own.sum() < ONE_MOMENT * min(bottom_then_top.sum(), top_then_bottom.sum())
    if combed.mean() >= 0.5 or (flagged and (combed.any() or not whole)):
        return BOTTOM if top_then_bottom.sum() < 0.9 * bottom_then_top.sum() else TOP
    return None


def field_filter(frame: Any, field: int) -> Any:
    """An FFmpeg graph that takes one field of each plane, before colours are mixed across rows."""
    from av.filter import Graph

    graph = Graph()
    size = {"width": frame.width, "height": frame.height}
    source = graph.add_buffer(**size, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("field", str(field)), graph.add("buffersink")).configure()
    return graph


def at_full_height(rows: np.ndarray, field: int, height: int) -> np.ndarray:
    """A picture with the rows of a field in their places, and the others interpolated."""
    picture = np.empty((height, *rows.shape[1:]), rows.dtype)
    picture[field::2] = rows
    between = cv2.filter2D(rows, -1, CUBIC[:, None], None, (0, 1 + field), 0, cv2.BORDER_REPLICATE)
    others = picture[1 - field :: 2]
    others[: len(between)], others[len(between) :] = between[: len(others)], rows[-1]
    return picture


def _differences(before: np.ndarray, after: np.ndarray) -> list[float]:
    """Between neighbouring rows, rows of one field, and the fields of the two frames."""
    rows = (len(after) - 2) // 2 * 2
    top, bottom = slice(0, rows, 2), slice(1, rows, 2)
    pairs = [
        (after[top], after[bottom]),
        (after[top], after[2 : rows + 2 : 2]),
        (before[bottom], after[top]),
        (before[top], after[bottom]),
    ]
    return [float(np.mean(np.square(one.astype(np.float32) - other))) for one, other in pairs]
