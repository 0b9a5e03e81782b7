import pickle

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tilemosaic import simulate
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.tables import read_navigation, read_poses
from tilemosaic.simulate.noise import Square, fractal

SURVEYS = {
    "sonar": lambda **options: simulate.sonar_survey(simulate.hover(3), **options),
    "camera": lambda **options: simulate.camera_survey(3, colour=True, **options),
}


def test_windows_of_the_noise_agree():
    whole, part = (fractal(w, (1, 1, 1, 1), 5) for w in (Square(-40, -9, 90), Square(-3, 12, 31)))
    assert_allclose(whole[21:52, 37:68], part, atol=1e-5)


def test_the_seabed_is_textured_far_away_and_neither_repeats_nor_is_symmetric():
    steps, seabed = np.arange(-2, 2, 0.02), simulate.Seabed()
    views = [seabed.sample(steps + east, steps[:, None]) for east in (0, 40.96, 655.36, 1e5)]
    assert min(view.std() for view in views) > 0.05
    likeness = np.corrcoef([view.ravel() for view in (*views, views[0][::-1])])
    assert abs(likeness - np.eye(5)).max() < 0.3


@pytest.mark.parametrize(("kind", "clean"), [("sonar", {"speckle": 0}), ("camera", {"noise": 0})])
def test_a_clean_frame_shows_the_truth_where_its_pose_says(kind, clean):
    survey = SURVEYS[kind](shading=0, **clean)
    frame = survey.frames[2]
    rows, columns = np.indices(frame.sensor.shape)
    points = project(survey.transform[2], frame.sensor.to_plane(columns, rows))
    half = np.array(frame.sensor.spacing).min() / 2
    errors = [
        np.mean((frame.samples - survey.truth(points[..., 0] + dx, points[..., 1] + dy)) ** 2)
        for dx, dy in [(0, 0), (half, 0), (-half, 0), (0, half), (0, -half)]
    ]
    assert np.argmin(errors) == 0
    assert errors[0] < 0.1 * frame.samples.var()


@pytest.mark.parametrize("kind", SURVEYS)
def test_frames_follow_the_seed_alone(kind):
    frames = SURVEYS[kind]().frames
    same, other = pickle.loads(pickle.dumps(frames)), SURVEYS[kind](seed=1).frames
    assert_array_equal(frames[1].samples, same[1].samples)
    assert frames.digests()[1] == same.digests()[1] != other.digests()[1]
    assert np.mean(frames[1].samples == other[1].samples) < 0.1


@pytest.mark.parametrize(("beams", "hidden"), [(48, False), (96, True), (128, False)])
def test_an_aris_file_reads_back(tmp_path, beams, hidden):
    survey = SURVEYS["sonar"](sensor=simulate.aris_sensor(beams=beams), hide_altitude=hidden)
    frames = open_frames(simulate.write_aris(survey, tmp_path / "survey.aris"))
    assert_array_equal([f.samples for f in frames], [f.samples for f in survey.frames])
    assert_allclose(frames.sensor(1).outline, survey.frames.sensor(1).outline)
    assert frames.sensor(1).altitude == (0 if hidden else 1.5)
    assert_array_equal(frames.table["time"], survey.frames.table["time"])


def test_pictures_read_back(tmp_path):
    survey = SURVEYS["camera"]()
    picture = cv2.imread(simulate.write_pictures(survey, tmp_path) / "000002.png")
    assert_array_equal(picture[..., ::-1], survey.frames[2].samples)


def test_tables_read_back(tmp_path):
    survey = simulate.sonar_survey(simulate.pan(4, degrees=90))
    poses = read_poses(survey.write_poses(tmp_path / "poses.csv"), survey.frames)
    assert_allclose(poses.transform, survey.transform, atol=1e-12)
    path = survey.write_navigation(tmp_path / "nav.csv", every=1, degrees=0)
    assert_allclose(read_navigation(path, survey.frames).heading, [0, 30, 60, 90], atol=1e-9)


def test_scores_forgive_a_moved_map_but_not_a_mirrored_one():
    survey, moved = simulate.camera_survey(6, lines=2), similarity(5, 7, 0.3, 2)
    assert simulate.track_error(survey, moved @ survey.transform, zoom=True) < 1e-9
    assert simulate.track_error(survey, moved @ survey.transform) > 10
    assert simulate.track_error(survey, np.diag([1, -1, 1]) @ survey.transform) > 10
    x = y = np.arange(200.0)
    truth = survey.truth(x, y[:, None])
    noisy = np.random.default_rng(0).normal(truth, truth.std() / 3)
    assert simulate.signal_to_error(survey, 2 * noisy + 9, x, y) == pytest.approx(10, abs=0.2)
    assert simulate.signal_to_error(survey, noisy[::-1], x, y) < 1
