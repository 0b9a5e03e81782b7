"""What navigation says about each frame. Positions and directions are complex: east + i north."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Mounting, Navigation
from tilemosaic.registration.graph.fits import as_complex
from tilemosaic.registration.navigation.crs import checked_crs, on_map
from tilemosaic.registration.navigation.series import (
    LONGEST_GAP,
    STALE,
    check_spans,
    resample,
    typical_step,
    without_wild,
)

SCAN = 5.0  # degrees that a rotator must turn to count as scanning
POSITION_ERROR = 0.3  # metres: the least that is assumed, since a steady error cannot be seen
HEADING_ERROR = float(np.radians(1.5))  # likewise
WANDER = 30.0  # seconds over which the errors of a receiver or a compass stay alike
TOP_SPEED = 5.0  # metres a second: shows how far apart in time frames are that carry no times
ATTITUDE = ("pitch", "roll", "depth")


@dataclass(frozen=True, eq=False)
class Fixes:
    """One row for each frame; NaN where navigation says nothing."""

    time: np.ndarray  # seconds, as `_timeline` gives them
    position: np.ndarray  # of the antenna, in metres of the map
    bow: np.ndarray  # unit vector of the vehicle's heading
    swing: np.ndarray  # unit factor that turns the bow to where the sensor looks
    altitude: np.ndarray  # metres above the surface, from a log
    pitch: np.ndarray  # degrees above the horizon; this and the next two have unknown offsets
    roll: np.ndarray  # degrees, positive with starboard down
    depth: np.ndarray  # metres, positive down
    lever: complex = 0j  # from the antenna to the sensor, as a multiple of `bow`
    crs: str | None = None
    tripod: bool = False  # there is no position, only a rotator that is taken to stand still
    position_error: float = POSITION_ERROR  # metres, east or north; the pose graph measures it
    heading_error: float = HEADING_ERROR  # radians; likewise
    notes: tuple[str, ...] = ()

    def delayed(self, seconds: float) -> Self:
        """The fixes if `seconds` were added to the times of the log."""
        position, bow = (
            resample(self.time + seconds, values, self.time) for values in (self.position, self.bow)
        )
        return replace(self, position=position, bow=unit(bow))

    @property
    def share(self) -> float:
        """The weight of one frame's fix, where an independent one has 1.

        Fixes that are close in time repeat each other's error.
        """
        steps = np.diff(np.unique(self.time))
        interval = max(float(np.median(steps)) if len(steps) else 1.0, self.stride / TOP_SPEED)
        return float(np.clip(interval / WANDER, 1e-4, 1))

    @property
    def stride(self) -> float:
        """The typical distance from one frame to the next, in metres; 0 if there is none."""
        steps = abs(np.diff(self.position))
        return float(np.nanmedian(steps)) if np.isfinite(steps).any() else 0.0

    @property
    def course(self) -> np.ndarray:
        """The direction of travel, where the antenna moves a metre or more in four seconds."""
        ahead, behind = (resample(self.time, self.position, self.time + step) for step in (2, -2))
        travel = np.where(np.isnan(ahead), self.position, ahead)
        travel -= np.where(np.isnan(behind), self.position, behind)
        return np.where(abs(travel) >= 1, unit(travel), np.nan)


def fixes_for(
    table: np.ndarray,
    log: Navigation | None = None,
    *,
    crs: str | None = None,
    nav_offset: float | None = None,
    mounting: Mounting | None = None,
) -> Fixes | None:
    """Navigation for each frame, from `log` or else from the frames' own headers; or None.

    `table` is that of `Frames`. `nav_offset` is added to the log's times, in seconds.
    """
    mounting, nothing = mounting or Mounting(), np.full(len(table), np.nan)
    pan = np.nan_to_num(table["pan"].astype(float))
    blank = Fixes(
        time=_timeline(table),
        position=nothing + 0j,
        bow=nothing + 0j,
        swing=np.exp(-1j * np.radians(mounting.yaw + pan)),
        altitude=nothing,
        pitch=table["pitch"].astype(float),
        roll=table["roll"].astype(float),
        depth=table["depth"].astype(float),
        lever=mounting.forward - 1j * mounting.starboard,
    )
    fixes = (
        _from_log(blank, table, log, crs, nav_offset or 0.0)
        if log
        else _from_headers(blank, table, crs)
    )
    if np.isfinite(fixes.position).any():
        return replace(fixes, bow=fixes.bow * np.exp(-1j * np.radians(mounting.declination)))
    if crs is not None:
        raise InputError(
            f"--crs {checked_crs(crs)} needs positions, and "
            f"{log.name if log else 'the input'} holds none for these frames. "
            "Give a log of positions with --nav, or leave out --crs."
        )
    if np.ptp(pan) > SCAN and np.ptp(table["recording"]) == 0:
        ahead = np.full(len(table), 1j / fixes.swing[0])
        return replace(fixes, position=np.zeros_like(ahead), bow=ahead, tripod=True)
    return fixes if log else None


def _timeline(table: np.ndarray) -> np.ndarray:
    """The frames' times; a second a frame if they have none. Recordings never share a moment."""
    time = table["time"]
    if not (np.isfinite(time).all() and np.ptp(time) > 0):
        time = np.arange(len(table), dtype=float)
    changes = np.diff(table["recording"], prepend=-1) != 0
    starts, ends = (
        bound.reduceat(time, np.flatnonzero(changes)) for bound in (np.minimum, np.maximum)
    )
    order = np.argsort(starts)
    if (starts[order][1:] >= ends[order][:-1]).all():
        return time
    slots = np.cumsum(ends - starts + 10 * LONGEST_GAP)  # videos all start at zero
    return time + (slots - ends)[np.cumsum(changes) - 1]


