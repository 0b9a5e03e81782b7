"""The agreement stage: how frames are to be weighed, from how they agree in a few windows."""

from functools import partial

import numpy as np

from tilemosaic.fusion.agreement import with_agreement
from tilemosaic.fusion.blend import Blend, bell_for
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import zoom_of
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.scene import Scene, sample_fingerprint
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.light.shading import Calibration
from tilemosaic.store.receipts import Arrays, fingerprint
from tilemosaic.store.records import from_arrays, to_arrays

PATCHES = 4, 8, 16  # the sides that a patch can have, in pixels
PATCH_SAMPLES, PATCHES_IN_REACH = 1.4, 200  # the least width of a patch; the most in half a frame


def measure_blend(
    work: Work, first: Calibration, sample: list[tuple[Window, Scene]], settings: Settings
) -> Blend:
    """`sample` is of the part that `first` describes."""
    survey, pixel = first.sample, sample[0][1].lattice.pixel
    sensor, boxes = survey.frames.sensors[0], survey.boxes[survey.positions]
    zoom = float(np.median(zoom_of(survey.poses.transform[survey.positions])) / pixel)
    sample_size = zoom * float(np.sqrt(np.prod(sensor.spacing)))
    reach = float(np.median(np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)) / 2 / pixel)
    least = max(PATCH_SAMPLES * sample_size, reach / PATCHES_IN_REACH)
    best_view = {"map": float(first.found["best_view"]), "best": 1.0}.get(settings.blend, 0.0)
    blend = Blend(
        settings.blend,
        level=float(first.found["level"]),
        noise=float(first.found["noise"]),
        bell=bell_for(sensor, zoom, 1 if best_view > 0.25 else survey.depth),
        reach=reach,
        patch=next((side for side in PATCHES if side >= least), PATCHES[-1]),
        best_view=best_view,
        fill_shadows=sensor.acoustic and settings.look is None,
    )
    given = blend, sample_size, survey.are_stills
    name = fingerprint(given, sample_fingerprint(sample))
    return from_arrays(Blend, work.run_one("agreement", name, partial(_measured, sample, *given)))


def _measured(
    sample: list[tuple[Window, Scene]], blend: Blend, sample_size: float, sparse: bool
) -> Arrays:
    sensor = sample[0][1].frames.sensor(0)
    return to_arrays(with_agreement(blend, sample, sensor, sample_size=sample_size, sparse=sparse))
