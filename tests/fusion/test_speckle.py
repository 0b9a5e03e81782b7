"""Speckle that lasts from frame to frame, and grains that are wider than a sample."""

import cv2
import numpy as np
import pytest

import tilemosaic
from tests.surveys import small_sonar
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.roles import roles_of, witnesses_among
from tilemosaic.fusion.speckle import BEAM, BELL_SIGMA, grain_of
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.sensor import Raster
from tilemosaic.simulate import Seabed, hover, meander


@pytest.mark.parametrize(
    ("track", "length"),
    [(meander(160, step=0.04), 0), (meander(160, step=0.04), 0.3), (hover(40), 1e3)],
)
def test_the_standard_error_covers_speckle_however_long_it_lasts(track, length):
    def fused(seed):
        survey = small_sonar(
            track, scene=Seabed(seed=0), speckle_length=length, shading=0, seed=seed
        )
        sums = tilemosaic.accumulate(survey.frames, survey.poses, resolution=0.03).compute()
        return sums.weighted_sum / sums.weight.where(sums.weight > 0), sums.std_error

    (one, error), (other, other_error) = fused(1), fused(2)
    score = (abs(one - other) / np.hypot(error, other_error)).values
    # Under a still sensor the scene's finest detail counts as speckle too.
    assert 0.9 < np.mean(score[np.isfinite(score)] < 1.96) < (0.99 if length < 1 else 0.9995)


def test_lingering_earns_no_more_than_one_look():
    passing = np.outer(np.arange(40), [50.0, 0, 0])
    viewpoints = np.vstack([passing, np.tile([0, 900.0, 0], (2000, 1))])
    blend = Blend(lasting=0.9, decorrelation=10, reach=400)
    weight = roles_of(viewpoints, viewpoints[:, :2], 8, blend)["weight"]
    assert weight[:40].min() > 0.95 and weight[40:].sum() == pytest.approx(1 / 0.9, rel=0.01)
    witness = witnesses_among(viewpoints[:, :2], blend)
    assert witness[:40].sum() >= witness[40:].sum()


@pytest.mark.parametrize("sigma", [0.3, 0.9, 1.8])
def test_the_psf_is_measured_on_each_axis(sigma):
    waves = np.random.default_rng(0).normal(0, 1, (300, 300, 2))
    waves = cv2.GaussianBlur(waves, (0, 0), sigmaX=sigma * 2**0.5, sigmaY=0.4)
    echo = np.hypot(*np.moveaxis(waves, -1, 0)).astype(np.float32)
    grain = grain_of([Frame(echo, Raster(shape=echo.shape, acoustic=True))])
    expected = np.hypot(max(sigma, BEAM), BELL_SIGMA) / np.hypot(BEAM, BELL_SIGMA)
    assert grain == pytest.approx((1, expected), rel=0.15)