def _from_log(
    blank: Fixes, table: np.ndarray, log: Navigation, crs: str | None, offset: float
) -> Fixes:
    if log.time is not None:
        keys, wanted, gap = log.time + offset, table["time"], LONGEST_GAP
        check_spans(log.name, keys, wanted, offset)
    else:
        keys, wanted, gap = np.asarray(log.frame, float), table["number"].astype(float), 0.0
    # Where a log has a row for each frame, the frames may be stills in no order at all.
    exact = log.time is None and typical_step(keys) <= 1
    position, north, crs = _projected(log.position, log.geographic, crs, log.name)
    position, notes = without_wild(keys, position, log.name)
    position, bow, altitude = (
        resample(keys, values, wanted, gap=gap, exact=exact)
        for values in (position, _direction(log.heading + north), log.altitude)
    )
    if missed := int(np.isnan(position).sum()):
        notes += (f"{log.name} has no position for {missed} of the {len(table)} frames.",)
    pitch, roll, depth = (
        resample(keys, logged, wanted, gap=gap, exact=exact)
        if np.isfinite(logged := getattr(log, name)).any()
        else getattr(blank, name)
        for name in ATTITUDE
    )
    fixes = replace(blank, position=position, bow=unit(bow), altitude=altitude, crs=crs)
    return replace(fixes, pitch=pitch, roll=roll, depth=depth, notes=log.notes + notes)


def _from_headers(blank: Fixes, table: np.ndarray, crs: str | None) -> Fixes:
    geographic = bool(np.isfinite(table["latitude"]).any())
    names = ("longitude", "latitude") if geographic else ("easting", "northing")
    coordinates = np.column_stack([table[name] for name in names])
    position, north, crs = _projected(coordinates, geographic, crs, "the frames' headers")
    notes: tuple[str, ...] = ()
    for rows in np.split(np.arange(len(table)), np.flatnonzero(np.diff(table["recording"])) + 1):
        time, own = blank.time[rows], position[rows]
        stills = len(np.unique(table["source"][rows])) == len(rows)
        if stills or not (np.diff(time) > 0).all():
            continue  # each has only its own fix: one without may have been taken anywhere
        # A receiver is slower than a sonar, so headers repeat the last fix until the next comes.
        fresh = np.append(True, own[1:] != own[:-1])
        age = time - np.maximum.accumulate(np.where(fresh, time, -np.inf))
        own = np.where(fresh | (age > STALE), own, np.nan)
        own, wild = without_wild(time, own, "the frames' headers")
        position[rows], notes = resample(time, own, time, reach=STALE), notes + wild
    bow = _direction(table["heading"] + north)
    return replace(blank, position=position, bow=bow, crs=crs, notes=notes)


def _projected(
    coordinates: np.ndarray, geographic: bool, crs: str | None, name: str
) -> tuple[np.ndarray, float, str | None]:
    """`on_map` for rows of which some have no position."""
    known = np.isfinite(coordinates).all(axis=1)
    if geographic:
        known &= coordinates.any(axis=1)  # a receiver without a fix writes zeros
    position = np.full(len(known), np.nan, complex)
    if not known.any():
        return position, 0.0, None
    metres, north, crs = on_map(coordinates[known], geographic=geographic, crs=crs, name=name)
    position[known] = as_complex(metres)
    return position, north, crs


def unit(vectors: np.ndarray | complex) -> np.ndarray:
    """Complex numbers at length 1."""
    return np.exp(1j * np.angle(vectors))


def _direction(bearing: np.ndarray) -> np.ndarray:
    """Unit vectors for degrees clockwise from north; they interpolate across 359 and 0."""
    return 1j * np.exp(-1j * np.radians(bearing))
