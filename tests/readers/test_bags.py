import pickle

import numpy as np
import pytest

from tests.readers import ros
from tests.readers.writers import START, noise, samples_of, saved
from tilemosaic.errors import InputError
from tilemosaic.readers.files import find
from tilemosaic.readers.opening import describe, open_frames
from tilemosaic.readers.ros.navigation import read_log

STACK = noise(4, 20, 7)
PINGS = [ros.projected(samples) for samples in STACK]
FIXES = [ros.fix(54 + n / 1e5, 10) for n in range(4)]


@pytest.fixture
def bag(tmp_path):
    def written(topics, kind="ros1", **options):
        return ros.write(tmp_path / ("a.bag" if kind == "ros1" else "a"), topics, kind, **options)

    return written


@pytest.mark.parametrize(
    ("kind", "encoding"),
    [("ros1", "bgr8"), ("ros1", "png"), ("sqlite", "mono16"), ("mcap", "bgr8")],
)
def test_pictures(bag, kind, encoding):
    stack = noise(70, 8, 10, dtype="u2") if encoding == "mono16" else noise(70, 8, 10, 3)
    topics = {"/camera": [ros.picture(each, encoding) for each in stack]}
    path = bag(topics, kind, recorded=lambda second: second // 3)  # stamps may repeat
    frames = pickle.loads(pickle.dumps(open_frames(path)))
    assert np.array_equal(samples_of(frames), stack if stack.ndim == 3 else stack[..., ::-1])
    assert frames.table["time"].tolist() == list(range(START, START + 70))
    assert describe(path).frames == 70


@pytest.mark.parametrize("driver", ros.SONARS)
@pytest.mark.parametrize("kind", ["ros1", "mcap", "humble"])
def test_each_drivers_pings_are_polar_frames(bag, driver, kind):
    stored = [noise(rows, 7, dtype="u2") for rows in (20, 30, 20)]
    path = bag({"/sonar": list(map(ros.SONARS[driver], stored))}, kind)
    frames = pickle.loads(pickle.dumps(open_frames(path)))
    for frame, samples in zip(frames, stored, strict=True):
        assert np.array_equal(frame.samples, samples)
        assert (frame.sensor.start, frame.sensor.step) == pytest.approx((0.005, 0.01))
        assert np.degrees(frame.sensor.bearings) == pytest.approx(np.linspace(-30, 30, 7))


@pytest.mark.parametrize("dtype", [">u2", "u4", "f4"])
def test_a_projected_image_of_any_type_with_beams_from_the_right(bag, dtype):
    (frame,) = open_frames(bag({"/sonar": [ros.projected(STACK[0].astype(dtype), (30, -20))]}))
    assert np.array_equal(frame.samples, STACK[0, :, ::-1])
    assert np.degrees(frame.sensor.bearings)[[0, -1]] == pytest.approx([-20, 30])


def test_gain_rows_are_divided_out(bag):
    (frame,) = open_frames(bag({"/sonar": [ros.ensta_ping(STACK[0], gains=[4] * 20)]}))
    assert np.array_equal(frame.samples, STACK[0] / 2)


def test_a_change_of_gamma_is_undone(bag):
    frames = open_frames(bag({"/sonar": [ros.oculus_ping(STACK[0], gamma) for gamma in (255, 85)]}))
    assert np.allclose(frames[1].samples, 255 * (STACK[0] / 255) ** 3)


def test_a_ping_with_impossible_bearings_is_damaged(bag):
    frames = open_frames(bag({"/sonar": [PINGS[0], ros.projected(STACK[1], (0, 0)), PINGS[2]]}))
    assert [frame.damaged for frame in frames] == [False, True, False]
    assert "1 ping damaged" in frames.notes[0]


def test_a_sonar_is_taken_before_a_camera_and_the_choice_is_named(bag, tmp_path):
    path = bag({"/camera": [ros.picture(STACK[0], "mono8")] * 9, "/sonar": PINGS, "/fix": FIXES})
    summary = describe(path)
    assert (summary.sensor, summary.position) == ("polar sonar", (54, 10))
    assert "took the image topic /sonar, and not /camera" in summary.notes[0]
    camera = open_frames(path, sensor=saved(tmp_path / "s.toml", b'stream = "/camera"'))
    assert (len(camera), camera.notes) == (9, ())


@pytest.mark.parametrize("sonar_clock", [START, 300])
def test_fixes_and_attitude_reach_the_frames_whatever_the_sonars_clock(bag, sonar_clock):
    fixes = [FIXES[0], ros.fix(1, 2, status=-1), *FIXES[2:]]
    topics = {"/sonar": PINGS, "/fix": fixes, "/imu": [ros.imu((60, 10, 5))] * 4}
    table = open_frames(bag(topics, clocks={"/sonar": sonar_clock})).table
    assert table["latitude"] == pytest.approx(54 + np.arange(4) / 1e5, abs=1e-9)
    assert table[["heading", "pitch", "roll"]][2].item() == pytest.approx((30, -10, 5))


@pytest.mark.parametrize(
    "message",
    [ros.odometry((3, 4, -9), (60, 10, 5)), ros.odometry((4, 3, 9), (30, -10, 5), "map_ned")],
)
def test_odometry_serves_where_there_are_no_fixes(bag, message):
    topics = {"/sonar": PINGS, "/fix": FIXES[:1], "/odom": [message] * 4}
    table = open_frames(bag(topics)).table
    row = table[["easting", "northing", "depth", "heading", "pitch", "roll"]][0].item()
    assert row == pytest.approx((3, 4, 9, 30, -10, 5))
    assert np.isnan(table["latitude"]).all()


def test_another_bag_as_the_log(bag):
    log = read_log(find(bag({"/fix": FIXES, "/imu": [ros.imu((100, 0, 0))] * 6}, "sqlite")))
    assert log.geographic
    assert (log.time - START).tolist() == list(range(6))
    assert log.position[3].tolist() == [10, 54.00003]
    assert log.heading == pytest.approx(350)
    with pytest.raises(InputError, match="no NavSatFix"):
        read_log(find(bag({"/sonar": PINGS})))


def test_the_odometry_of_a_later_dive_is_not_taken_to_share_the_origin(tmp_path):
    topics = {"/sonar": PINGS, "/odom": [ros.odometry((3, 4, -9), (0, 0, 0))] * 4}
    paths = [
        ros.write(tmp_path / f"{n}.bag", topics, clocks=dict.fromkeys(topics, START + n))
        for n in (0, 5, 3600)
    ]
    frames = open_frames(paths)
    assert np.isfinite(frames.table["easting"]).tolist() == [True] * 8 + [False] * 4
    assert "3600.bag: its odometry is not used" in frames.notes[0]
