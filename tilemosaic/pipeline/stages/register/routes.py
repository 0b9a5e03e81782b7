"""The registration stage: from frames to poses, by whichever route suits them."""

from dataclasses import replace

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import Model
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.register.aided.control import on_control
from tilemosaic.pipeline.stages.register.aided.navigation import fixes_of
from tilemosaic.pipeline.stages.register.aided.slips import by_log_if_slipped
from tilemosaic.pipeline.stages.register.anchors import Anchors
from tilemosaic.pipeline.stages.register.cameras import adjust_cameras
from tilemosaic.pipeline.stages.register.survey import Registered, Survey
from tilemosaic.pipeline.stages.register.tracked.probing import (
    camera_model,
    estimate_altitudes,
    lie_far_apart,
)
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.reopening import in_one
from tilemosaic.registration.navigation.fixes import Fixes

Mapped = tuple[Frames, Poses]  # frames that are on the map already
WELL_TRACKED = 0.9  # if tracking joins fewer of a camera's pairs of frames, features get a try
MOST_RETRIED = 2000  # frames


def register_part(work: Work, part: Part, settings: Settings, earlier: Mapped | None) -> Poses:
    """The poses of all frames so far: the earlier ones as they were, then those of `part`."""
    old = earlier[1] if earlier else None
    if part.poses is not None:
        poses = _with_altitudes(work, part.frames, _adopted(part.poses, settings.crs, old))
        if not old and {settings.model, settings.register} != {"auto"}:
            note = "--poses places the frames, so --model and --register have no effect."
            poses = replace(poses, notes=(*poses.notes, note))
        return old.followed_by(poses) if old else poses

    def motion() -> Poses:
        frames = estimate_altitudes(work, part.frames)[0]
        return _by_best_route(work, frames, None, settings, None).poses

    fixes, frames = fixes_of(part, settings, old, motion), part.frames
    if fixes is not None and "altitude" not in part.entry.read:
        frames = frames.at_altitude(fixes.altitude)
    frames, notes = estimate_altitudes(work, frames)
    if old and frames.sensors[0].y_up and (known := old.altitude[old.altitude > 0]).size:
        # A short recording shows no altitude of its own; it was most likely flown like the last.
        own = frames.table["altitude"]
        frames = frames.at_altitude(np.where(np.isnan(own), np.median(known[-100:]), own))
    poses, calibrated = _by_best_route(work, frames, fixes, settings, earlier)
    if fixes and not earlier:
        poses = by_log_if_slipped(work, frames, poses, fixes) or poses
    if not poses.placed[-len(frames) :].any():
        raise _nothing_placed(frames, poses.reason[-len(frames) :])
    first = len(poses) - len(frames)
    if np.isnan(poses.position[first:]).all():  # else each frame has an altitude of its own by now
        poses = replace(poses, notes=poses.notes + notes + _unused_altitude(part))
    frames = in_one([earlier[0], frames]) if earlier else frames
    if not frames.sensors[0].acoustic:
        poses = adjust_cameras(work, frames, poses, first, calibrated, settings, part.control)
    return poses if earlier else on_control(frames.at_altitude(poses.altitude), poses, part.control)


def _by_best_route(
    work: Work, frames: Frames, fixes: Fixes | None, settings: Settings, earlier: Mapped | None
) -> Registered:
    def survey(*, tracked: bool) -> Survey:
        return Survey.of(work, frames, fixes, Anchors.of(earlier, single=not tracked), settings)

    given: Model | None = None if settings.model == "auto" else settings.model
    sonar = frames.sensors[0].acoustic
    if len(frames) == 1 and not earlier:
        return survey(tracked=False).alone()
    if settings.register == "features":
        return survey(tracked=False).by_features(
            given or ("rigid" if sonar else None), consecutive=True
        )
    if sonar and settings.register == "auto" and fixes and lie_far_apart(frames, fixes):
        return survey(tracked=False).near_fixes(given or "rigid")
    if sonar:
        surface = settings.surface if given in (None, "rigid") else None
        return survey(tracked=True).by_tracking(given or "rigid", surface)
    # On a scene that repeats, frames far apart can look like a slow video.
    model = None if fixes and lie_far_apart(frames, fixes) else camera_model(work, frames)
    if settings.register == "direct":
        return survey(tracked=True).by_tracking(given or model or "similarity")
    tries = [survey(tracked=True).by_tracking(given or model)] if model else []
    if not tries or (
        _joined(tries[0].poses, frames) < WELL_TRACKED and len(frames) <= MOST_RETRIED
    ):
        tries.append(survey(tracked=False).by_features(given, consecutive=False))
    return max(tries, key=lambda each: _joined(each.poses, frames))


def _unused_altitude(part: Part) -> tuple[str, ...]:
    sensor = part.frames.sensors[0]
    if "altitude" not in part.entry.read or sensor.y_up or not sensor.acoustic:
        return ()
    return (
        "--altitude has no effect here. A rendered fan is drawn at its altitude only if its frames "
        "can be tracked, and the sensor file gives metres_per_pixel.",
    )


def _joined(poses: Poses, frames: Frames) -> float:
    """The chance that matches, and not the log alone, join any two of the last frames."""
    return float(np.square(np.bincount(poses.piece[-len(frames) :] + 1)[1:] / len(frames)).sum())


def _adopted(poses: Poses, crs: str | None, earlier: Poses | None) -> Poses:
    """Given poses, on the map that `crs` or the earlier frames stand for."""
    if earlier and earlier.metric != poses.metric:
        raise InputError(
            "The poses are mirrored against those of the mosaic. Give them in the mosaic's own "
            "coordinates, which `tilemosaic export STORE poses.csv` shows."
        )
    crs = earlier.crs if earlier else crs or poses.crs
    if crs and crs != poses.crs:
        from tilemosaic.registration.navigation.crs import checked_crs

        if not poses.metric:
            raise InputError(
                f"--crs {crs}: these poses lead to a map whose y points down, as in a picture, "
                "and not to easting and northing. Leave out --crs, or mirror the poses."
            )
        poses = replace(poses, crs=checked_crs(crs), georeferenced=poses.placed)
    return poses


def _with_altitudes(work: Work, frames: Frames, poses: Poses) -> Poses:
    """Poses that were not registered here may leave a sonar's altitude open."""
    frames = frames.at_altitude(poses.altitude)
    notes: tuple[str, ...] = ()
    if np.isnan(poses.quality).all():
        frames, notes = estimate_altitudes(work, frames)
    return replace(
        poses, altitude=frames.table["altitude"].astype(float), notes=poses.notes + notes
    )


def _nothing_placed(frames: Frames, reasons: np.ndarray) -> InputError:
    name = frames.sources[0].name + " and the other files" * (len(frames.sources) > 1)
    if (damaged := np.sum(reasons == Reason.DAMAGED)) > len(frames) / 2:
        return InputError(
            f"{name}: {damaged} of the {len(frames)} frames cannot be decoded, and the rest give "
            "no mosaic. Copy the recording again."
        )
    return InputError(
        f"{name}: none of the {len(frames)} frames matches another. They show nothing that can be "
        "registered, or do not overlap. Place them with a navigation log (--nav) or with known "
        "poses (--poses)."
    )
