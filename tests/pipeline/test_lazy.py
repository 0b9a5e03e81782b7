from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import tilemosaic
from tests.surveys import small_sonar
from tilemosaic.geometry.matrices import similarity
from tilemosaic.simulate import camera_survey, meander, signal_to_error, track_error


class Counting:
    """A source of one picture, over and over, that notes what is read."""

    name = fingerprint = "counting"

    def __init__(self):
        self.picture, self.seen = (
            np.random.default_rng(0).integers(50, 99, (48, 48), np.uint8),
            set(),
        )

    def read(self, index):
        self.seen.add(index)
        return self.picture


def test_the_four_calls_give_what_run_gives(recording, reference):
    frames = tilemosaic.open_frames(recording)
    lazy = tilemosaic.refine(tilemosaic.accumulate(frames, tilemosaic.register(frames)))
    assert lazy.mosaic.chunks and lazy.weight.chunks
    lazy, stored = lazy.compute(), xr.open_zarr(reference)
    xr.testing.assert_equal(lazy.drop_vars("mosaic"), stored.drop_vars("mosaic"))
    xr.testing.assert_allclose(lazy.mosaic, stored.mosaic, atol=0.01)


def test_a_window_reads_only_the_frames_near_it():
    source, steps = Counting(), np.arange(6000) * 4.0
    frames = tilemosaic.open_frames(np.broadcast_to(source.picture, (6000, 48, 48)))
    sums = tilemosaic.accumulate(
        replace(frames, sources=(source,)), similarity(steps, steps), tile=128
    )
    assert len(source.seen) < 200
    ds = tilemosaic.refine(sums)
    assert len(source.seen) < 2100  # the exposures of two blocks for each of four windows
    source.seen.clear()
    assert ds.mosaic.sel(x=slice(12_010, 12_030), y=slice(12_010, 12_030)).notnull().all()
    assert source.seen and all(abs(index - 3000) < 400 for index in source.seen)
    assert ds.mosaic[:10, -10:].isnull().all()


def test_colour_sums_can_be_computed_first_but_not_cut():
    survey = camera_survey(6, lines=1, shape=(64, 96), colour=True)
    sums = tilemosaic.accumulate(survey.frames, survey.poses, tile=64)
    xr.testing.assert_equal(tilemosaic.refine(sums.compute()), tilemosaic.refine(sums))
    for changed in sums.isel(x=slice(20)), sums.sortby("y", ascending=False), sums[["weight"]]:
        with pytest.raises(tilemosaic.InputError, match="Take windows afterwards"):
            tilemosaic.refine(changed)


def test_the_live_mosaic_follows_a_sonar():
    survey, live = small_sonar(meander(120), shading=0), tilemosaic.LiveMosaic(resolution=0.02)
    poses = np.array([live.add(frame) for frame in survey.frames])
    assert track_error(survey, poses) < 0.02
    mosaic = live.mosaic()
    assert (
        signal_to_error(
            survey, mosaic.values, mosaic.x.values, mosaic.y.values, to_truth=survey.transform[0]
        )
        > 5
    )


def test_the_live_mosaic_skips_what_fits_nowhere():
    pictures = [frame.samples for frame in camera_survey(4, lines=1).frames]
    pictures.insert(2, np.random.default_rng(0).integers(0, 255, pictures[0].shape, np.uint8))
    live = tilemosaic.LiveMosaic()
    assert [live.add(picture) is None for picture in pictures] == [False, False, True, False, False]
