"""The shading stage: what holds for all of a part's frames, from a bounded sample of them."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.fusion.weighing import Blend, Rule, bell_for
from tilemosaic.geometry.grid import Lattice
from tilemosaic.geometry.matrices import zoom_of
from tilemosaic.geometry.poses import Poses
from tilemosaic.photometry import thumbnails
from tilemosaic.photometry.levelling import level
from tilemosaic.photometry.light import Shading
from tilemosaic.photometry.measurement import LightSamples, find_stripes
from tilemosaic.photometry.trust import best_view, trust
from tilemosaic.pipeline.execution.batches import cut, evenly_spaced
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.stages.light.gain import find_jumps
from tilemosaic.pipeline.stages.light.sample import Sample
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import Arrays, fingerprint

GLIMPSES_IN_TASK = 32
LARGEST_VALUE = 1e12
STRIPE_FRAMES, NOISE_FRAMES = 24, 4


@dataclass(frozen=True, eq=False)
class Calibration:
    sample: Sample
    found: Arrays  # what `_calibrate` made of it

    @classmethod
    def of(cls, work: Work, frames: Frames, poses: Poses, first: int = 0) -> Self:
        sample = Sample(frames, poses, first)
        return cls(
            sample, work.remember("shading", sample.fingerprint, partial(_calibrate, work, sample))
        )

    @cached_property
    def shadings(self) -> tuple[Shading, ...]:
        smooth = enumerate(self.found["smooth"])
        return tuple(Shading(each, self.found[f"stripes_{index}"]) for index, each in smooth)

    def blend(self, rule: Rule, lattice: Lattice) -> Blend:
        sample = self.sample
        zoom = np.median(zoom_of(sample.poses.transform[sample.positions])) / lattice.pixel
        bell = bell_for(sample.frames.sensors[0], zoom, sample.depth)
        level, noise, best = (float(self.found[name]) for name in ("level", "noise", "best_view"))
        return Blend(rule, level, noise, best, bell)


def _calibrate(work: Work, sample: Sample) -> Arrays:
    frames, poses, pairs = sample.frames, sample.poses.transform, sample.overlapping_pairs()
    to_second = np.linalg.solve(poses[pairs[:, 1]], poses[pairs[:, 0]])
    chosen, count = sample.positions, STRIPE_FRAMES if frames.sensors[0].acoustic else 0
    setting = sample.setting[chosen]
    striped = [evenly_spaced(chosen[setting == each], count) for each in range(setting.max() + 1)]
    noisy, paired = frames.take(evenly_spaced(chosen, NOISE_FRAMES)), frames.take(pairs.ravel())
    texture, stripes, *glimpses = _results(
        work,
        sample.fingerprint,
        [
            partial(_texture, noisy, paired, to_second),
            partial(_stripes, [frames.take(group) for group in striped]),
            *_glimpse_tasks(sample, chosen),
        ],
    )
    seen = LightSamples.joined([LightSamples(**each) for each in glimpses])
    if not abs(seen.thumbnails).max() < LARGEST_VALUE:
        raise InputError(
            f"{frames.sources[0].name}: it holds values beyond {LARGEST_VALUE:g}, whose squares "
            "cannot be summed. Scale the frames down, and mark missing data as NaN."
        )
    typical, (jumps, around) = np.array(seen.level), find_jumps(work, sample, seen)
    # The two frames on either side of a jump overlap, and so show how large it is.
    added = np.setdiff1d(around, chosen)
    more = _results(work, fingerprint(sample.fingerprint, added), _glimpse_tasks(sample, added))
    chosen, order = np.unique(np.concatenate([chosen, added]), return_index=True)
    seen = LightSamples.joined([seen, *(LightSamples(**each) for each in more)]).take(order)
    smooth, exposure, gain = level(
        seen,
        sample.setting[chosen],
        decibels=frames.sensors[0].decibels,
        jumps=np.diff(np.searchsorted(jumps, chosen, "right"), prepend=0) > 0,
        reference=chosen < sample.first,  # they keep their level; the new take all the difference
    )
    rows = {"exposure": exposure, "gain": gain, "sharp": trust(seen.sharpness)}
    rows |= {"positions": chosen, "damaged": seen.damaged}
    return texture | stripes | rows | {"smooth": smooth, "level": typical}


def _results(work: Work, name: str, tasks: list[Task]) -> list[dict[str, np.ndarray]]:
    """Of tasks on the sample; `name` is the fingerprint of all that goes into them."""
    names = [fingerprint(name, index) for index in range(len(tasks))]
    return [receipt.load() for receipt in work.run("sampling", names, tasks.__getitem__)]


def _glimpse_tasks(sample: Sample, positions: np.ndarray) -> list[Task]:
    chunks = (positions[chunk] for chunk in cut(np.zeros(len(positions)), GLIMPSES_IN_TASK))
    return [partial(_glimpse, sample.frames.take(c), sample.poses.transform[c]) for c in chunks]


def _glimpse(frames: Frames, poses: np.ndarray) -> Arrays:
    return vars(LightSamples.of(frames, poses))


def _texture(some: Frames, paired: Frames, to_second: np.ndarray) -> Arrays:
    pairs = ((paired[2 * i], paired[2 * i + 1], matrix) for i, matrix in enumerate(to_second))
    return {"noise": np.array(thumbnails.noise(some)), "best_view": np.array(best_view(pairs))}


def _stripes(groups: list[Frames]) -> Arrays:
    return {f"stripes_{index}": find_stripes(group) for index, group in enumerate(groups)}
