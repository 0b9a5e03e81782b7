"""The shading stage: what holds for all of a part's frames, from a bounded sample of them."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.poses import Poses
from tilemosaic.photometry import thumbnails
from tilemosaic.photometry.levelling import level
from tilemosaic.photometry.light import Shading
from tilemosaic.photometry.measurement import LightSamples, find_stripes
from tilemosaic.photometry.trust import best_view, trust
from tilemosaic.pipeline.execution.batches import cut, evenly_spaced
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.scene import placed_part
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


def _calibrate(work: Work, sample: Sample) -> Arrays:
    frames, pairs = sample.frames, sample.overlapping_pairs()
    chosen, count = sample.positions, STRIPE_FRAMES if frames.sensors[0].acoustic else 0
    setting = sample.setting[chosen]
    striped = [evenly_spaced(chosen[setting == each], count) for each in range(setting.max() + 1)]
    noisy = frames.take(evenly_spaced(chosen, NOISE_FRAMES))
    paired = [placed_part(frames, sample.poses, np.sort(pair)) for pair in pairs]
    texture, stripes, *glimpses = _results(
        work,
        sample.fingerprint,
        [
            partial(_texture, noisy, paired),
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


def _texture(some: Frames, paired: list[tuple[Frames, Poses]]) -> Arrays:
    pairs = (
        [(frame, poses.projection(i, frame.sensor)) for i, frame in enumerate(frames)]
        for frames, poses in paired
    )
    return {"noise": np.array(thumbnails.noise(some)), "best_view": np.array(best_view(pairs))}


def _stripes(groups: list[Frames]) -> Arrays:
    return {f"stripes_{index}": find_stripes(group) for index, group in enumerate(groups)}
