import pickle
import zipfile

import numpy as np
import pytest

from tests.readers import writers
from tests.readers.writers import START, ecd_image, glf, glf_image, noise, samples_of, saved
from tilemosaic.errors import InputError
from tilemosaic.readers.cache import DECODED
from tilemosaic.readers.opening import describe, open_frames
from tilemosaic.readers.sonar.gemini import archive

STACK = noise(6, 300, 64)
STACK[STACK < 90] = STACK[:, :20] = 0  # lone zeros, and runs of all lengths
LOGS = {
    "a.glf": (glf, glf_image),
    "stored.glf": (lambda images: glf(images, zipfile.ZIP_STORED), glf_image),
    "deflated.glf": (lambda images: glf(images, level=6), glf_image),
    "zlib.glf": (glf, lambda *image, **more: glf_image(*image, compress=True, **more)),
    "old.glf": (glf, lambda *image, **more: glf_image(*image, compress=True, version=2, **more)),
    "a.dat": (writers.glf_data, glf_image),
    "a.ecd": (writers.ecd, ecd_image),
}


@pytest.fixture(params=LOGS)
def name(request, monkeypatch):
    monkeypatch.setattr(archive, "BLOCK", 7000)
    return request.param


def images(name, **options):
    return [LOGS[name][1](samples, START + n / 4, **options) for n, samples in enumerate(STACK)]


def test_samples_ranges_bearings_and_times_in_any_order(tmp_path, name):
    path = saved(tmp_path / name, LOGS[name][0](images(name)))
    frames, order = pickle.loads(pickle.dumps(open_frames(path))), [4, 0, 5, 2, 1, 3]
    DECODED.clear()
    archive._inflater.cache_clear()
    (sensor,) = frames.sensors
    assert np.array_equal(samples_of(frames.take(order)), STACK[order])
    assert (sensor.start, sensor.step) == pytest.approx((0.01, 0.02))
    assert np.degrees(sensor.bearings)[[0, -1]] == pytest.approx([-60, 60])
    assert (frames.table["time"] - START).tolist() == [n / 4 for n in range(6)]
    assert not frames.notes
    assert (describe(path).format, describe(path).frames) == ("Gemini", 6)


def test_reading_goes_on_after_damage(tmp_path, name):
    records = images(name)
    records[1] = bytes(200) + records[1][200:]
    frames = open_frames(saved(tmp_path / name, LOGS[name][0](records)))
    assert [frame.damaged for frame in frames] == [n == 1 for n in range(6)]
    assert np.array_equal(samples_of(frames[2:]), STACK[2:])
    assert "1 image damaged" in frames.notes[0]


def test_a_log_that_is_cut_off_gives_its_whole_images(tmp_path, name):
    frames = open_frames(saved(tmp_path / name, LOGS[name][0](images(name))[:-6000]))
    assert np.array_equal(samples_of(frames[:5]), STACK[:5])
    assert frames[5].damaged


def test_of_two_sonars_one_is_taken_and_named(tmp_path, name):
    path = saved(tmp_path / name, LOGS[name][0](images(name, device=12)[:2] + images(name)[2:]))
    assert np.array_equal(samples_of(open_frames(path)), STACK[2:])
    assert "took the sonar 7, and not 12" in describe(path).notes[0]
    other = open_frames(path, sensor=saved(tmp_path / "s.toml", b'stream = "12"'))
    assert np.array_equal(samples_of(other), STACK[:2])


def test_a_window_that_starts_late_with_beams_from_the_right(tmp_path):
    image = glf_image(STACK[0], START, first_row=50, bearings=-writers.gemini_bearings(64))
    (frame,) = open_frames(saved(tmp_path / "a.glf", glf([image])))
    assert frame.sensor.start == pytest.approx(1.01)
    assert np.array_equal(frame.samples, STACK[0, :, ::-1])


def test_video_compression_is_refused_with_a_remedy(tmp_path):
    image = glf_image(STACK[0], START)
    with pytest.raises(InputError, match=r"a\.glf: .*H\.264.*export"):
        open_frames(saved(tmp_path / "a.glf", glf([image[:45] + b"\2" + image[46:]])))
