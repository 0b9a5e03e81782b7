"""The report's maps, close-ups and chart, as numbers and pictures for the page to draw."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.findings.finding import Finding
from tilemosaic.output.painting import Painter
from tilemosaic.output.raw_frames import best_sighting, frame_picture
from tilemosaic.output.report.doubts import poorly_matched
from tilemosaic.output.report.plates import Panel, Plate, data_url, upright_axes
from tilemosaic.output.report.tables import frame_text
from tilemosaic.output.sheets import PICTURES, sheets_of
from tilemosaic.output.track import Track
from tilemosaic.output.wording import ranges_text
from tilemosaic.store.store import Store

LARGE, SMALL, SNAPSHOT = 2000, 1000, 480  # the longest sides of the pictures
DETAIL = np.array([1000, 560])  # columns and rows of the close-up of a mosaic too large to show
CONTEXT = 240  # pixels of mosaic across the snapshot of a small target
CHART_BARS, NUMBERED, MOST_MARKS = 300, 7, 40


def plate_of(store: Store, layer: str, panels: list[Panel], side: int) -> Plate:
    whole = Cutout.whole(sheets_of(store, layer, painted=True))
    acoustic = layer in PICTURES and bool(store.attributes.get("acoustic"))
    return Plate(panels, whole, Painter.suiting(layer, whole, acoustic=acoustic), side)


def detail_of(mosaic: Plate, weight: Cutout) -> Plate | None:
    """A close-up of the heaviest of some blocks along the track, if the mosaic needs one."""
    blocks, pixel = list(weight.occupied), weight.step[0]
    if not blocks or mosaic.panels[0].size.max() < 2 * LARGE * pixel:
        return None
    best = max(blocks[:: len(blocks) // 32 + 1], key=lambda block: np.nansum(weight.read(block)))
    middle = np.array([best.left + best.right, best.top + best.bottom]) // 2
    panel = Panel(weight.to_map(middle - DETAIL // 2), upright_axes(weight), DETAIL * pixel)
    return replace(mosaic, panels=[panel])


def snapshot_of(plate: Plate, points: np.ndarray) -> Plate:
    """A square close-up of a target, with room around it."""
    side = max(1.6 * np.ptp(points, axis=0).max(), CONTEXT * plate.whole.step[0])
    panel = Panel.around(points, upright_axes(plate.whole), side)
    return replace(plate, panels=[panel], side=SNAPSHOT)


@dataclass(frozen=True, eq=False)
class RawFrame:
    address: str
    mark: np.ndarray  # as fractions of the picture
    words: str


def raw_frame_of(finding: Finding, track: Track) -> RawFrame | None:
    with suppress(InputError):
        if len(finding.points) and (best := best_sighting(track, finding.centre)):
            picture = data_url(frame_picture(track, best.row, 2 * SNAPSHOT))
            return RawFrame(picture, best.mark, frame_text(track, best.row))
    return None


class Mark(NamedTuple):
    """A label on a map."""

    point: np.ndarray
    text: str
    kind: str


def track_marks(track: Track, doubted: Iterable[tuple[int, int]]) -> list[Mark]:
    """Frame numbers along the track, and where frames were left out or are in doubt."""
    placed, frame = np.flatnonzero(track.placed), track.table["frame"]
    if not len(placed):
        return []

    def at(number: float) -> np.ndarray:
        return track.positions[placed[abs(frame[placed] - number).argmin()]]

    numbers = np.unique(frame[placed[np.linspace(0, len(placed) - 1, NUMBERED).astype(int)]])
    lost = np.flatnonzero(~track.placed)
    gaps = np.split(lost, np.flatnonzero(np.diff(lost) > 1) + 1) if len(lost) else []
    faults = [Mark(at(frame[gap[0]]), ranges_text(frame[gap]), "lost") for gap in gaps[:MOST_MARKS]]
    faults += [Mark(at((a + b) / 2), "", "doubted") for a, b in list(doubted)[:MOST_MARKS]]
    return [Mark(at(number), str(number), "number") for number in numbers] + faults


class Bar(NamedTuple):
    median: float
    worst: float
    poor: bool
    lost: bool


def quality_chart(track: Track) -> tuple[list[Bar], list[tuple[int, float]]] | None:
    """The quality of each stretch of frames, and some frames with their minutes from the start."""
    quality, frame = np.where(track.placed, track.table["quality"], np.nan), track.table["frame"]
    if np.isnan(quality).all():
        return None
    bars, poor = [], poorly_matched(track)
    for rows in np.array_split(np.arange(len(frame)), min(len(frame), CHART_BARS)):
        measured = quality[rows][np.isfinite(quality[rows])].clip(0, 1)
        median, worst = np.percentile(measured, [50, 0]).tolist() if measured.size else (0, 0)
        bars.append(Bar(median, worst, bool(poor[rows].any()), not track.placed[rows].all()))
    ticks = np.linspace(0, len(frame) - 1, 3).round().astype(int)
    minutes = (track.table["time"][ticks] - track.table["time"][0]) / 60
    return bars, list(zip(frame[ticks].tolist(), minutes.tolist(), strict=True))
