from dataclasses import replace

import numpy as np
import pytest

import tilemosaic
from tests.surveys import small_sonar
from tilemosaic.pipeline import shading
from tilemosaic.readers.reopening import in_one
from tilemosaic.simulate import meander


class Louder:
    """A sonar whose gain is turned up in mid-recording."""

    name = fingerprint = "louder"

    def __init__(self, source, start, counts):
        self.source, self.start, self.counts = source, start, counts

    def read(self, index):
        return self.source.read(index) + np.float32(self.counts * (index >= self.start))


@pytest.mark.parametrize(
    ("step", "sample", "counts", "files"),
    [(0.04, 128, 30, 1), (0.3, 16, 30, 1), (0.3, 16, -25, 1), (0.3, 16, 4, 2)],
)
def test_a_jump_of_gain_is_levelled_even_where_sampled_frames_do_not_overlap(
    tmp_path, monkeypatch, step, sample, counts, files
):
    monkeypatch.setattr(shading, "SAMPLE", sample)
    survey = small_sonar(meander(800, step=step), shading=0)

    def mosaic(counts):
        frames = replace(survey.frames, sources=(Louder(survey.frames.sources[0], 330, counts),))
        frames = in_one([frames[:330], frames[330:]]) if files == 2 else frames
        options = {"poses": survey.poses, "refine": "none", "resolution": 0.1}
        return tilemosaic.run(frames, tmp_path / str(counts), **options).mosaic.values

    assert np.nanstd(mosaic(counts) - mosaic(0)) < abs(counts) / 12  # a half, if the jump stayed
