import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import fsspec
import numpy as np
import pytest
import zarr

from tests.readers.writers import (
    aris,
    didson,
    flight,
    folder,
    noise,
    old_log,
    ping,
    samples_of,
    saved,
    video,
)
from tilemosaic import simulate
from tilemosaic.errors import InputError
from tilemosaic.readers import files, formats
from tilemosaic.readers.opening import open_frames

STORED = noise(6, 100, 48)
WRITERS = {
    "a.aris": lambda path: saved(path, aris(STORED)),
    "a.ddf": lambda path: saved(path, didson(noise(2, 512, 48))),
    "a.oculus": lambda path: saved(path, old_log(map(ping, STORED))),
    "pictures": lambda path: folder(path, STORED),
    "tiffs": lambda path: folder(path, STORED, ".tif"),
    "a.mp4": lambda path: video(path, flight(9, 48, 64)),
    "a.zarr": lambda path: zarr.create_array(path, data=STORED),
}


@pytest.fixture
def recording(tmp_path):
    return saved(tmp_path / "a.aris", aris(STORED))


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_frames_are_numbered_across_inputs_before_selection(recording):
    frames = open_frames([recording, recording], frames="4:10:2")
    assert frames.table[["number", "recording", "index"]].tolist() == [
        (4, 0, 4),
        (6, 1, 0),
        (8, 1, 2),
    ]
    assert (frames.total, len(frames.sensors), frames.formats) == (12, 1, ("ARIS", "ARIS"))
    assert open_frames(frames, altitude=1.25)[0].sensor.altitude == 1.25


def test_a_range_keeps_samples_in_their_places(recording):
    whole, part = open_frames(recording)[0], open_frames(recording, range="1.79:2.39")[0]
    assert np.array_equal(part.samples, whole.samples[20:60])
    assert part.sensor.to_plane(7, 0) == pytest.approx(whole.sensor.to_plane(7, 20))


def test_a_range_may_miss_frames_that_are_not_selected(tmp_path):
    path = saved(tmp_path / "a.aris", aris(STORED[:2], delay=[2000, 20000]))
    assert len(open_frames(path, range="2:3", frames=":1")) == 1
    with pytest.raises(InputError, match="leaves nothing"):
        open_frames(path, range="2:3")


def test_a_crop_is_a_mask():
    frame = open_frames(STORED, crop="5:10:20:")[0]
    assert np.array_equal(frame.samples, STORED[0])
    assert np.array_equal(frame.sensor.valid, np.pad(np.ones((90, 15), bool), ((10, 0), (5, 28))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frames": "first"}, "START:STOP:STEP"),
        ({"frames": "::0"}, "STEP of 1 or more"),
        ({"frames": "9:"}, "frames 0 to 5"),
        ({"range": "5:2"}, "NEAR less than FAR"),
        ({"range": "50:60"}, "from 1.50 to 2.9"),
        ({"crop": "0:0:5:5"}, "is for pictures"),
        ({"altitude": float("nan")}, "not a distance"),
        ({"altitude": 150}, "beyond the sonar's reach"),
        ({"sensor": "absent.toml"}, "no such file"),
    ],
)
def test_wrong_options_are_explained(recording, options, cause):
    with pytest.raises(InputError, match=cause):
        open_frames(recording, **options)


def test_sonar_and_pictures_are_not_fused(recording):
    with pytest.raises(InputError, match="cannot be fused"):
        open_frames([recording, STORED])


@pytest.mark.parametrize("name", WRITERS)
def test_object_storage_gives_the_same_frames_and_digests(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "BLOCK", 5000)
    WRITERS[name](tmp_path / name)
    address = f"memory://{tmp_path.name}/{name}"
    fsspec.filesystem("memory").put(str(tmp_path / name), address, recursive=True)
    local, remote = open_frames(tmp_path / name), pickle.loads(pickle.dumps(open_frames(address)))
    assert np.array_equal(samples_of(remote), samples_of(local))
    assert np.array_equal(remote.digests(), local.digests())


@pytest.mark.parametrize(
    "address", ["memory://me:secret@b/a", "memory://me:secret/x@b/a", "memory://b/a?key=secret"]
)
def test_credentials_in_an_address_are_refused_unrepeated(address):
    with pytest.raises(InputError, match="environment") as error:
        open_frames(address)
    assert "secret" not in str(error.value)


