"""The routes from frames to flat poses, and from a sonar's to those in three dimensions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from tilemosaic.geometry.matrices import Model
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.settings import Settings, SurfaceChoice
from tilemosaic.pipeline.stages.register.aided.repairs import Repairs
from tilemosaic.pipeline.stages.register.aided.sparse import sparse_route
from tilemosaic.pipeline.stages.register.anchors import Anchors
from tilemosaic.pipeline.stages.register.tracked.closing import Arrangement, as_links, link_submaps
from tilemosaic.pipeline.stages.register.tracked.polishing import polish
from tilemosaic.pipeline.stages.register.tracked.probing import shows_relief
from tilemosaic.pipeline.stages.register.tracked.tracking import Tracked, track
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.graph.solve import solve
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.fixes import Fixes
from tilemosaic.registration.placement import Placement, place

if TYPE_CHECKING:
    from tilemosaic.pipeline.stages.register.tracked.relief import Relief


class Registered(NamedTuple):
    """Flat poses of all frames so far, and the calibrated navigation of the new ones."""

    poses: Poses
    fixes: Fixes | None


@dataclass(frozen=True, eq=False)
class Survey:
    """Frames to register, after the anchors that tie them to an earlier mosaic."""

    work: Work
    frames: Frames
    fixes: Fixes | None
    anchors: Anchors
    repairs: Repairs

    @classmethod
    def of(
        cls, work: Work, frames: Frames, fixes: Fixes | None, anchors: Anchors, settings: Settings
    ) -> Self:
        frames, fixes = anchors.before(frames), fixes and anchors.before_fixes(fixes)
        return cls(work, frames, fixes, anchors, Repairs.of(work, frames, settings))

    def by_tracking(self, model: Model, surface: SurfaceChoice | None = None) -> Registered:
        work, frames, anchors = self.work, self.frames, self.anchors
        tracked = track(work, frames, model, anchors.groups, anchors.known.transform)
        if relief := self._relief(tracked, surface):
            tracked = relief.redrawn(tracked)
        held = anchors.fixed(tracked.nodes)

        def arrange(links: Links) -> Arrangement:
            solution = solve(
                tracked.nodes,
                self.repairs.applied(tracked.nodes, links),
                model,
                fixed=held.transform,
            )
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

    def _relief(self, tracked: Tracked, surface: SurfaceChoice | None) -> "Relief | None":
        """The first half of the adjustment in three dimensions, where that is called for."""
        known, nodes = self.anchors.known, tracked.nodes
        # A fan's plane is its picture, so its altitude has a say only in three dimensions.
        sensor, altitude = self.frames.sensors[-1], self.frames.table["altitude"][len(known) :]
        raised = not sensor.y_up and bool(sensor.metres_per_unit) and bool((altitude > 0).any())
        certain = raised or surface == "relief" or bool(np.isfinite(known.position).any())
        if surface is None or not (nodes.of_frame[len(known) :] >= 0).any():
            return None
        if not (certain or (surface == "auto" and shows_relief(self.work, tracked))):
            return None
        from tilemosaic.pipeline.stages.register.tracked.relief import LEAST_GAIN, Relief

        chained = replace(self, fixes=None)._placed(nodes, as_links(tracked.chain), "rigid")
        flat = replace(chained, nodes=nodes).poses()
        relief, gain = Relief.within_passes(
            self.work, self.frames, nodes, flat, known, self.fixes, is_flat=surface == "flat"
        )
        return relief if certain or gain > LEAST_GAIN else None

    def by_features(self, model: Model | None, *, consecutive: bool) -> Registered:
        from tilemosaic.pipeline.stages.register.features import feature_route

        held = len(self.anchors.known)
        route = feature_route(
            self.work, self.frames, model, consecutive, fixes=self.fixes, anchors=held
        )
        placement = self._placed(
            self.repairs.with_nodes(route.nodes, self.frames), route.links, route.model
        )
        return self._poses(placement, quality=route.quality, damaged=route.damaged)

    def near_fixes(self, model: Model) -> Registered:
        assert self.fixes is not None
        known = self.anchors.known.transform
        route = sparse_route(self.work, self.frames, model, self.fixes, known)
        return self._poses(self._placed(route.nodes, route.links, model), quality=route.quality)

    def alone(self) -> Registered:
        outline = self.frames.sensor(0).outline
        box = np.hstack([outline.min(axis=0), outline.max(axis=0)])
        nodes = Nodes(np.zeros(1, int), np.eye(3)[None], box[None])
        return self._poses(self._placed(nodes, Links.joined([]), "rigid"))

    def _placed(self, nodes: Nodes, links: Links, model: Model) -> Placement:
        placement = place(
            nodes,
            self.repairs.applied(nodes, links),
            model,
            sensors=self.frames.sensors,
            sensor_of_frame=self.frames.table["sensor"],
            fixes=self.fixes,
            fixed=self.anchors.fixed(nodes) if self.anchors.groups else None,
        )
        idle = self.repairs.idle(nodes, links, self.frames.table["number"])
        return replace(placement, notes=placement.notes + idle)

    def _poses(
        self,
        placement: Placement,
        finish: Callable[[Poses], Poses] = replace,
        **measured: np.ndarray,
    ) -> Registered:
        altitude = self.frames.table["altitude"].astype(float)
        poses = self.anchors.merged(finish(placement.poses(altitude=altitude, **measured)))
        return Registered(poses, placement.fixes and self.anchors.after_fixes(placement.fixes))
