"""The traced frames against the forward formulas, which the simulator never evaluates."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tilemosaic import simulate
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.sensor import Intrinsics
from tilemosaic.readers.opening import open_frames

HILLS = simulate.Seabed(relief=0.12)
CLEAN = {"speckle": 0, "shading": 0}


def ground_in_sensor_axes(survey, x, y):
    """Points of the seabed as frame 2 has them, and their brightness."""
    x, y = np.meshgrid(x, y)
    points = np.stack([x, y, survey.scene.height(x, y)], axis=-1)
    return (points - survey.position[2]) @ survey.rotation[2], survey.scene.sample(x, y)


def best_shift(samples, columns, rows, brightness):
    """Which of no shift and four of half a sample matches best, and how well."""
    scores = []
    for dx, dy in (0, 0), (0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5):
        maps = np.float32(columns + dx), np.float32(rows + dy)
        seen = cv2.remap(np.float32(samples), *maps, cv2.INTER_LINEAR)
        scores.append(np.corrcoef(seen.ravel(), brightness.ravel())[0, 1])
    return np.argmax(scores), scores[0]


@pytest.mark.parametrize("fans", [False, True])
def test_a_rolling_sonar_sees_hills_at_their_range_and_on_their_cone(fans):
    survey = simulate.sonar_survey(simulate.hover(3), scene=HILLS, roll=6, heave=0.1, **CLEAN)
    polar = survey.frames.sensors[0]
    seen, truth = ground_in_sensor_axes(survey, np.arange(-0.4, 0.4, 0.01), np.arange(-2, 0, 0.01))
    slant = np.linalg.norm(seen, axis=-1)
    bearing = np.arcsin(seen[..., 0] / slant)
    columns = np.interp(bearing, polar.bearings, np.arange(polar.shape[1]))
    rows = (slant - polar.start) / polar.step
    if fans:
        survey = simulate.rendered_fans(survey, metres_per_pixel=0.02)
        x, y = survey.frames.sensors[0].fan.apex
        columns, rows = x + slant * np.sin(bearing) / 0.02, y - slant * np.cos(bearing) / 0.02
    shift, likeness = best_shift(survey.frames[2].samples, columns, rows, truth)
    assert (shift, likeness > 0.9) == (0, True)


def test_a_tilted_camera_sees_hills_through_its_lens():
    lens = {"focal_length": 200, "distortion": -0.1}
    survey = simulate.camera_survey(
        3, lines=1, scene=HILLS, tilt=15, wobble=3, heave=0.2, noise=0, shading=0, **lens
    )
    x, y, _ = survey.position[2]
    seen, truth = ground_in_sensor_axes(
        survey, x + np.arange(-1.5, 1.5, 0.02), y + np.arange(0, 2.2, 0.02)
    )
    rays = seen[..., :2] / seen[..., 2:]
    pixels = 200 * rays * (1 - 0.1 * (rays**2).sum(axis=-1, keepdims=True)) + (127.5, 95.5)
    shift, likeness = best_shift(survey.frames[2].samples, pixels[..., 0], pixels[..., 1], truth)
    assert (shift, likeness > 0.9) == (0, True)
    middle = project(survey.transform[2], np.array([[127.5, 95.5]]))[0] * survey.map_unit
    axis = survey.rotation[2, :, 2]
    assert_allclose(middle, (x, y) - axis[:2] / axis[2] * survey.position[2, 2])


@pytest.mark.parametrize("kind", ["sonar", "camera"])
def test_the_products_projection_finds_what_the_rays_met(kind):
    if kind == "sonar":
        survey = simulate.sonar_survey(simulate.hover(3), scene=HILLS, roll=6, pitch=3, **CLEAN)
        rotation, lens, y = survey.rotation[2], Intrinsics(), np.arange(-2, 0, 0.01)
    else:
        survey = simulate.camera_survey(
            3, lines=1, scene=HILLS, tilt=9, wobble=3, distortion=-0.1, noise=0, shading=0
        )
        right, down, view = survey.rotation[2].T
        rotation, lens = np.c_[right, view, -down], Intrinsics(256, 127.5, 95.5, -0.1)
        y = np.arange(0, 1.5, 0.01)
    x, y = np.meshgrid(survey.position[2, 0] + np.arange(-0.4, 0.4, 0.01), y)
    sensor, offsets = (
        survey.frames.sensor(2),
        np.dstack([x, y, HILLS.height(x, y)]) - survey.position[2],
    )
    columns, rows = np.moveaxis(
        sensor.image_of(offsets @ sensor.measuring_axes(rotation), lens), -1, 0
    )
    shift, likeness = best_shift(survey.frames[2].samples, columns, rows, HILLS.sample(x, y))
    assert (shift, likeness > 0.9) == (0, True)


def test_recorded_attitude_has_the_signs_of_the_frame_table(tmp_path):
    survey = simulate.sonar_survey(simulate.hover(30), roll=3, heave=0.1, record_attitude=True)
    table = open_frames(simulate.write_aris(survey, tmp_path / "survey.aris")).table
    assert_allclose(np.sin(np.radians(table["roll"])), -survey.rotation[:, 2, 0], atol=1e-6)
    assert_allclose(np.sin(np.radians(table["pitch"])), survey.rotation[:, 2, 1], atol=0.01)
    assert_allclose(table["depth"] + table["altitude"], 20, atol=1e-5)


def test_outcrops_and_fish_cast_shadows_and_a_flat_floor_has_none():
    def dark(**options):
        survey = simulate.sonar_survey(simulate.meander(60), pitch=1, **CLEAN, **options)
        return np.mean([frame.samples == 25 for frame in survey.frames[::12]])

    assert dark() == 0
    assert dark(scene=simulate.Seabed(outcrops=0.3)) > 0.005
    assert dark(fish=4) > 0.002


def test_speckle_lasts_until_the_sonar_has_moved():
    track = simulate.hover(4, drift=0)
    track[2, 0, 2] = 1.0  # away and back
    clean = simulate.sonar_survey(track, speckle=0).frames
    noisy = simulate.sonar_survey(track, speckle_length=0.5).frames
    noise = [(noisy[k].samples - np.float32(clean[k].samples)).ravel() for k in (0, 1, 3)]
    assert np.corrcoef(noise)[0, 1] > 0.6
    assert abs(np.corrcoef(noise)[0, 2]) < 0.05
    assert (noise[0].mean(), noise[0].std()) == pytest.approx((0, 5.57 * 255 / 80), abs=0.6)