def test_digests_follow_content_geometry_and_altitude(recording, tmp_path):
    digests = open_frames(recording).digests()
    edited = STORED.copy()
    edited[3, 70, 9] ^= 1
    others = [
        open_frames(saved(tmp_path / "b.aris", aris(edited))),
        open_frames(recording, altitude=1),
        open_frames(recording, range=":2"),
    ]
    assert len({*digests, *np.concatenate([other.digests() for other in others])}) == 24
    assert np.array_equal(open_frames([tmp_path / "b.aris", recording])[8:].digests(), digests[2:])
    moved = open_frames(shutil.copy(recording, tmp_path / "c.aris"))
    assert moved.recording_fingerprints() == open_frames(recording).recording_fingerprints()


def test_another_process_agrees_and_imports_nothing_heavy(recording, tmp_path):
    inputs = recording, folder(tmp_path / "pictures", STORED)
    code = (
        "import sys; from tilemosaic.readers.opening import open_frames\n"
        "print([open_frames(path).digests().tolist() for path in sys.argv[1:]])\n"
        "print({'pandas', 'xarray', 'av', 'scipy', 'fsspec', 'zarr'} & set(sys.modules))"
    )
    expected = [open_frames(path).digests().tolist() for path in inputs]
    assert python(code, *inputs).splitlines() == [str(expected), "set()"]


def test_a_file_that_vanishes_is_an_error_and_not_damage(recording):
    frames = open_frames(recording)
    recording.unlink()
    with pytest.raises(InputError, match="no such file"):
        frames[0]


def test_another_package_can_add_a_reader(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
    (tmp_path / "acme_sonar.py").write_text(manual.split("```python\n")[-1].split("```")[0])
    (tmp_path / "acme-1.dist-info").mkdir()
    saved(tmp_path / "acme-1.dist-info/METADATA", b"Name: acme\nVersion: 1\n")
    saved(tmp_path / "acme-1.dist-info/entry_points.txt", b"[tilemosaic.readers]\na = acme_sonar")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(formats, "readers", formats.readers.__wrapped__)
    stored = noise(3, 400, 64)
    frames = open_frames(saved(tmp_path / "a.acme", b"ACME" + stored.tobytes()))
    assert frames.formats == ("Acme",)
    assert np.array_equal(samples_of(frames), stored)


@pytest.mark.parametrize(
    "choice",
    ["1,3-4, 7:10:2", "9,7,3-4,1,1", [1, range(3, 5), slice(7, 10, 2)], np.array([1, 3, 4, 7, 9])],
)
def test_lists_of_frames(choice):
    stack = np.zeros((12, 8, 8), np.uint8)
    assert open_frames(stack, frames=choice).table["number"].tolist() == [1, 3, 4, 7, 9]
    excluded = open_frames(stack, exclude=choice).table["excluded"]
    assert np.flatnonzero(excluded).tolist() == [1, 3, 4, 7, 9]


def test_excluded_frames_keep_their_rows_and_change_no_other_digest(tmp_path):
    folder = simulate.write_pictures(simulate.camera_survey(6, shape=(32, 32)), tmp_path)
    whole = open_frames(folder, frames="1:")
    frames = open_frames(folder, frames="1:", exclude="000004.PNG, 2")
    lost = [False, True, False, True, False]
    assert [frame.damaged for frame in frames] == lost
    assert (frames.digests() != whole.digests()).tolist() == lost
    assert frames[[1, 2]][0].damaged


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"exclude": "12"}, "12 selects nothing"),
        ({"frames": "1,40-50"}, "selects nothing"),
        ({"exclude": "a.png"}, "none of the files"),
        ({"exclude": "5-3"}, "cannot be used"),
        ({"exclude": ":"}, "leaves no frame"),
        ({"frames": []}, "cannot be used"),
        ({"sensor": {"polar": {"farr": 3}}}, "sensor: 'farr' is not known"),
    ],
)
def test_choices_that_cannot_be_met(options, words):
    with pytest.raises(InputError, match=words):
        open_frames(np.zeros((12, 8, 8), np.uint8), **options)


def test_python_values_are_recorded_as_plain_ones():
    start = datetime(2024, 5, 17, tzinfo=UTC)
    polar = {"far": np.float32(10), "bearings": np.linspace(-9, 9, 8)}
    sensor = {"polar": polar, "time": {"start": start, "rate": 2}}
    stack = np.zeros((3, 10, 8), np.uint8)
    frames = open_frames(stack, sensor=sensor, range=(3, None))
    again = open_frames(stack, **json.loads(json.dumps(asdict(frames.origin.options))))
    assert again.sensors == frames.sensors
    assert again.table["time"][2] == start.timestamp() + 1
    assert repr(frames).startswith("<Frames: 3 of 7 x 8, from ")
