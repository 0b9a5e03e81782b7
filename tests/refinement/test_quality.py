"""Refined pictures against the pictures that their frames were made from."""

import itertools

import cv2
import numpy as np
import pytest

from tests.refinement.stacks import SIDE, Stack, frames_of, picture, psnr, view
from tilemosaic.fusion.views import View
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.projection import Projection
from tilemosaic.geometry.sensor import Polar
from tilemosaic.photometry.light import Light
from workflows import martins_table

SCENES = "camera", "gravel", "brick", "coins"
CASES = list(itertools.product([1, 2, 3, 4], [1, 4, 100], [0.5, 10, "speckle"]))


@pytest.mark.parametrize(("scale", "count", "noise"), CASES)
def test_deblurring_is_never_much_worse_than_the_division(scale, count, noise):
    seed = CASES.index((scale, count, noise))
    truth = picture(SCENES[seed % len(SCENES)])
    views = frames_of(truth, scale=scale, count=count, noise=noise, seed=seed)
    assert Stack(views).gain(truth) > -0.2


@pytest.mark.parametrize(
    ("scale", "count", "noise", "least"),
    [(1, 30, 1, 5), (2, 8, 2, 2), (3, 20, 5, 2), (4, 40, 2, 2), (2, 5, "speckle", 2.5)],
)
def test_deblurring_gains(scale, count, noise, least):
    truth = picture("camera")
    assert Stack(frames_of(truth, scale=scale, count=count, noise=noise)).gain(truth) > least


@pytest.mark.parametrize("name", ["camera", "gravel"])
@pytest.mark.parametrize("scale", [2, 3])
def test_frames_without_blur_are_not_oversharpened(name, scale):
    truth = picture(name)
    stack = Stack(frames_of(truth, scale=scale, count=40, noise=1, lens=None))
    assert stack.parameters().aperture < 1
    assert stack.gain(truth) > 0


@pytest.mark.parametrize("scale", [1, 2, 4])
def test_a_still_sensor_gains_too(scale):
    truth = picture("camera")
    stack = Stack(frames_of(truth, scale=scale, count=20, noise=20, turn=0, shift=0))
    assert stack.parameters().stillness > 0.99
    assert stack.gain(truth) > 0.5


def test_a_lone_picture_on_the_lattice_is_left_as_it_is():
    truth = picture("gravel")
    np.testing.assert_allclose(Stack([view(truth, np.eye(3))]).refined()[0], truth, atol=0.01)


def test_a_given_psf_undoes_a_blur_that_is_not_guessed():
    truth = picture("camera")
    stack = Stack(frames_of(truth, scale=2, count=20, noise=1, lens=0.9))
    assert stack.gain(truth, psf=0.8) > stack.gain(truth) + 2


@pytest.mark.parametrize("method", ["deblur", "denoise"])
def test_colour_noise_is_removed(method):
    truth = picture("astronaut")
    assert Stack(frames_of(truth, scale=2, count=4, noise=40)).gain(truth, method) > 1.5


def test_parallax_is_not_taken_for_noise():
    truth = picture("gravel")
    views = [view(np.roll(truth, 3 * k, axis=1), similarity(0.5, 0.5)) for k in range(2)]
    stack = Stack(views, best_view=1)
    grain = [cv2.Laplacian(stack.refined(m)[0, 8:-8, 8:-8], -1).std() for m in ("none", "deblur")]
    assert grain[1] > grain[0]


@pytest.mark.parametrize("background", [0, -100])
def test_a_bright_echo_on_black_gets_no_negative_rim(background):
    truth = np.zeros((192, 192), np.float32)
    truth[40::20, 40::20] = 4000
    views = frames_of(truth, scale=2, count=10, noise=2)
    views = [view(abs(each.frame.samples) + background, each.projection.pose) for each in views]
    least = np.nanmin(Stack(views).refined())
    assert least < background - 1 if background else least == 0  # signed values are left alone


def test_the_edge_of_the_mosaic_does_not_ring():
    truth = picture("camera")
    views = frames_of(truth, scale=2, count=8, noise=2, turn=0, shift=1)
    outside = np.hypot(*np.indices((96, 96)) - 48) > 35
    for each in views:
        each.frame.samples[outside] = np.nan
    plain, sharp = (Stack(views).refined(method)[0] for method in ("none", "deblur"))
    seen = np.isfinite(plain)
    np.testing.assert_array_equal(np.isfinite(sharp), seen)
    rim = seen & (cv2.erode(seen.astype(np.uint8), np.ones((9, 9))) == 0)
    assert psnr(sharp, truth, rim) > psnr(plain, truth, rim)


@pytest.mark.parametrize("heading", [0, 0.6, np.pi / 2, 2.2])
def test_a_sonars_psf_turns_with_its_view(heading):
    truth, rng = picture("gravel"), np.random.default_rng(0)
    bearings = tuple(np.linspace(-0.3, 0.3, 96))
    sensor = Polar(shape=(400, 96), start=400, step=1, bearings=bearings, decibels=True)
    # Three rays for each beam, blurred across the beams only.
    rays = sensor.to_plane(*np.meshgrid((np.arange(288) - 1) / 3, np.arange(400)))
    views = []
    for x, y in rng.uniform(-10, 10, (30, 2)):
        pose = similarity(x + SIDE / 2, y + SIDE / 2, heading) @ similarity(0, -600)
        at = project(pose, rays).astype(np.float32)
        echo = cv2.remap(truth, at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        beams = cv2.GaussianBlur(echo, (9, 1), 1.5)[:, 1::3] + rng.normal(0, 10, sensor.shape)
        views.append(
            View(
                Frame(beams.astype(np.float32), sensor),
                Projection(sensor, pose),
                Light.even(sensor),
            )
        )
    assert Stack(views).gain(truth) > 2.5


def test_martins_table_ranks_the_methods_as_the_paper_does_and_deblur_leads():
    sharp = martins_table.load("camera", 256)
    score = {name: psnr(found, sharp) for name, found, _ in martins_table.reconstructions(sharp)}
    assert score["ICM"] < score["Registered"] < score["DA-ICM"] < score["Irani-Peleg"]
    assert score["deblur"] > score["Irani-Peleg"] + 0.8


def test_the_tables_measures():
    truth = np.array([1.0, 2, 3, 6])
    assert martins_table.uiqi(truth, truth) == pytest.approx(1)
    assert martins_table.uiqi(truth, 2 * truth) == pytest.approx(0.8 * 0.8)
    assert martins_table.nmse(truth, 0.9 * truth) == pytest.approx(0.01)
