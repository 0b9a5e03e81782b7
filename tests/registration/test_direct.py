from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

import tilemosaic
from tests.surveys import small_sonar
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.poses import Reason
from tilemosaic.geometry.sensor import Raster
from tilemosaic.readers.reopening import in_one
from tilemosaic.registration.direct.pyramid import pixel_sizes, pyramid
from tilemosaic.registration.direct.search import search
from tilemosaic.registration.direct.smoothing import smoothed
from tilemosaic.registration.direct.submap import Submap
from tilemosaic.simulate import Seabed, camera_survey, hover, lawn_mower, meander, track_error

SENSOR = Raster(shape=(128, 160))
SCENE = cv2.GaussianBlur(np.random.default_rng(0).normal(100, 80, (400, 400)), (0, 0), 2)


def picture(pose):
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    warp = similarity(120, 130) @ pose
    return cv2.warpPerspective(SCENE.astype(np.float32), warp, SENSOR.shape[::-1], flags=flags)


def first_and_moved(pose):
    sizes = pixel_sizes(SENSOR)
    submap = Submap.empty(SENSOR.outline, 0, sizes)
    submap.add(pyramid(Frame(picture(np.eye(3)), SENSOR), sizes), np.eye(3))
    return submap, pyramid(Frame(picture(pose), SENSOR), sizes)


def miss(found, true):
    return abs(project(found, SENSOR.outline) - project(true, SENSOR.outline)).max()


class Spoilt:
    """A source whose frames at some indices are noise."""

    def __init__(self, source, indices):
        self.source, self.indices = source, indices
        self.name, self.fingerprint = source.name, f"{source.fingerprint}{indices}"

    def read(self, index):
        samples = self.source.read(index)
        noise = np.random.default_rng(index).integers(0, 255, samples.shape, np.uint8)
        return noise if index in self.indices else samples


def spoilt(frames, indices):
    return replace(frames, sources=(Spoilt(frames.sources[0], indices),))


@pytest.fixture(scope="module")
def loops():
    return small_sonar(lawn_mower(lines=3, length=6, spacing=1.2, step=0.08))


@settings(max_examples=15)
@given(st.floats(-2, 2), st.floats(-2, 2))
def test_the_taylor_shift_finds_a_fraction_of_a_pixel(x, y):
    submap, moved = first_and_moved(similarity(x, y))
    assert miss(submap.fit(moved, np.eye(3), "translation").pose, similarity(x, y)) < 0.06


def test_small_aliased_frames_are_not_drawn_towards_whole_pixels():
    scene = cv2.blur(data.camera().astype(np.float32), (3, 3))
    starts = np.array(list(np.ndindex(4, 4)))
    frames = np.array([scene[row::4, column::4] for row, column in starts])
    shifts = tilemosaic.register(frames, model="translation").transform[:, :2, 2]
    assert (shifts - starts[:, ::-1] / 4).std(axis=0).max() < 0.015


def test_a_tilt_is_found():
    pose = np.array([[1.01, 0.01, 1], [0, 0.99, -1], [1e-4, -5e-5, 1]])
    submap, moved = first_and_moved(pose)
    assert miss(submap.fit(moved, np.eye(3), "homography", steps=10).pose, pose) < 0.1


@settings(max_examples=8)
@given(st.floats(-3.1, 3.1), st.floats(-35, 35), st.floats(-35, 35))
def test_the_search_finds_any_turn(angle, x, y):
    pose = similarity(80 + x, 64 + y, angle) @ similarity(-80, -64)
    assert miss(search(*first_and_moved(pose), np.eye(3), "rigid", turn=np.pi).pose, pose) < 0.2


def test_loops_are_closed(loops):
    poses = tilemosaic.register(loops.frames)
    assert (poses.segment == 0).all() and poses.metric
    assert track_error(loops, poses.transform) < 0.01
    assert np.ptp(poses.links, axis=1).max() > len(poses) / 2
    np.testing.assert_allclose(np.linalg.det(poses.transform), 1, atol=1e-6)


def test_a_blackout_is_bridged_and_its_frames_are_unplaced(loops):
    poses = tilemosaic.register(spoilt(loops.frames, range(20, 45)))
    assert np.flatnonzero(poses.segment).tolist() == list(range(20, 45))
    assert (poses.reason[20:45] == Reason.NO_MATCH).all()
    assert track_error(loops, poses.transform) < 0.015


def test_recordings_in_the_wrong_order_are_joined():
    survey = small_sonar(meander(240))
    order = np.roll(np.arange(240), 80).reshape(3, 80)[[0, 2, 1]]
    poses = tilemosaic.register(in_one([survey.frames.take(part) for part in order]))
    assert (poses.segment == 0).all()
    assert track_error(survey, poses.transform[np.argsort(order.ravel())]) < 0.03


def test_recordings_that_only_cross_are_joined():
    line = lawn_mower(lines=1, length=22, step=0.12)
    survey = small_sonar(np.concatenate([line, similarity(angle=1.3) @ line]))
    poses = tilemosaic.register(in_one([survey.frames[: len(line)], survey.frames[len(line) :]]))
    assert (poses.segment == 0).all()
    assert track_error(survey, poses.transform) < 0.1


