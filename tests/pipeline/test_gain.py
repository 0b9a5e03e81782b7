from dataclasses import replace

import numpy as np
import pytest

import tilemosaic
from tests.surveys import small_sonar
from tilemosaic.api.stored import scratch_work
from tilemosaic.pipeline.jobs.commands import Resources
from tilemosaic.pipeline.stages.light import sample as sampling
from tilemosaic.pipeline.stages.light.shading import Calibration
from tilemosaic.readers.reopening import in_one
from tilemosaic.simulate import meander


class Louder:
    """A sonar whose gain is turned up in mid-recording."""

    name = fingerprint = "louder"

    def __init__(self, source, start, counts):
        self.source, self.start, self.counts = source, start, counts

    def read(self, index):
        return self.source.read(index) + np.float32(self.counts * (index >= self.start))


def test_a_jump_of_gain_within_a_recording_is_levelled(tmp_path):
    survey = small_sonar(meander(500, step=0.04), shading=0)
    louder = replace(survey.frames, sources=(Louder(survey.frames.sources[0], 230, 30),))
    options = {"poses": survey.poses, "refine": "none", "resolution": 0.05}
    even = tilemosaic.run(survey.frames, tmp_path / "even", **options).mosaic
    assert (tilemosaic.run(louder, tmp_path / "m", **options).mosaic - even).std() < 2


@pytest.mark.parametrize(
    ("step", "sample", "counts", "files"),
    [(0.04, 128, 30, 1), (0.3, 16, 30, 1), (0.3, 16, -25, 1), (0.3, 16, 4, 2)],
)
def test_a_jump_of_gain_is_levelled_even_where_sampled_frames_do_not_overlap(
    tmp_path, monkeypatch, step, sample, counts, files
):
    monkeypatch.setattr(sampling, "SAMPLE", sample)
    survey = small_sonar(meander(800, step=step), shading=0)

    def mosaic(counts):
        frames = replace(survey.frames, sources=(Louder(survey.frames.sources[0], 330, counts),))
        frames = in_one([frames[:330], frames[330:]]) if files == 2 else frames
        options = {"poses": survey.poses, "refine": "none", "resolution": 0.1}
        return tilemosaic.run(frames, tmp_path / str(counts), **options).mosaic.values

    first, _, last = map(np.nanmean, np.array_split(mosaic(counts) - mosaic(0), 3, axis=1))
    assert abs(last - first) < 1


def test_the_level_does_not_wander_from_one_file_to_the_next(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE", 16)
    survey = small_sonar(meander(800, step=0.3), shading=0)
    frames = in_one([survey.frames[start : start + 40] for start in range(0, 800, 40)])
    with scratch_work(Resources()) as work:
        assert np.ptp(Calibration.of(work, frames, survey.poses).found["gain"]) < 0.1
