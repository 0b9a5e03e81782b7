"""The report's maps and its chart, as numbers and pictures for the page to draw."""

import base64
import io
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from tilemosaic.geometry.grid import Window
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.painting import Painter, limits_of, palette, sample_of
from tilemosaic.output.report.findings import poorly_matched
from tilemosaic.output.sheets import sheets_of
from tilemosaic.output.track import Track
from tilemosaic.store.store import Store

LARGE, SMALL = 2000, 1000  # the longest sides of the pictures
DETAIL = (560, 1000)  # rows and columns of the close-up of a mosaic that is too large to show
CHART_BARS = 300


@dataclass(frozen=True)
class Map:
    cutout: Cutout
    painter: Painter

    @classmethod
    def from_zero(cls, whole: Cutout, colour_map: str) -> Self:
        """A small map of a quantity that is never negative."""
        return cls(whole.fitted(SMALL), Painter(0, limits_of(sample_of(whole))[1], colour_map))

    def address(self) -> str:
        """The picture itself, as a data URL."""
        file = io.BytesIO()
        picture = Image.fromarray(self.painter.picture(self.cutout))
        picture.save(file, "webp", quality=90, method=2)
        return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"

    def ramp(self) -> str:
        """Its colours from low to high, for a CSS gradient."""
        colours = palette(self.painter.colour_map)[::17]
        return ", ".join(f"#{colour.tobytes().hex()}" for colour in colours)

    def scale_bar(self) -> tuple[float, float]:
        """A round length on the map, and its share of the picture's width."""
        width = self.cutout.shape[1] * self.cutout.step[0]
        decade = 10.0 ** math.floor(math.log10(width / 3))
        length = decade * max(
            digit for digit in (1, 2, 5) if digit == 1 or digit * decade < width / 3
        )
        return length, length / width

    def path(self, points: list) -> str:
        """Map positions as the points of an SVG line over the picture."""
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in self.cutout.to_pixels(np.array(points)))


def maps_of(store: Store) -> dict[str, Map]:
    """The mosaic, large and small; its weight and error; and a close-up if it needs one."""
    shown = "mosaic" if store.complete else "fused"
    mosaic, weight, error = (
        Cutout.whole(sheets_of(store, name)) for name in (shown, "weight", "std_error")
    )
    grey = Painter(*limits_of(sample_of(mosaic)))
    painter = replace(grey, colour_map="amber") if store.attributes.get("acoustic") else grey
    maps = {
        "mosaic": Map(mosaic.fitted(LARGE), painter),
        "track": Map(mosaic.fitted(SMALL), grey),
        "weight": Map.from_zero(weight, "viridis"),
        "error": Map.from_zero(error, "plasma"),
    }
    if max(mosaic.shape) > 2 * LARGE and weight.occupied:
        maps["detail"] = Map(mosaic.cropped(_well_seen(weight)), painter)
    return maps


def _well_seen(weight: Cutout) -> Window:
    """A window of the size `DETAIL`, around the heaviest of some blocks along the track."""
    blocks = list(weight.occupied)
    best = max(
        blocks[:: len(blocks) // 32 + 1],
        key=lambda block: np.nansum(weight.read(block, weight.occupied[block])),
    )
    top, left = best.top + (best.height - DETAIL[0]) // 2, best.left + (best.width - DETAIL[1]) // 2
    return Window(top, left, *DETAIL).overlap(weight.window)


def quality_chart(track: Track) -> dict[str, Any] | None:
    """The median and the worst quality of each stretch of frames; None if none was measured."""
    quality, frame = np.where(track.placed, track.table["quality"], np.nan), track.table["frame"]
    if np.isnan(quality).all():
        return None
    bars, poor = [], poorly_matched(track)
    for rows in np.array_split(np.arange(len(frame)), min(len(frame), CHART_BARS)):
        measured = quality[rows][np.isfinite(quality[rows])].clip(0, 1)
        bars.append(
            {
                "median": float(np.median(measured)) if measured.size else 0,
                "worst": float(measured.min()) if measured.size else 0,
                "poor": poor[rows].any(),
                "lost": not track.placed[rows].all(),
            }
        )
    ticks = np.linspace(0, len(frame) - 1, 5).round().astype(int)
    minutes = (track.table["time"][ticks] - track.table["time"][0]) / 60
    labels = [
        f"frame {number:,}" + (f" · {time:.1f} min" if np.isfinite(time) else "")
        for number, time in zip(frame[ticks], minutes, strict=True)
    ]
    return {"bars": bars, "labels": labels}
