"""Putting a finished map on its ground control, whatever the sensor."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.control_fit import ControlFit
from tilemosaic.geometry.matrices import project, similarity, zoom_of
from tilemosaic.geometry.navigation import Control
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.bundle.control import Verdict, bar_lengths, judge, zoom_by_bars
from tilemosaic.registration.graph.fits import as_complex


def on_control(frames: Frames, poses: Poses, control: Control | None) -> Poses:
    """The poses after the similarity that lays the marks on their surveyed points.

    Two points place a segment, one shifts a map that navigation has placed, and scale bars alone
    put a map in metres. A sonar's map keeps the scale of its ranges.
    """
    if control is None:
        return poses
    frame, marks = _marks(frames, poses, control)
    upright = np.array([1.0, 1.0 if poses.metric else -1.0, 1.0])
    places, boxes = as_complex(marks * upright), footprints_of(frames, poses).boxes()
    size, segment = np.nanmedian(boxes[:, 2:] - boxes[:, :2]), poses.segment[frame]
    rigid = poses.metric and frames.sensors[0].acoustic
    verdicts = {
        label: judge(control, np.where(segment == label, places, np.nan), size, rigid=rigid)
        for label in np.unique(segment[np.isfinite(places)]).tolist()
    }
    moves = {
        label: similarity(each.shift.real, each.shift.imag, np.angle(each.factor), abs(each.factor))
        for label, each in verdicts.items()
        if np.isfinite(each.factor)
    }
    wrong = np.any([each.wrong_marks for each in verdicts.values()], axis=0) | np.zeros(
        len(frame), bool
    )
    if moves:
        main, placed = next(iter(moves.values())), np.isin(poses.segment, list(moves))
        # What navigation placed stays, if the control is on the same map.
        stays = poses.georeferenced & ~placed & (poses.crs == control.crs)
        placed_too = np.where(placed | stays, poses.segment[placed | stays].min(), poses.segment)
        moves |= dict.fromkeys(np.unique(poses.segment[stays]).tolist(), np.eye(3))
        after = replace(poses, crs=control.crs, georeferenced=placed | stays)
    else:
        control = _on_map_of(poses, control)
        main = _without_two_points(poses, control, _means(control, marks * upright, wrong), rigid)
        after, placed_too = poses, poses.segment
    move = np.array([moves.get(label, main) for label in range(-1, poses.segment.max() + 1)])
    move = (move * upright)[poses.segment + 1]
    marks = np.column_stack(
        [project(move[frame], marks[:, None, :2])[:, 0], marks[:, 2] * zoom_of(move[frame])]
    )
    fit, rise = _fit(control, marks, wrong, list(verdicts.values()), after.georeferenced[frame])
    after = _moved(frames, after, move, rise if poses.surface else 0.0)
    numbers = np.unique(np.append(placed_too, -1), return_inverse=True)[1][:-1] - 1
    notes = poses.notes + _notes(frames, control, fit, frame)
    return replace(after, segment=numbers, metric=True, control=fit, notes=notes)


def _marks(frames: Frames, poses: Poses, control: Control) -> tuple[np.ndarray, np.ndarray]:
    """Each mark's position among the frames, and its x, y and height on the map; NaN if none."""
    numbers = frames.table["number"]
    order = np.argsort(numbers, kind="stable")
    frame = order[np.searchsorted(numbers[order], control.mark_frame).clip(max=len(order) - 1)]
    marks = np.full((len(frame), 3), np.nan)
    for mark in np.flatnonzero(poses.placed[frame] & (numbers[frame] == control.mark_frame)):
        view = poses.projection(frame[mark], frames.sensor(frame[mark]))
        place = view.from_samples(control.mark_pixel[mark, None].astype(float))
        marks[mark] = *place[0], view.heights(place)[0] if view.surface else np.nan
    return frame, marks


