from itertools import product

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilemosaic.fusion.accumulation import accumulate
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.sums import Cell
from tilemosaic.fusion.views import View
from tilemosaic.fusion.weighing import feather
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.projection import Projection
from tilemosaic.geometry.sensor import Polar, Raster
from tilemosaic.photometry.homomorphic import illumination
from tilemosaic.photometry.light import Light, Shading
from tilemosaic.warp.resample import TENT, splat
from tilemosaic.warp.samples import weighted

MEAN = Blend("mean")
FAN = Polar(
    shape=(80, 64), start=1, step=0.05, bearings=tuple(np.linspace(-1, 1, 64)), altitude=1.2
)


def view(samples, pose, sensor=None):
    sensor = sensor or Raster(shape=samples.shape[:2], bands=(*samples.shape, 1)[2])
    return View(Frame(samples, sensor), Projection(sensor, pose), Light.even(sensor))


def fused(views, window, blend=MEAN):
    sums = accumulate(window, views, blend, views[0].frame.sensor.bands).finish(blend)
    return sums.weighted_sum / np.where(sums.weight > 0, sums.weight, np.nan), sums


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("rule", ["map", "msnr", "mean"])
def test_one_frame_on_its_own_pixels_comes_back(dtype, rule):
    samples = np.random.default_rng(0).uniform(1, 250, (32, 48, 3)).astype(dtype)
    picture, _ = fused([view(samples, np.eye(3))], Window(0, 0, 32, 48), Blend(rule, level=90))
    np.testing.assert_allclose(np.moveaxis(picture, 0, -1), samples, atol=1e-3)


@pytest.mark.parametrize("sensor", [FAN, Raster(shape=(60, 90)).reduced(2, 3)])
def test_the_kernel_puts_each_sample_where_the_sensor_says(sensor):
    pose = similarity(70, 10, 0.3, 14 if sensor is FAN else 1)
    pose[2, :2] = 1e-3, -2e-3
    sums = np.zeros((3, 160, 192), np.float32)
    ramps = np.indices(sensor.shape)[::-1]
    splat(weighted(ramps, sensor.valid, sensor), pose, 0, 0, TENT, sums)
    pixels = np.argwhere(sums[0] > 0.999)
    expected = sensor.to_samples(project(np.linalg.inv(pose), pixels[:, ::-1]))
    assert len(pixels) > 2000
    np.testing.assert_allclose(sums[1:, *pixels.T].T, expected, atol=0.03)


@settings(max_examples=20)
@given(st.integers(0, 2**31), st.booleans())
def test_a_pixel_gets_the_same_bits_in_any_tile(seed, sonar):
    rng = np.random.default_rng(seed)
    shifts, zoom = rng.uniform(-20, 20, (2, 5)) + 4.6e8, (20 if sonar else 2) * rng.uniform(0.2, 1)
    views = [
        view(rng.uniform(0, 255, FAN.shape).astype(np.uint8), pose, FAN if sonar else None)
        for pose in similarity(*shifts, rng.uniform(0, 7, 5), zoom)
    ]
    whole = Window(460_000_000 - 160, 460_000_000 - 160, 320, 320)
    tile = Window(whole.top + 112, whole.left + 144, 64, 48)
    large, small = (fused(views, window, Blend(level=100))[1] for window in (whole, tile))
    for name in "weight", "weighted_sum", "std_error":
        np.testing.assert_array_equal(
            vars(large)[name][..., *tile.within(whole)], vars(small)[name]
        )
    part = tile.coarser(8).within(whole.coarser(8))
    np.testing.assert_array_equal(large.cells[:, *part], small.cells)


def test_nan_is_no_data():
    first, second = np.full((2, 16, 16), [[[10]], [[30]]], np.float32)
    first[4, 5] = first[8, 8] = second[8, 8] = np.nan
    picture, _ = fused([view(first, np.eye(3)), view(second, np.eye(3))], Window(0, 0, 16, 16))
    assert (picture[0, 4, 5], picture[0, 4, 6]) == (30, 20)
    assert np.argwhere(np.isnan(picture[0])).tolist() == [[8, 8]]


def test_coarse_pixels_use_all_the_samples_under_them():
    noise = np.random.default_rng(0).normal(0, 8, (256, 256)).astype(np.float32)
    picture, _ = fused([view(noise, similarity(zoom=1 / 8))], Window(0, 0, 32, 32))
    assert np.nanstd(picture) < 1.1


