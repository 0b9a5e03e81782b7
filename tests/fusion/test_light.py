import cv2
import numpy as np
import pytest

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.projection import Projection
from tilemosaic.geometry.sensor import Polar, Raster
from tilemosaic.photometry.levelling import level
from tilemosaic.photometry.light import Shading
from tilemosaic.photometry.measurement import LightSamples, find_stripes
from tilemosaic.photometry.thumbnails import sharpness
from tilemosaic.photometry.trust import best_view, trust

SENSOR = Raster(shape=(96, 96))
VIGNETTE = 1 - 0.2 * np.square(np.indices((96, 96)) / 47.5 - 1).sum(axis=0)


def texture(seed=0, blur=1.0):
    noise = np.random.default_rng(seed).normal(0, 25 * blur, (400, 400))
    return 100 + cv2.GaussianBlur(noise, (0, 0), blur).astype(np.float32)


def levelled(scene, corners, gains, shading):
    frames = [
        Frame(np.float32(scene[y : y + 96, x : x + 96] * gain * shading), SENSOR)
        for (x, y), gain in zip(corners, gains, strict=True)
    ]
    seen = LightSamples.of(frames, similarity(*np.transpose(corners)))
    smooth, exposure, _ = level(seen, np.zeros(len(frames), int), decibels=False)
    return Shading(smooth[0]).draw(SENSOR)[0], np.exp(exposure[:, 0, 0])


def test_shading_and_exposure_are_found_while_a_brighter_side_stays_with_the_scene():
    corners = [(x, y) for y in range(0, 300, 37) for x in range(0, 300, 23)]
    gains = np.exp(np.random.default_rng(0).normal(0, 0.1, len(corners)))
    shading, exposure = levelled(texture() * np.linspace(0.6, 1.4, 400), corners, gains, VIGNETTE)
    assert np.std(shading / VIGNETTE) < 0.03
    assert np.std(exposure / gains) < 0.03
    assert np.mean(shading) * np.mean(exposure) == pytest.approx(1, abs=0.01)


def test_a_still_sensor_keeps_its_scene_and_loses_its_flicker():
    gains = np.array([0.8, 1, 1.25] * 4)
    shading, exposure = levelled(texture(blur=20), [(50, 50)] * 12, gains, 1)
    assert np.ptp(shading) < 1e-6
    np.testing.assert_allclose(exposure, gains, rtol=0.01)


def test_even_frames_are_left_alone():
    corners = [(x, y) for y in (0, 41) for x in (0, 17, 39, 62)]
    shading, exposure = levelled(texture(blur=2), corners, np.ones(8), 1)
    assert abs(shading * exposure[:, None, None] - 1).max() < 0.01


def test_stripes_are_found_but_not_a_still_scene():
    sensor = Polar(shape=(400, 96), start=1, step=0.01, bearings=tuple(range(96)), decibels=True)
    stripes, scene = np.tile([3, -3], 48), np.full(sensor.shape, 100, np.float32)
    scene[100:200, 40:44] = 200
    found = find_stripes([Frame(np.float32(scene + stripes), sensor)])
    np.testing.assert_allclose(found, stripes, atol=0.3)


def test_a_blurred_frame_counts_for_less():
    frames = [Frame(texture(i, 3 if i == 4 else 0.6)[:96, :96], SENSOR) for i in range(9)]
    weights = trust(np.array([sharpness(frame) for frame in frames]))
    assert weights[4] < 0.1 and (np.delete(weights, 4) == 1).all()


@pytest.mark.parametrize(("parallax", "dominates"), [(0, False), (3, True)])
def test_the_best_view_dominates_only_where_views_disagree(parallax, dominates):
    sensor, scene = Raster(shape=(200, 200)), texture()
    frames = Frame(scene[:200, :200], sensor), Frame(scene[:200, 40 + parallax :][:, :200], sensor)
    projections = Projection(sensor, np.eye(3)), Projection(sensor, similarity(40))
    assert (best_view([list(zip(frames, projections, strict=True))]) > 0.5) == dominates