def _means(control: Control, marks: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Where each point lies (points, 3), by its marks that are not `wrong`."""
    right = ~wrong & np.isfinite(marks[:, 0])
    sums = np.zeros((len(control.points), 3))
    np.add.at(sums, control.mark_point[right], marks[right])
    count = np.bincount(control.mark_point[right], minlength=len(sums))
    return sums / np.where(count, count, np.nan)[:, None]


def _on_map_of(poses: Poses, control: Control) -> Control:
    """The control in the coordinates of a map that it will not place."""
    if not (poses.crs and control.crs) or poses.crs == control.crs:
        return control
    from pyproj import Transformer

    convert = Transformer.from_crs(control.crs, poses.crs, always_xy=True).transform
    position = np.column_stack([*convert(*control.position[:, :2].T), control.position[:, 2]])
    return replace(control, crs=poses.crs, position=np.where(np.isinf(position), np.nan, position))


def _without_two_points(
    poses: Poses, control: Control, points: np.ndarray, rigid: bool
) -> np.ndarray:
    """The move that a single point, or scale bars, can make."""
    if poses.georeferenced.any():
        gaps = np.where(control.check, np.nan, as_complex(control.position - points))
        known = np.isfinite(gaps) & (poses.crs == control.crs)
        shift = gaps[known].mean() if known.any() else 0j
        return similarity(shift.real, shift.imag)
    zoom = zoom_by_bars(control, np.column_stack([points[:, :2], np.nan_to_num(points[:, 2])]))[0]
    if np.isnan(zoom):
        raise InputError(
            f"{control.name}: it takes two surveyed points, or a scale bar, with marks in frames "
            "of one segment to place the map, and check points do not count. Mark more points, "
            "or leave out --control."
        )
    return similarity(zoom=1.0 if rigid else zoom)


def _fit(
    control: Control,
    marks: np.ndarray,
    wrong: np.ndarray,
    verdicts: list[Verdict],
    located: np.ndarray,
) -> tuple[ControlFit, float]:
    """The residuals of marks on the final map, and the rise that suits the surveyed heights."""
    outvoted = np.any([each.wrong_points for each in verdicts] + [control.check & False], axis=0)
    points = _means(control, marks, wrong)
    spans = bar_lengths(control, np.column_stack([points[:, :2], np.nan_to_num(points[:, 2])]))
    marks = np.where(located[:, None], marks, np.nan)
    residual = _means(control, marks, wrong) - control.position
    rises = -residual[~control.check & ~outvoted & np.isfinite(residual[:, 2]), 2]
    rise = float(np.median(rises)) if len(rises) else np.nan
    fit = ControlFit(
        points=control.points,
        check=control.check,
        outvoted=outvoted,
        residual=residual + np.array([0, 0, rise]),
        mark_point=control.mark_point,
        mark_frame=control.mark_frame,
        mark_outvoted=wrong,
        mark_residual=(marks - control.position[control.mark_point])[:, :2],
        bar_points=control.bar_points,
        bar_length=control.bar_length,
        bar_residual=spans - control.bar_length,
    )
    return fit, float(np.nan_to_num(rise))


def _moved(frames: Frames, poses: Poses, move: np.ndarray, rise: float) -> Poses:
    """After a similarity (frames, 3, 3) for each frame, which may mirror."""
    zoom, turn = zoom_of(move), move.copy()
    turn[:, :2, :2], turn[:, :2, 2] = move[:, :2, :2] / zoom[:, None, None], 0
    place, intrinsics = project(move, poses.position[:, None, :2])[:, 0], poses.intrinsics.copy()
    if frames.sensors[0].acoustic:
        intrinsics[:, 0] /= zoom  # a fan's pixels for each map unit
    moved = replace(
        poses,
        transform=move @ poses.transform,
        position=np.column_stack([place, poses.position[:, 2] * zoom + rise]),
        rotation=turn @ poses.rotation,
        intrinsics=intrinsics,
        link_residual=poses.link_residual * zoom[poses.links[:, 0]],
    )
    if poses.surface is None:
        return moved
    from tilemosaic.registration.bundle.heights import moved_surface

    boxes, solid = footprints_of(frames, moved).boxes(), np.isfinite(poses.position[:, 0])
    members = [solid & (poses.segment == label) for label in np.unique(poses.segment[solid])]
    moves = [(boxes[own], move[own][0]) for own in members]
    return replace(moved, surface=moved_surface(poses.surface, moves, rise))


def _notes(frames: Frames, control: Control, fit: ControlFit, frame: np.ndarray) -> tuple[str, ...]:
    name, misses = PurePath(control.name).name, np.hypot(*fit.residual[:, :2].T)
    notes = []
    for kind, own in ("control", ~fit.check & ~fit.outvoted), ("check", fit.check):
        if count := np.isfinite(misses[own]).sum():
            error = np.sqrt(np.nanmean(np.square(misses[own])))
            notes.append(
                f"The map misses {count} {kind} point{'s' * int(count > 1)} by {error:.3f} m RMS."
            )
    for mark in np.flatnonzero(fit.mark_outvoted):
        source = PurePath(frames.sources[frames.table["source"][frame[mark]]].name).name
        notes.append(
            f"{name}: the mark of {fit.points[fit.mark_point[mark]]} in {source} (frame "
            f"{fit.mark_frame[mark]}) lies far from that point's other marks, and was left out."
        )
    for point in np.flatnonzero(fit.outvoted):
        notes.append(
            f"{name}: {fit.points[point]} lies {misses[point]:.2f} m from where the other points "
            "put it, and was left out. Check its coordinates and its marks."
        )
    return tuple(notes)