def test_unrelated_scenes_stay_apart():
    parts = [small_sonar(meander(50), scene=Seabed(seed=s, wreck=None)).frames for s in (1, 2)]
    assert tilemosaic.register(in_one(parts)).segment.tolist() == [0] * 50 + [1] * 50


def test_noise_is_never_given_a_track(loops):
    with pytest.raises(tilemosaic.InputError, match=r"--nav.*--poses"):
        tilemosaic.register(spoilt(loops.frames[:60], range(60)))


def test_the_motion_shows_the_altitude():
    survey = small_sonar(meander(120, step=0.05), altitude=1.4, hide_altitude=True)
    assert tilemosaic.register(survey.frames).altitude == pytest.approx(1.4, abs=0.08)


def test_a_still_sonar_stays_still_and_shows_no_altitude():
    poses = tilemosaic.register(small_sonar(hover(40, drift=0), hide_altitude=True).frames)
    assert np.isnan(poses.altitude).all()
    assert abs(poses.transform - np.eye(3)).max() < 0.01


def test_a_camera_is_tracked_to_a_fraction_of_a_pixel():
    survey = camera_survey(45)
    poses = tilemosaic.register(survey.frames)
    assert (poses.segment == 0).all() and not poses.metric
    assert track_error(survey, poses.transform, zoom=True) < 0.1


@pytest.mark.parametrize(("error", "kept"), [(0.01, 0.6), (1e-4, 1.0)])
def test_only_jitter_that_the_errors_explain_is_averaged(error, kept):
    true = similarity(np.arange(200) * 0.1, np.sin(np.arange(200) / 20))
    jitter = similarity(*np.random.default_rng(0).normal(0, 0.02, (2, 200)))
    result = smoothed(jitter @ true, np.full(200, error), SENSOR.outline / 100, "rigid")
    share = np.std(result - true) / np.std(jitter @ true - true)
    assert share == pytest.approx(1) if kept == 1 else share < kept


def test_unrelated_real_fans_are_not_held_still_by_their_rings(shared):
    frames = tilemosaic.open_frames(shared / "data/sonar/aracati2017_sparse/frames", frames="4:11")
    with pytest.raises(tilemosaic.InputError, match="matches another"):
        tilemosaic.register(frames)


def shots(scene, places, shape=(120, 160)):
    flags, rng = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, np.random.default_rng(0)
    warps = similarity(*places.T)[:, :2]
    clean = [cv2.warpAffine(scene.astype("f4"), w, shape[::-1], flags=flags) for w in warps]
    return np.float32(clean + rng.normal(0, 2, (len(places), *shape)))


def furthest_miss(frames, places):
    poses = tilemosaic.register(frames, surface="flat")
    middles = project(np.linalg.solve(poses.transform[0], poses.transform), np.array([[80, 60]]))
    return abs(middles[:, 0] - (80, 60) - (places - places[0])).max()


@pytest.mark.parametrize(("tile", "step"), [(16, 18), (24, 32), (12, 45)])
def test_a_tiled_floor_is_followed_by_its_stains(tile, step):
    rng, (y, x) = np.random.default_rng(tile), np.mgrid[:200, :700]
    grout = cv2.GaussianBlur(np.where((x % tile < 2) | (y % tile < 2), 60.0, 180.0), (0, 0), 0.7)
    stains = cv2.GaussianBlur(rng.normal(size=x.shape), (0, 0), 2)
    places = np.cumsum(rng.normal((step, 0), 1.5, (9, 2)), axis=0) + np.array([0, 40])
    assert furthest_miss(shots(grout + 8 * stains / stains.std(), places), places) < 1


@pytest.mark.parametrize("speed", [0, 4])
def test_a_crisp_thing_that_fills_a_third_of_the_frame_does_not_drag_the_track(speed):
    places = np.arange(20)[:, None] * np.array([speed, 0.2 * speed]) + 50
    frames, thing = shots(SCENE, places), np.random.default_rng(1).normal(100, 120, (75, 77))
    for index, frame in enumerate(frames):
        left, top = 20 + 2 * index, 10 + index
        frame[top : top + 75, left : left + 77] = cv2.GaussianBlur(thing, (0, 0), 1)
    assert furthest_miss(frames, places) < 1


def test_a_sonars_own_pattern_in_open_water_is_no_match(shared):
    folder = shared / "data/sonar/didson_open_water"
    frames = tilemosaic.open_frames(folder / "frames", sensor=folder / "sensor.toml")
    with pytest.raises(tilemosaic.InputError, match="matches another"):
        tilemosaic.register(frames)


def test_a_repair_that_changes_nothing_says_so(loops):
    notes = tilemosaic.register(loops.frames[:30], forbid_link=[(3, 9)]).notes
    assert any(note.startswith("--forbid-link 3:9 has no effect") for note in notes)