def test_the_spread_of_a_sonar_grows_with_range_and_turns_with_the_view():
    samples = np.zeros(FAN.shape, np.uint8)
    cells = fused([view(samples, similarity(8, 8, -np.pi / 2, 100), FAN)], Window(0, 0, 16, 480))[
        1
    ].cells
    along, _, across = np.sqrt(abs(cells[Cell.SPREAD_XX :, 0, 20:] / cells[Cell.WEIGHT, 0, 20:]))
    ground = (np.arange(20, 60) // 2 * 16) / 100
    np.testing.assert_allclose(across, 100 * np.hypot(ground, FAN.altitude) * 2 / 63, rtol=0.03)
    np.testing.assert_allclose(along, 5 * np.hypot(ground, 1.2) / ground, rtol=0.03)


def test_msnr_is_equation_19():
    ramp = np.linspace(20, 200, 64, dtype=np.float32) * np.ones((64, 1), np.float32)
    views = [view(ramp, np.eye(3)), view(ramp.T.copy(), np.eye(3))]
    lights = [illumination(each.frame) for each in views]
    expected = (lights[0] * ramp + lights[1] * ramp.T) / sum(lights)
    np.testing.assert_allclose(
        fused(views, Window(0, 0, 64, 64), Blend("msnr"))[0][0], expected, 1e-5
    )


@pytest.mark.parametrize(("shift", "tolerance"), [(0.0, 1e-3), (0.3, 0.03)])
def test_map_approximates_the_exact_kalman_recursion(shift, tolerance):
    """Equations 16 and 17 of Kim et al. with the full covariance, against equation 18."""
    rng, side, sensor = np.random.default_rng(1), 8, Raster(shape=(8, 8))
    rows, columns = np.indices((side, side))
    scene = 1 + 0.2 * np.sin(rows / 3) + 0.2 * np.cos(columns / 4)
    mean, covariance, views = np.ones(side**2), 1e3 * np.eye(side**2), []
    for _ in range(12):
        pose = similarity(*rng.uniform(-shift, shift, 2))
        light = Light(Shading(rng.normal(0, 0.4, (1, 2, 2))), np.zeros((1, 4), np.float32))
        lit, samples = light.shading.draw(sensor)[0], np.empty((side, side), np.float32)
        for row, column in np.ndindex(side, side):
            away = abs(np.stack([columns - column - pose[0, 2], rows - row - pose[1, 2]]))
            psf = ((1 - away.clip(max=1) ** 2) ** 2).prod(axis=0).ravel()
            w = lit[row, column] * psf / psf.sum()
            samples[row, column] = w @ scene.ravel() + rng.normal(0, 0.02)
            gain = covariance @ w / (w @ covariance @ w + 0.02**2 / feather(sensor)[row, column])
            mean -= gain * (w @ mean - samples[row, column])
            covariance -= np.outer(gain, w @ covariance)
        views.append(View(Frame(samples, sensor), Projection(sensor, pose), light))
    picture, _ = fused(views, Window(0, 0, 16, 16), Blend(level=1))
    np.testing.assert_allclose(picture[0, :side, :side], mean.reshape(side, side), atol=tolerance)


def noise_of(kind, rng):
    white = rng.normal(0, 1, (64, 64))
    grains = cv2.GaussianBlur(white, (0, 0), 0.6)
    speckle = rng.rayleigh(1.526, white.shape) - 1.913
    return {"white": white, "grains": grains / grains.std(), "speckle": speckle}[kind]


@pytest.mark.parametrize(
    ("frames", "kind", "sigma"),
    [(1, "white", 12), *product((4, 30), ("white", "grains", "speckle"), (3, 30))],
)
def test_the_standard_error_covers_the_noise(frames, kind, sigma):
    rng, window = np.random.default_rng(frames), Window(32, 32, 64, 64)
    poses = similarity(*rng.uniform(-3, 3, (2, frames)), rng.uniform(-0.1, 0.1, frames), 2)
    texture = 3e4 + cv2.GaussianBlur(rng.normal(0, 100, (160, 160)), (0, 0), 2.5)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    clean = [cv2.warpAffine(texture, pose[:2], (64, 64), flags=flags) for pose in poses]
    blend = Blend(level=3e4, noise=sigma)
    expected, _ = fused(list(map(view, np.float32(clean), poses)), window, blend)
    covered = []
    for _ in range(6):
        noisy = np.float32([frame + sigma * noise_of(kind, rng) for frame in clean])
        picture, sums = fused(list(map(view, noisy, poses)), window, blend)
        covered.append(abs(picture - expected) < 1.96 * sums.std_error)
    assert 0.93 < np.mean(covered) < 0.98


@pytest.mark.parametrize(("zoom", "rule"), [(1.3, "map"), (0.3, "map"), (1, "msnr")])
def test_a_part_of_a_large_picture_gives_the_bits_of_the_whole(zoom, rule, monkeypatch):
    rng = np.random.default_rng(0)
    light = Light(Shading(rng.normal(0, 0.2, (3, 16, 16))), np.float32(rng.normal(0, 0.1, (3, 4))))
    samples = rng.integers(0, 255, (300, 400, 3), np.uint8)
    views = [view(samples, similarity(-40, -50, 0.3, zoom))._replace(light=light)]
    whole = fused(views, Window(-16, 0, 32, 48), Blend(rule, level=100))[1]
    monkeypatch.setattr("tilemosaic.fusion.views.LARGE", 0)
    part = fused(views, Window(-16, 0, 32, 48), Blend(rule, level=100))[1]
    assert whole.weight.any()
    for name, values in vars(whole).items():
        np.testing.assert_array_equal(getattr(part, name), values)
