"""The registration stage: from frames to poses, by whichever route suits them."""

from dataclasses import replace
from functools import partial

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import Model
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.pipeline.anchors import choose_anchors, fixed_nodes
from tilemosaic.pipeline.closing import Arrangement, link_submaps
from tilemosaic.pipeline.polishing import polish
from tilemosaic.pipeline.probing import camera_model, estimate_altitudes
from tilemosaic.pipeline.request import Part
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.tracking import track
from tilemosaic.pipeline.work import Work
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.reopening import in_one
from tilemosaic.registration.graph.fixes import Fixes, fixes_for
from tilemosaic.registration.graph.placement import Placement, place
from tilemosaic.registration.graph.solve import solve
from tilemosaic.registration.links import Links, Nodes

Mapped = tuple[Frames, Poses]  # frames that are on the map already


def register_part(work: Work, part: Part, settings: Settings, earlier: Mapped | None) -> Poses:
    """The poses of all frames so far: the earlier ones as they were, then those of `part`."""
    if part.poses is not None:
        poses = _adopted(part, settings.crs, earlier[1] if earlier else None)
        return earlier[1].followed_by(poses) if earlier else poses
    fixes = _fixes(part, settings, earlier[1] if earlier else None)
    frames = part.frames
    if fixes is not None and "altitude" not in part.entry.read:
        frames = frames.at_altitude(fixes.altitude)
    frames, notes = estimate_altitudes(work, frames)
    poses = _register(work, frames, fixes, settings, earlier)
    if not poses.placed[-len(frames) :].any():
        raise _nothing_placed(frames, poses.reason[-len(frames) :])
    return replace(poses, notes=poses.notes + notes)


def _register(
    work: Work, frames: Frames, fixes: Fixes | None, settings: Settings, earlier: Mapped | None
) -> Poses:
    model: Model | None = None if settings.model == "auto" else settings.model
    direct = settings.register != "features"
    if frames.sensors[0].acoustic:
        model = model or "rigid"
    elif direct and (model is None or settings.register == "auto"):
        found = camera_model(work, frames)
        direct = found is not None or settings.register == "direct"
        model = model or (found or "similarity" if direct else None)

    anchors, known = [], Poses.of(np.empty((0, 3, 3)), metric=False)
    if earlier:
        old = choose_anchors(*earlier, single=not direct)
        known, anchored = earlier[1].take(np.concatenate(old)), np.concatenate(old)
        anchors = np.split(np.arange(len(known)), np.cumsum([len(group) for group in old])[:-1])
        frames = in_one([earlier[0].take(anchored).at_altitude(known.altitude), frames])
        fixes = fixes and _after_blanks(fixes, len(known))

    def placed(nodes: Nodes, links: Links, model: Model) -> Placement:
        fixed = fixed_nodes(nodes, known) if earlier else None
        sensors = {"sensors": frames.sensors, "sensor_of_frame": frames.table["sensor"]}
        return place(nodes, links, model, fixes=fixes, fixed=fixed, **sensors)  # type: ignore[arg-type]

    altitude = frames.table["altitude"].astype(float)
    if len(frames) == 1:
        box = np.concatenate(
            [bound(frames.sensor(0).outline, axis=0) for bound in (np.min, np.max)]
        )
        alone = Nodes(np.zeros(1, int), np.eye(3)[None], box[None])
        return placed(alone, Links.joined([]), "rigid").poses(altitude=altitude)
    if direct and model:
        tracked = track(work, frames, model, anchors, known.transform)

        def arrange(links: Links) -> Arrangement:
            fixed = fixed_nodes(tracked.nodes, known).transform
            solution = solve(tracked.nodes, links, model, fixed=fixed)
            if fixes is None or not solution.component.any():
                return solution.matrices, solution.component
            placement = placed(tracked.nodes, links, model)
            return placement.matrices, placement.segment

        links = link_submaps(work, tracked, model, len(anchors), arrange)
        placement = placed(tracked.nodes, links, model)
        local, quality = polish(work, frames, tracked, placement, model, len(known))
        finish = partial(placement.poses, local=local, quality=quality, damaged=tracked.damaged)
    else:
        from tilemosaic.pipeline.feature_route import feature_route

        route = feature_route(work, frames, model, kim=settings.register == "features", fixes=fixes)
        placement = placed(route.nodes, route.links, route.model)
        finish = partial(placement.poses, quality=route.quality, damaged=route.damaged)
    poses = finish(altitude=altitude)
    if not earlier:
        return poses
    both = earlier[1].followed_by(poses.take(np.arange(len(known), len(poses))))
    position = np.concatenate([anchored, np.arange(len(earlier[1]), len(both))])
    return replace(both, links=np.concatenate([earlier[1].links, position[poses.links]]))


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
    crs = earlier.crs if earlier else settings.crs
    offset = part.entry.nav_offset
    return fixes_for(frames.table, part.log, crs=crs, nav_offset=offset, mounting=frames.mounting)


def _after_blanks(fixes: Fixes, count: int) -> Fixes:
    """The fixes after some frames of which navigation says nothing."""
    rows = {name: v for name, v in vars(fixes).items() if isinstance(v, np.ndarray)}
    blank = {"time": fixes.time.min() - 3600, "swing": 1}
    return replace(
        fixes,
        **{
            name: np.pad(values, (count, 0), constant_values=blank.get(name, np.nan))  # type: ignore[arg-type]
            for name, values in rows.items()
        },
    )


def _adopted(part: Part, crs: str | None, earlier: Poses | None) -> Poses:
    """Given poses, on the map that `crs` or the earlier frames stand for."""
    poses = part.poses
    assert poses is not None
    if earlier and earlier.metric != poses.metric:
        raise InputError(
            "The poses are mirrored against those of the mosaic. Give them in the mosaic's own "
            "coordinates, which `tilemosaic export STORE poses.csv` shows."
        )
    crs = earlier.crs if earlier else crs or poses.crs
    if crs and crs != poses.crs:
        from tilemosaic.registration.graph.projection import checked_crs

        if not poses.metric:
            raise InputError(
                f"--crs {crs}: these poses lead to a map whose y falls upwards, as in a picture, "
                "and not to easting and northing. Leave out --crs, or mirror the poses."
            )
        poses = replace(poses, crs=checked_crs(crs), georeferenced=poses.placed)
    altitude = part.frames.at_altitude(poses.altitude).table["altitude"]
    return replace(poses, altitude=altitude.astype(float))


def _nothing_placed(frames: Frames, reasons: np.ndarray) -> InputError:
    name = frames.sources[0].name + " and the other files" * (len(frames.sources) > 1)
    if (reasons == Reason.DAMAGED).all():
        return InputError(f"{name}: no frame can be decoded. Copy the recording again.")
    return InputError(
        f"{name}: none of the {len(frames)} frames matches another. They show nothing that can be "
        "registered, or do not overlap. Place them with a navigation log (--nav) or with known "
        "poses (--poses)."
    )
