import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.readers.writers import START, aris, noise, samples_of, saved, scene
from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Mounting
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.sensor_file import KEYS, read_sensor_file

STACK = noise(3, 100, 120)
FAN = "metres_per_pixel = 0.1\n[fan]\napex = [50, 110]\nopening = 60\nfar = 10\n"
MANUAL = Path(__file__).parents[2] / "docs/sensor-file.md"


@pytest.fixture
def opened(tmp_path):
    def opened(text, inputs=STACK, **options):
        return open_frames(inputs, sensor=saved(tmp_path / "s.toml", text.encode()), **options)

    return opened


def test_a_described_fan_keeps_the_pixel_plane(opened):
    (sensor,) = opened(FAN, range="3:8").sensors
    y, x = np.nonzero(sensor.valid)
    radius, bearing = np.hypot(x - 50, y - 110), np.degrees(np.arctan2(x - 50, 110 - y))
    assert (sensor.acoustic, sensor.fan.apex, sensor.metres_per_pixel) == (True, (50, 110), 0.1)
    assert (radius.min(), radius.max()) == pytest.approx((30, 80), abs=0.5)
    assert 27 < -bearing.min() == bearing.max() < 30


def test_mirroring_moves_the_fan_with_the_picture(opened):
    plain, mirrored = opened(FAN)[0], opened("mirrored = true\n" + FAN)[0]
    assert np.array_equal(mirrored.samples, plain.samples[:, ::-1])
    assert np.array_equal(mirrored.sensor.valid, plain.sensor.valid[:, ::-1])
    assert mirrored.sensor.fan.apex == (69, 110)


def test_a_mirrored_sonar_with_a_corrected_sound_speed(opened, tmp_path):
    path = saved(tmp_path / "a.aris", aris(noise(1, 30, 96)))
    plain, mirrored = open_frames(path)[0], opened("mirrored = true\nsound_speed = 1470", path)[0]
    assert mirrored.samples[20, 3] == plain.samples[20, 92]
    expected = plain.sensor.to_plane(92, 20) * (-0.98, 0.98)
    assert mirrored.sensor.to_plane(3, 20) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("nearest", "stored"),
    [("top", STACK), ("bottom", STACK[:, ::-1]), ("left", STACK.mT), ("right", STACK[:, ::-1].mT)],
)
def test_polar_pictures(opened, nearest, stored):
    frames = opened(f'[polar]\nnear = 1\nfar = 11\nopening = 60\nnearest = "{nearest}"', stored)
    assert np.array_equal(samples_of(frames), STACK)
    assert frames.sensors[0].to_plane(119.5, 99.5) == pytest.approx([5.5, 5.5 * 3**0.5])


def test_a_mask_lies_beside_the_sensor_file(opened, tmp_path):
    mask = noise(100, 120) > 99
    cv2.imwrite(str(tmp_path / "mask.png"), mask * np.uint8(255))
    assert np.array_equal(opened('mask = "mask.png"').sensors[0].valid, mask)
    with pytest.raises(InputError, match="mask is 120 x 100 pixels, but the frames are 100 x 120"):
        opened('mask = "mask.png"', STACK.mT)


def test_lens_distortion_is_taken_out(opened):
    truth = cv2.GaussianBlur(scene(100, 120), None, 2)
    camera = np.array([[100, 0, 62], [0, 100, 48], [0, 0, 1.0]])
    pixels = np.indices((100, 120), "f4")[::-1].reshape(2, -1).T.copy()
    rays = cv2.undistortPoints(pixels, camera, np.array([0.3, 0, 0, 0]), P=camera)
    seen = cv2.remap(truth, rays.reshape(100, 120, 2), None, cv2.INTER_LINEAR)
    frame = opened(
        "[camera]\nfocal_length = 100\ncentre = [62, 48]\ndistortion = [0.3]", seen[None]
    )[0]
    assert 0.7 < frame.sensor.valid.mean() < 0.95
    assert abs(frame.samples - truth.astype(int))[frame.sensor.valid].max() <= 3


def test_mounting_blur_and_clock(opened):
    frames = opened(
        "psf = 0.8\n[mounting]\nforward = 2\nyaw = 90\n"
        "[time]\nstart = 2023-11-14T22:13:20Z\nrate = 4\noffset = 1"
    )
    assert (frames.psf, frames.mounting) == (0.8, Mounting(forward=2, yaw=90))
    assert (frames.table["time"] - START).tolist() == [1, 1.25, 1.5]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FAN,
        FAN.replace("\n", "\r\n"),
        FAN.upper(),
        FAN.replace("metres_per_", "meters-per-"),
        FAN.replace("60", "60.0"),
    ],
    ids=range(5),
)
def test_ways_of_saving_give_the_same_frames(opened, text):
    assert np.array_equal(opened(text).digests(), opened(FAN).digests())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "sets nothing"),
        ("psf = 0,8", "decimal points"),
        ("psf = 50", "from 0.01 to 8"),
        ('psf = "0.8"', "without quotes"),
        ("psf = nan", "must be a number"),
        ("psf = 1\nPSF = 2", "given twice"),
        ("mirored = true", "Use mirrored"),
        ("[fan]\nmirrored = true", "belongs at the top"),
        ("apex = [1, 2]", r"belongs under \[fan\]"),
        ("[fan]\napex = [1, 2]\nopening = 0.52", "degrees"),
        ("[fan]\nopening = 30", "no fan was found"),
        ("[camera]\nfocal_length = 4.5", "not millimetres"),
        ("[camera]\ndistortion = [0.1]", "needs the focal_length"),
        ("[polar]\nnear = 5\nfar = 2\nopening = 30", "less than far"),
        ("[polar]\nfar = 2\nbearings = [-1, 1]", "2 bearings.*120 beams"),
        ("[time]\noffset = 3", "no times"),
    ],
)
def test_mistakes_are_named(opened, text, cause):
    with pytest.raises(InputError, match=rf"s\.toml: .*{cause}"):
        opened(text)


def test_the_manual_has_every_key_and_its_examples_are_valid(tmp_path):
    manual = MANUAL.read_text()
    assert all(f"`{key}`" in manual for keys in KEYS.values() for key in keys)
    for example in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL):
        read_sensor_file(saved(tmp_path / "s.toml", example.encode()))
