"""What is doubtful about a mosaic, in plain words, and what to try."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tilemosaic.fusion.sums import CELL, Cell, noise_kept
from tilemosaic.geometry.poses import Reason
from tilemosaic.output.track import Track
from tilemosaic.store.layout import CELLS
from tilemosaic.store.store import Store

MOST_RANGES = 8
POOR_MATCH = 0.5  # of the survey's median quality
NOTABLE_SHARE = 0.02  # of the frames
FEW_FRAMES = 2.0  # under this many, nothing is averaged and the error cannot be measured
THIN_SHARE = 0.3  # of the area; the rim of every mosaic is thin
LONG_TRACK = 10  # in frame sizes: where drift begins to show
UNPLACED = {
    Reason.DAMAGED: ("could not be read", "Copy the files again from the recorder."),
    Reason.NO_MATCH: (
        "matched no other frame",
        "Look for open water, silt, blur or too little overlap there. A log given with --nav "
        "helps to bridge such stretches; so may the other choice of --register.",
    ),
    Reason.NO_POSE: ("had no pose", "If they are wanted, give them rows in the --poses file."),
}


@dataclass(frozen=True)
class Finding:
    headline: str
    advice: str
    serious: bool = True  # it casts doubt on the picture, and is not only good to know


@dataclass(frozen=True)
class Coverage:
    """Frames are counted by their weights: as many equal ones would leave the same noise."""

    area: float  # that was seen, in the map's units squared
    frames: float  # over a spot, on average
    thin: float  # the share of the area that has under `FEW_FRAMES`

    @classmethod
    def of(cls, store: Store) -> Self:
        layers, totals = store.layers(), np.zeros(3)
        kept = noise_kept(store.attributes["parameters"]["blend"]["bell"])
        for tile in layers["weight"].stored():
            cells = layers[CELLS].read(tile.coarser(CELL)).astype(float)
            seen = layers["weight"].read(tile)[0] > 0
            pixels = seen.reshape(tile.height // CELL, CELL, -1, CELL).sum(axis=(1, 3))
            squares = cells[Cell.SQUARED_WEIGHT] / kept * pixels
            frames = cells[Cell.WEIGHT] ** 2 / np.where(squares > 0, squares, np.inf)
            totals += pixels.sum(), (frames * pixels).sum(), pixels[frames < FEW_FRAMES].sum()
        pixel = float(layers["weight"].to_map[0, 0])
        return cls(float(totals[0]) * pixel**2, *(totals[1:] / max(totals[0], 1)).tolist())


def findings(attributes: dict[str, Any], track: Track, coverage: Coverage) -> list[Finding]:
    """The serious ones come first."""
    found = [*_unplaced(track), *_pieces(track), *_poor_matches(track), *_position(track)]
    if not attributes["complete"]:
        advice = "Parts of the pictures may be missing. Finish it with tilemosaic resume."
        found.insert(0, Finding("This mosaic is not finished.", advice))
    elif coverage.thin > THIN_SHARE:
        headline = f"{coverage.thin:.0%} of the area rests on fewer than two frames."
        advice = "Noise is not averaged out there. Survey more slowly, or with closer lines."
        found.append(Finding(headline, advice, serious=False))
    return sorted(found, key=lambda finding: not finding.serious)


def ranges_text(numbers: np.ndarray) -> str:
    """Rising frame numbers as "3, 7 to 12"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    texts = [f"{run[0]} to {run[-1]}" if run[1:].size else f"{run[0]}" for run in runs]
    rest = sum(map(len, runs[MOST_RANGES:]))
    return ", ".join(texts[:MOST_RANGES]) + (f" and {rest:,} more" if rest else "")


def poorly_matched(track: Track) -> np.ndarray:
    quality = np.where(track.placed, track.table["quality"], np.nan)
    measured = quality[np.isfinite(quality)]
    return quality < (POOR_MATCH * np.median(measured) if measured.size else -math.inf)


def _of_all(chosen: np.ndarray) -> str:
    return f"{chosen.sum():,} of {len(chosen):,} frames"


def _unplaced(track: Track) -> Iterator[Finding]:
    for reason, (cause, advice) in UNPLACED.items():
        if (chosen := track.table["reason"] == reason.text).any():
            yield Finding(f"{_of_all(chosen)} {cause}, so the mosaic lacks them.", advice)


def _pieces(track: Track) -> Iterator[Finding]:
    table = track.table
    segments = len(np.unique(table["segment"][track.placed]))
    if track.apart.any():
        yield Finding(
            f"{_of_all(track.apart)} lie in segments that are not georeferenced.",
            "They are drawn beside the rest, at a place that means nothing, and GIS exports leave "
            "them out. Give a --nav log that covers their times.",
        )
    elif segments > 1 and table["georeferenced"].any():
        yield Finding(
            f"Only the navigation holds the {segments:,} segments together.",
            "A distance from one segment to another is only as good as the navigation.",
        )
    elif segments > 1:
        yield Finding(
            f"The survey fell into {segments:,} segments that could not be joined.",
            "They are drawn side by side, so never measure from one to another. Give a --nav "
            "log, or add a recording that crosses them.",
        )


def _poor_matches(track: Track) -> Iterator[Finding]:
    frame, measured = track.table["frame"], np.isfinite(track.table["quality"])
    if (poor := poorly_matched(track)).any():
        yield Finding(
            f"{_of_all(poor)} match less than half as well as is usual in this survey.",
            "Either the surface is bare there, or they are misplaced. Look for blur or double "
            f"edges at frames {ranges_text(frame[poor])}.",
            serious=bool(poor.mean() > NOTABLE_SHARE),
        )
    if measured.any() and (unchecked := track.placed & ~measured).any():
        yield Finding(
            f"{_of_all(unchecked)} were placed without a match.",
            f"Frames {ranges_text(frame[unchecked])} are only as true as the log or the poses "
            "that placed them.",
            serious=bool(unchecked.mean() > NOTABLE_SHARE),
        )


def _position(track: Track) -> Iterator[Finding]:
    if track.table["georeferenced"].any():
        return
    lengths = "Lengths are in metres" if track.metric else "Lengths are in frame pixels"
    advice = f"{lengths}, and up need not be north. Give a --nav log to place it on the Earth."
    yield Finding("The mosaic is not georeferenced.", advice, serious=False)
    matched = np.isfinite(track.table["quality"]).any()  # given poses do not drift
    if matched and not len(track.loops()) and _span(track) > LONG_TRACK:
        yield Finding(
            "The track never crosses itself, so nothing checks its drift.",
            "Short distances hold, but long ones may be bent or stretched. Give a --nav log, or "
            "add a line that crosses the survey.",
        )


def _span(track: Track) -> float:
    """The diagonal of the largest segment, in diagonals of a frame."""
    segment = track.table["segment"]
    rows = segment == np.bincount(segment[track.placed]).argmax()
    boxes, whole = track.table["box"][rows], track.box_around(rows)
    return math.dist(whole[:2], whole[2:]) / np.median(np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T))
