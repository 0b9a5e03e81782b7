"""From values to what the eye sees: a stretch to 8 bits, and colour maps."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.cutout import Cutout

COLOUR_MAPS = ("grey", "amber", "viridis", "plasma", "diverging")
RAMPS = {
    "grey": ((0, 0, 0), (255, 255, 255)),
    "amber": ((0, 0, 0), (92, 42, 4), (190, 108, 14), (247, 182, 62), (255, 247, 214)),
    "diverging": ((16, 62, 140), (96, 160, 214), (240, 240, 236), (232, 128, 90), (150, 16, 32)),
}
SEGMENT_COLOURS = ("#38bdf8", "#4ade80", "#c4b5fd", "#fde047", "#2dd4bf", "#fb923c")
CLIPPED = 0.3  # per cent of the values, at each end of an automatic stretch
DARKEST_MEDIAN = 0.3  # of white: a few bright targets may not push the seabed below this
MOST_SATURATED = 5  # per cent of the values, that may be clipped to keep it there


def palette(colour_map: str) -> np.ndarray:
    """The red, green and blue (256, 3) of each level."""
    if colour_map not in COLOUR_MAPS:
        raise InputError(
            f"There is no colour map {colour_map!r}. Choose one of {', '.join(COLOUR_MAPS)}."
        )
    levels = np.arange(256, dtype=np.uint8)
    if ramp := RAMPS.get(colour_map):
        stops = np.linspace(0, 255, len(ramp))
        bands = [np.interp(levels, stops, band) for band in np.transpose(ramp)]
        return np.stack(bands, axis=1).round().astype(np.uint8)
    code = getattr(cv2, f"COLORMAP_{colour_map.upper()}")
    return cv2.applyColorMap(levels[:, None], code)[:, 0, ::-1]


def limits_of(values: np.ndarray) -> tuple[float, float]:
    """The values to show as black and as white."""
    seen = values[np.isfinite(values)]
    if not seen.size:
        return 0.0, 1.0
    shares = CLIPPED, 50, 100 - MOST_SATURATED, 100 - CLIPPED
    low, median, bright, high = np.percentile(seen, shares).tolist()
    if median > low:
        high = min(high, max(low + (median - low) / DARKEST_MEDIAN, bright))
    if low == high:  # a flat background, with little or nothing on it
        low, high = float(seen.min()), float(seen.max())
    return (low, high) if low < high else (low - max(abs(low), 1), high + max(abs(low), 1))


def sample_of(cutout: Cutout, *, blocks: int = 24) -> np.ndarray:
    """Values from blocks all along the track. They are at full size: averaging dulls contrast."""
    full = cutout.coarser(cutout.sheets[0].pixel / cutout.step[0])
    occupied = list(full.occupied)
    chosen = occupied[:: len(occupied) // blocks + 1]
    parts = [full.read(block)[:, ::2, ::2].ravel() for block in chosen]
    values = np.concatenate([np.empty(0, np.float32), *parts])
    return values[np.isfinite(values)]


@dataclass(frozen=True)
class Painter:
    low: float  # shown as the first colour of the map
    high: float
    colour_map: str = "grey"  # colour mosaics keep their own colours

    @classmethod
    def suiting(cls, layer: str, cutout: Cutout, *, acoustic: bool = False) -> Self:
        """The stretch and the colours that a layer is shown with unless the user says otherwise."""
        if layer == "relief":
            return cls(0, 1)
        if layer == "significance":
            return cls(-10, 10, "diverging")
        values = sample_of(cutout)
        if layer == "change":
            reach = 2 * limits_of(abs(values))[1]
            return cls(-reach, reach, "diverging")
        low, high = limits_of(values)
        if layer in ("weight", "std_error"):
            return cls(0, high, "viridis" if layer == "weight" else "plasma")
        return cls(low, high, "viridis" if layer == "height" else "amber" if acoustic else "grey")

    def channels(self, bands: int) -> int:
        """How many `paint` gives: grey or red, green and blue, and then opacity."""
        return 2 if bands == 1 and self.colour_map == "grey" else 4

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Values (bands, rows, columns) as bytes (rows, columns, channels); NaN is transparent."""
        scaled = (values - self.low) * (255 / (self.high - self.low)) + 0.5
        levels = np.fmin(np.fmax(scaled, 0), 255).astype(np.uint8)
        opacity = np.isfinite(values).any(axis=0) * np.uint8(255)
        if len(values) == 1 and self.colour_map != "grey":
            return np.dstack([palette(self.colour_map).take(levels[0], axis=0), opacity])
        return np.dstack([*levels, opacity])

    def picture(self, cutout: Cutout) -> np.ndarray:
        """A whole cutout, painted."""
        picture = np.zeros((*cutout.shape, self.channels(cutout.bands)), np.uint8)
        for block, values in cutout.blocks():
            picture[block.within(cutout.window)] = self.paint(values)
        return picture
