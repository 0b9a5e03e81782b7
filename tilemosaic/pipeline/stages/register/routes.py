"""The registration stage: from frames to poses, by whichever route suits them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import Model
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.settings import Settings, SurfaceChoice
from tilemosaic.pipeline.stages.register.anchors import Anchors
from tilemosaic.pipeline.stages.register.cameras import adjust_cameras
from tilemosaic.pipeline.stages.register.closing import Arrangement, as_links, link_submaps
from tilemosaic.pipeline.stages.register.polishing import polish
from tilemosaic.pipeline.stages.register.probing import (
    camera_model,
    estimate_altitudes,
    lie_far_apart,
    shows_relief,
)
from tilemosaic.pipeline.stages.register.tracking import Tracked, track
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.reopening import in_one
from tilemosaic.registration.graph.solve import solve
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.fixes import Fixes, fixes_for
from tilemosaic.registration.placement import Placement, place

if TYPE_CHECKING:
    from tilemosaic.pipeline.stages.register.relief import Relief

Mapped = tuple[Frames, Poses]  # frames that are on the map already
WELL_TRACKED = 0.8  # if a camera's largest segment holds less of its frames, features get a try
MOST_RETRIED = 2000  # frames


class Registered(NamedTuple):
    """Flat poses of all frames so far, and the calibrated navigation of the new ones."""

    poses: Poses
    fixes: Fixes | None


def register_part(work: Work, part: Part, settings: Settings, earlier: Mapped | None) -> Poses:
    """The poses of all frames so far: the earlier ones as they were, then those of `part`."""
    old = earlier[1] if earlier else None
    if part.poses is not None:
        poses = _with_altitudes(work, part.frames, _adopted(part.poses, settings.crs, old))
        if not old and {settings.model, settings.register} != {"auto"}:
            note = "--poses places the frames, so --model and --register have no effect."
            poses = replace(poses, notes=(*poses.notes, note))
        return old.followed_by(poses) if old else poses
    fixes, frames = _fixes(part, settings, old), part.frames
    if fixes is not None and "altitude" not in part.entry.read:
        frames = frames.at_altitude(fixes.altitude)
    frames, notes = estimate_altitudes(work, frames)
    poses, fixes = _by_best_route(work, frames, fixes, settings, earlier)
    if not poses.placed[-len(frames) :].any():
        raise _nothing_placed(frames, poses.reason[-len(frames) :])
    poses, first = replace(poses, notes=poses.notes + notes), len(poses) - len(frames)
    frames = in_one([earlier[0], frames]) if earlier else frames
    if frames.sensors[0].acoustic:
        return poses
    return adjust_cameras(work, frames, poses, first, fixes, settings)


def _by_best_route(
    work: Work, frames: Frames, fixes: Fixes | None, settings: Settings, earlier: Mapped | None
) -> Registered:
    def survey(*, tracked: bool) -> _Survey:
        return _Survey.of(work, frames, fixes, Anchors.of(earlier, single=not tracked))

    given: Model | None = None if settings.model == "auto" else settings.model
    sonar = frames.sensors[0].acoustic
    if len(frames) == 1 and not earlier:
        return survey(tracked=False).alone()
    if settings.register == "features":
        return survey(tracked=False).by_features(given or ("rigid" if sonar else None), kim=True)
    if sonar and settings.register == "auto" and fixes and lie_far_apart(frames, fixes):
        return survey(tracked=False).by_features(given or "rigid", kim=False)
    if sonar:
        surface = settings.surface if given in (None, "rigid") else "flat"
        return survey(tracked=True).by_tracking(given or "rigid", surface)
    model = camera_model(work, frames)
    if settings.register == "direct":
        return survey(tracked=True).by_tracking(given or model or "similarity")
    tries = [survey(tracked=True).by_tracking(given or model)] if model else []
    if not tries or (
        _joined(tries[0].poses, frames) < WELL_TRACKED and len(frames) <= MOST_RETRIED
    ):
        tries.append(survey(tracked=False).by_features(given, kim=False))
    return max(tries, key=lambda each: _joined(each.poses, frames))


def _joined(poses: Poses, frames: Frames) -> float:
    """The share of the last frames that lie in their largest segment."""
    return np.bincount(poses.segment[-len(frames) :] + 1, minlength=2)[1:].max() / len(frames)


@dataclass(frozen=True, eq=False)
class _Survey:
    """Frames to register, after the anchors that tie them to an earlier mosaic."""

    work: Work
    frames: Frames
    fixes: Fixes | None
    anchors: Anchors

    @classmethod
    def of(cls, work: Work, frames: Frames, fixes: Fixes | None, anchors: Anchors) -> Self:
        return cls(work, anchors.before(frames), fixes and anchors.before_fixes(fixes), anchors)

    def by_tracking(self, model: Model, surface: SurfaceChoice = "flat") -> Registered:
        work, frames, anchors = self.work, self.frames, self.anchors
        tracked = track(work, frames, model, anchors.groups, anchors.known.transform)
        if relief := self._relief(tracked, surface):
            tracked = relief.redrawn(tracked)
        held = anchors.fixed(tracked.nodes)

        def arrange(links: Links) -> Arrangement:
            solution = solve(tracked.nodes, links, model, fixed=held.transform)
            # Anchors of one segment share a plane without any link, and so does all they hold.
            label = np.arange(len(tracked.nodes)) + held.segment.max(initial=0) + 1
            label[solution.component[held.placed]] = held.segment[held.placed]
            group = np.unique(label[solution.component], return_inverse=True)[1]
            if self.fixes is None or not group.any():
                return solution.matrices, group
            placement = self._placed(tracked.nodes, links, model)
            return placement.matrices, placement.segment

        links = link_submaps(work, tracked, model, len(anchors.groups), arrange)
        placement = self._placed(tracked.nodes, links, model)
        if relief:
            measured = {"quality": tracked.correlation, "damaged": tracked.damaged}
            return self._poses(placement, relief.across_passes, **measured)
        local, quality = polish(work, frames, tracked, placement, model, len(anchors.known))
        return self._poses(placement, local=local, quality=quality, damaged=tracked.damaged)

    def _relief(self, tracked: Tracked, surface: SurfaceChoice) -> "Relief | None":
        """The first half of the adjustment in three dimensions, where that is called for."""
        known, nodes = self.anchors.known, tracked.nodes
        certain = surface == "relief" or bool(np.isfinite(known.position).any())
        if surface == "flat" or not (nodes.of_frame[len(known) :] >= 0).any():
            return None
        if not (certain or shows_relief(self.work, tracked)):
            return None
        from tilemosaic.pipeline.stages.register.relief import LEAST_GAIN, Relief

        chained = replace(self, fixes=None)._placed(nodes, as_links(tracked.chain), "rigid")
        flat = replace(chained, nodes=nodes).poses()
        relief, gain = Relief.within_passes(self.work, self.frames, nodes, flat, known, self.fixes)
        return relief if certain or gain > LEAST_GAIN else None

    def by_features(self, model: Model | None, *, kim: bool) -> Registered:
        from tilemosaic.pipeline.stages.register.features import feature_route

        held = len(self.anchors.known)
        route = feature_route(
            self.work, self.frames, model, kim=kim, fixes=self.fixes, anchors=held
        )
        placement = self._placed(route.nodes, route.links, route.model)
        return self._poses(placement, quality=route.quality, damaged=route.damaged)

    def alone(self) -> Registered:
        outline = self.frames.sensor(0).outline
        box = np.hstack([outline.min(axis=0), outline.max(axis=0)])
        nodes = Nodes(np.zeros(1, int), np.eye(3)[None], box[None])
        return self._poses(self._placed(nodes, Links.joined([]), "rigid"))

    def _placed(self, nodes: Nodes, links: Links, model: Model) -> Placement:
        return place(
            nodes,
            links,
            model,
            sensors=self.frames.sensors,
            sensor_of_frame=self.frames.table["sensor"],
            fixes=self.fixes,
            fixed=self.anchors.fixed(nodes) if self.anchors.groups else None,
        )

    def _poses(
        self,
        placement: Placement,
        finish: Callable[[Poses], Poses] = replace,
        **measured: np.ndarray,
    ) -> Registered:
        altitude = self.frames.table["altitude"].astype(float)
        poses = self.anchors.merged(finish(placement.poses(altitude=altitude, **measured)))
        return Registered(poses, placement.fixes and self.anchors.after_fixes(placement.fixes))


def _fixes(part: Part, settings: Settings, earlier: Poses | None) -> Fixes | None:
    if earlier and not earlier.georeferenced.any():
        if part.log:
            raise InputError(
                f"{part.log.name}: the mosaic was made without navigation, so its map cannot take "
                "a log. Leave out --nav, or make the mosaic anew from all inputs with one log."
            )
        return None
    frames = part.frames
    if earlier and not part.log and np.isnan(frames.table["latitude"]).all():
        return None
    crs, offset = earlier.crs if earlier else settings.crs, part.entry.nav_offset
    return fixes_for(frames.table, part.log, crs=crs, nav_offset=offset, mounting=frames.mounting)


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
