"""What a frame table shows beyond the run's own checks, in plain words, and what to try."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tilemosaic.geometry.poses import Reason
from tilemosaic.output.report.tables import segments
from tilemosaic.output.track import Track
from tilemosaic.output.wording import ranges_text

POOR_MATCH = 0.5  # of the survey's median quality
NOTABLE_SHARE = 0.02  # of the frames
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
class Doubt:
    headline: str
    advice: str
    serious: bool = True  # it casts doubt on the picture, and is not only good to know


def doubts(track: Track, crs: str | None, thin: float | None, *, checked: bool) -> list[Doubt]:
    """The serious ones come first. In a store that was `checked`, only the checks judge."""
    found = [*_poor_matches(track)]
    if checked:
        found = [Doubt(each.headline, each.advice, serious=False) for each in found]
    else:
        found += [*_unplaced(track), *_pieces(track), *_unmatched(track), *_drift(track)]
    if not crs:
        lengths = "Lengths are in metres" if track.metric else "Lengths are in frame pixels"
        advice = f"{lengths}, and up need not be north. Give a --nav log to place it on the Earth."
        if track.navigated:
            advice = "It lies in the log's own coordinates. Name their system with --crs."
        found.append(Doubt("The mosaic is not georeferenced.", advice, serious=False))
    if thin and thin > THIN_SHARE:
        advice = "Noise is not averaged out there. Survey more slowly, or with closer lines."
        headline = f"{thin:.0%} of the area rests on fewer than two frames."
        found.append(Doubt(headline, advice, serious=False))
    return sorted(found, key=lambda doubt: not doubt.serious)


def poorly_matched(track: Track) -> np.ndarray:
    quality = np.where(track.placed, track.table["quality"], np.nan)
    measured = quality[np.isfinite(quality)]
    return quality < (POOR_MATCH * np.median(measured) if measured.size else -math.inf)


def _of_all(chosen: np.ndarray) -> str:
    return f"{chosen.sum():,} of {len(chosen):,} frames"


def _unplaced(track: Track) -> Iterator[Doubt]:
    for reason, (cause, advice) in UNPLACED.items():
        if (chosen := track.table["reason"] == reason.text).any():
            yield Doubt(f"{_of_all(chosen)} {cause}, so the mosaic lacks them.", advice)


def _pieces(track: Track) -> Iterator[Doubt]:
    pieces = sum(segment.pieces for segment in segments(track))
    if track.apart.any():
        yield Doubt(
            f"{_of_all(track.apart)} lie in segments that are not georeferenced.",
            "They are drawn beside the rest, at a place that means nothing, and GIS exports leave "
            "them out. Give a --nav log that covers their times.",
        )
    elif pieces > 1 and track.navigated:
        yield Doubt(
            f"Only the navigation holds the {pieces:,} pieces together.",
            "A distance from one piece to another is only as good as the navigation.",
        )
    elif pieces > 1:
        yield Doubt(
            f"The survey fell into {pieces:,} segments that could not be joined.",
            "They are drawn side by side, so never measure from one to another. Give a --nav "
            "log, or add a recording that crosses them.",
        )


def _poor_matches(track: Track) -> Iterator[Doubt]:
    if (poor := poorly_matched(track)).any():
        yield Doubt(
            f"{_of_all(poor)} match less than half as well as is usual in this survey.",
            "Either the surface is bare there, or they are misplaced. Look for blur or double "
            f"edges at frames {ranges_text(track.table['frame'][poor])}.",
            serious=bool(poor.mean() > NOTABLE_SHARE),
        )


def _unmatched(track: Track) -> Iterator[Doubt]:
    frame, measured = track.table["frame"], np.isfinite(track.table["quality"])
    if measured.any() and (unchecked := track.placed & ~measured).any():
        yield Doubt(
            f"{_of_all(unchecked)} were placed without a match.",
            f"Frames {ranges_text(frame[unchecked])} are only as true as the log or the poses "
            "that placed them.",
            serious=bool(unchecked.mean() > NOTABLE_SHARE),
        )


def _drift(track: Track) -> Iterator[Doubt]:
    if track.navigated:
        return
    matched = np.isfinite(track.table["quality"]).any()  # given poses do not drift
    if matched and not len(track.loops()) and _span(track) > LONG_TRACK:
        yield Doubt(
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
