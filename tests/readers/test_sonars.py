import csv
import tracemalloc
from pathlib import PureWindowsPath

import numpy as np
import pytest

from tests.readers.writers import (
    START,
    aris,
    didson,
    noise,
    old_log,
    ping,
    samples_of,
    saved,
    sqlite_log,
)
from tilemosaic.errors import InputError
from tilemosaic.readers.opening import describe, open_frames
from tilemosaic.readers.sonar import aris as aris_reader
from tilemosaic.readers.sonar.beams import didson_bearings
from tilemosaic.readers.sonar.oculus_logs import sqlite_address
from tilemosaic.readers.sonar.soundmetrics import parse

LOGS = {
    "dump": b"".join,
    "old": old_log,
    "compressed": lambda messages: old_log(messages, compress=True),
    "sqlite": sqlite_log,
}


@pytest.fixture
def opened(tmp_path):
    return lambda data, **options: open_frames(saved(tmp_path / "plongée 1", data), **options)


def echo_in_stored_beam(beam, beams=96):
    stored = np.zeros((1, 512, beams), np.uint8)
    stored[0, 400, beam] = 255
    return stored


@pytest.mark.parametrize(
    "data",
    [
        aris(echo_in_stored_beam(5)),
        didson(echo_in_stored_beam(5), version=3),
        didson(echo_in_stored_beam(2, 48)),
        didson(echo_in_stored_beam(90), reverse=1),
        ping(echo_in_stored_beam(90)[0]),
        ping(echo_in_stored_beam(90)[0], version=2),
    ],
    ids=["aris", "ddf3", "ddf4", "reversed", "oculus1", "oculus2"],
)
def test_a_far_echo_to_starboard_lies_there(opened, data):
    frame = opened(data)[0]
    ((row, column),) = np.argwhere(frame.samples)
    x, y = frame.sensor.to_plane(column, row)
    assert row == 400
    assert 10 < np.degrees(np.arctan2(x, y)) < 30


@pytest.mark.parametrize("mode", range(1, 13))
@pytest.mark.parametrize("telephoto", [0, 1])
def test_every_aris_ping_mode(opened, mode, telephoto):
    beams = 48 if mode < 3 else 96 if mode < 6 else 64 if mode < 9 else 128
    stored = noise(2, 30, beams)
    frames = opened(aris(stored, mode=mode, telephoto=telephoto))
    assert np.array_equal(samples_of(frames), stored[..., ::-1])
    opening = np.degrees(np.ptp(frames.sensors[0].bearings))
    assert opening == pytest.approx(15 if telephoto and mode < 6 else 28.5, abs=1.6)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("1_1200", (512, 48)),
        ("1_1800", (544, 48)),
        ("3", (512, 96)),
        ("6", (410, 64)),
        ("9", (512, 128)),
    ],
)
def test_reordering_matches_the_makers_vectors(shared, opened, name, shape):
    vectors = shared / "data/sonar/aris_reorder_vectors"
    raw, expected = (
        np.fromfile(vectors / f"{kind}_pingmode_{name}.dat", np.uint8).reshape(1, *shape)
        for kind in ("input", "expected")
    )
    assert np.array_equal(samples_of(opened(aris(raw, reordered=0))), expected[..., ::-1])


def test_reordering_matches_the_makers_whole_frame(shared, opened):
    vectors = shared / "data/sonar/aris_reorder_vectors"
    raw, expected = ((vectors / f"frame_{n}").read_bytes() for n in ("input.dat", "result.exp"))
    samples = parse(raw[:1024], aris_reader.FIELDS, 1024)["samples"][0]
    stored = np.frombuffer(raw[1024:], np.uint8).reshape(1, samples, -1)
    assert opened(aris(stored, reordered=0))[0].samples[:, ::-1].tobytes() == expected[1024:]


@pytest.mark.parametrize(
    ("path", "count", "shape", "ranges"),
    [
        ("aris_sdk_sample/sample.aris", 6, (2000, 48), (3.298, 23.401)),
        ("aris_integration_output/output.aris", 27, (946, 128), (1.573, 5.242)),
    ],
)
def test_real_aris_headers(shared, path, count, shape, ranges):
    path = shared / "data/sonar" / path
    header = parse(path.read_bytes()[1024:2048], aris_reader.FIELDS, 1024)[0]
    rows = csv.DictReader((shared / "formats/aris_header_offsets.csv").read_text().splitlines())
    known = {int(row["offset"]): row for row in rows if row["header"] == "frame"}
    for name, (offset, _) in aris_reader.FIELDS.items():
        value = int.from_bytes(header[name], "little") if name == "signature" else header[name]
        expected = float(known[offset][f"value_in_{path.name}"])
        assert value == pytest.approx(expected, rel=1e-7, nan_ok=True), name
    frames = open_frames(path)
    (sensor,) = frames.sensors
    assert (len(frames), sensor.shape) == (count, shape)
    assert (sensor.start, sensor.start + shape[0] * sensor.step) == pytest.approx(ranges, abs=1e-3)


def test_aris_settings_change_in_mid_file(opened):
    frames = opened(aris(noise(3, 30, 48), delay=[2000, 4000, 2000], period=[20, 10, 20]))
    windows = [(frame.sensor.start, frame.sensor.step) for frame in frames]
    assert np.allclose(windows, [(1.5, 0.015), (3, 0.0075), (1.5, 0.015)])


def test_jitter_in_sound_speed_makes_few_sensors(opened):
    speeds = np.random.default_rng(0).normal(1480, 0.3, 300)
    frames = opened(aris(noise(300, 4, 48), speed=speeds.tolist()))
    assert len(frames.sensors) <= 5
    assert np.allclose([frame.sensor.start for frame in frames], speeds / 1000, rtol=2.6e-4)


def test_navigation_in_headers(opened):
    fields = {"latitude": [0, 54.0, 54.1], "longitude": [0, 10.0, 10.1], "altitude": [1, 0, 1.2]}
    table = opened(
        aris(noise(3, 30, 48), heading=[0, 1, 2], compass=77, pan=[0, 5, 10], **fields)
    ).table
    assert np.allclose(table["time"] - START, [0, 0.1, 0.2], atol=1e-6)
    assert np.allclose(table["latitude"], [np.nan, 54, 54.1], equal_nan=True)
    assert np.allclose(table["altitude"], [1, 1.1, 1.2])
    assert (table["heading"].tolist(), table["pan"].tolist()) == ([0, 1, 2], [0, 5, 10])
    bare = opened(aris(noise(2, 30, 48))).table
    assert all(np.isnan(bare[name]).all() for name in ("altitude", "latitude", "heading", "pan"))


def test_a_compass_in_the_head_already_holds_the_pan(opened):
    angles = {"compass": [350, 0.5, 10], "pan": [0, 10.5, 20], "coarse_pan": [0, 11, 19]}
    table = opened(aris(noise(3, 30, 48), **angles)).table
    assert (table["heading"].tolist(), table["pan"].tolist()) == ([350] * 3, [0, 10.5, 20])
    coarse = opened(aris(noise(2, 30, 48), pan=np.nan, coarse_pan=[1, 2])).table
    assert coarse["pan"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (aris(noise(1, 9, 48), compass_pitch=-16, compass_roll=3, pitch=1, depth=8), (-16, 3, 8)),
        (aris(noise(1, 9, 48), pitch=2, tilt=-18, roll=3), (-16, 3, np.nan)),
        (aris(noise(1, 9, 48), tilt=-16), (-16, np.nan, np.nan)),
        (ping(noise(9, 8), version=2, motion=(2, -16, 3)), (-16, 3, 19.9)),
        (ping(noise(9, 8)), (np.nan,) * 3),
    ],
    ids=range(5),
)
def test_pitch_roll_and_depth_in_headers(opened, data, expected):
    row = opened(data).table[["pitch", "roll", "depth"]][0].item()
    assert row == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("beams", "pings"), [(48, 3), (64, 4), (96, 6), (128, 8)])
def test_an_aris_frame_is_several_pings(opened, beams, pings):
    frames = opened(aris(noise(2, 9, beams), cycle=[7120, 9000], delay=[2000, 4000]))
    timings = [(frame.sensor.pings, frame.sensor.ping_period) for frame in frames]
    assert timings == [(pings, 0.00712), (pings, 0.009)]


def test_a_signalling_nan_is_a_missing_value(opened):
    data = aris(noise(1, 30, 48), altitude=1.25).replace(b"\0\0\xa0?", b"\1\0\x80\x7f", 1)
    assert np.isnan(opened(data).table["altitude"][0])


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [("signature", b"DDF\x05", b"junk"), ("samples", 30, 2**31), ("speed", 1500, np.nan)],
)
def test_damaged_and_cut_aris_frames_are_counted(opened, at, field, good, bad):
    values = [bad if index == at else good for index in range(5)]
    frames = opened(aris(noise(5, 30, 48), **{field: values})[:-100])
    assert [frame.damaged for frame in frames] == [index == at for index in range(4)]
    assert "1 frame with a damaged header" in frames.notes[0]
    assert "cut off" in frames.notes[1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (aris(noise(1, 30, 48), samples=2**32 - 1), "claims 4294967295 samples"),
        (aris(noise(1, 30, 48))[:-1], "ends before its first frame"),
        (b"DDF\x05", "no frame header"),
        (didson(noise(1, 2, 5000)), "claims 512 samples of 5000 beams"),
        (b"DDF\x02" + bytes(2000), "version 2"),
        (ping(noise(9, 8))[:106] + b"\xff" * 16 + bytes(2000), "no whole Oculus ping"),
        (b"", "empty"),
        (b"SOme notes on the dive", "not of a known format"),
    ],
    ids=range(8),
)
def test_absurd_files_are_refused_in_little_memory(opened, data, cause):
    tracemalloc.start()
    with pytest.raises(InputError, match=f"plongée 1: .*{cause}"):
        opened(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(
    ("settings", "window"),
    [
        ({}, (2.25, 11.25)),  # as published by Teixeira et al., IROS 2018
        ({"version": 3, "flags": 0, "codes": (2, 1)}, (0.838, 3.338)),
        ({"flags": 0, "high": 0, "codes": (2, 1)}, (1.676, 11.676)),
        ({"flags": 0, "serial": 15, "codes": (2, 0)}, (0.75, 3)),
        ({"flags": 2, "high": 0, "codes": (0, 3), "rate": 512 * 1465 / 140}, (0, 70)),
    ],
)
def test_didson_windows(opened, settings, window):
    frames = opened(didson(noise(2, 512, 48), **settings))
    (sensor,) = frames.sensors
    near = sensor.start - sensor.step / 2
    assert (near, near + 512 * sensor.step) == pytest.approx(window, abs=2e-3)
    assert frames.table["time"] - START == pytest.approx([0, 0.1], abs=1e-6)


def test_didson_windows_change_in_mid_file(opened):
    first, second = opened(didson(noise(2, 512, 48), codes=[(6, 3), (3, 2)], rate=41000))
    assert first.sensor.step == pytest.approx(1465 / 2 / 41000)
    assert second.sensor.step == pytest.approx(first.sensor.step / 2)
    assert second.sensor.start == pytest.approx(first.sensor.start / 2)


@pytest.mark.parametrize(("beams", "ends"), [(48, (-14.250, 14.374)), (96, (-14.252, 14.259))])
def test_didson_lens(beams, ends):
    assert np.degrees(didson_bearings(beams))[[0, -1]] == pytest.approx(ends, abs=1e-3)


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_oculus_pings_that_change_size(opened, log, version, dtype):
    stored = [noise(rows, 32, seed=rows, dtype=dtype) for rows in (40, 200, 41)]
    messages = [ping(s, version=version, time=n / 10, heading=30) for n, s in enumerate(stored)]
    frames = opened(LOGS[log](messages))
    assert all(np.array_equal(f.samples, s) for f, s in zip(frames, stored, strict=True))
    assert frames.sensors[0].step == pytest.approx(0.01)
    assert (frames.table["heading"] == 30).all() == (version == 2)
    if log != "dump" or version == 2:
        assert np.diff(frames.table["time"]) == pytest.approx(0.1, abs=1e-5)


@pytest.mark.parametrize("flag", [False, True])
def test_the_size_of_an_oculus_image_says_whether_rows_carry_a_gain(opened, flag):
    stored = noise(3, 8, dtype=np.uint16)
    frame = opened(ping(stored, version=2, gains=[1, 4, 100], flag=flag))[0]
    assert np.allclose(frame.samples, stored / [[1], [2], [10]])
    assert np.array_equal(opened(ping(stored, version=2, flag=flag))[0].samples, stored)


@pytest.mark.parametrize("together", [False, True])
def test_oculus_pings_are_brought_to_the_first_ones_gamma(tmp_path, together):
    amplitude = np.linspace(0.1, 1, 72).reshape(9, 8)
    messages = [
        ping((65535 * amplitude ** ((gamma or 255) / 255)).astype("u2"), gamma=gamma)
        for gamma in (127, 200, 0)
    ]
    parts = [b"".join(messages)] if together else messages
    frames = open_frames([saved(tmp_path / f"{n}.raw", part) for n, part in enumerate(parts)])
    assert frames[0].samples.dtype == np.uint16
    assert np.allclose(samples_of(frames), frames[0].samples, rtol=2e-4)
    assert "gamma" in frames.notes[0]


@pytest.mark.parametrize("log", LOGS)
def test_oculus_reading_goes_on_after_damage(opened, log):
    stored = noise(4, 40, 32)
    messages = [ping(samples) for samples in stored]
    messages[1] = bytes(200) + messages[1][200:]
    frames = opened(LOGS[log](messages))
    assert [frame.damaged for frame in frames] == [False, True, False, False]
    assert np.array_equal(frames[3].samples, stored[3])
    assert "1 ping damaged" in frames.notes[0]


@pytest.mark.parametrize("log", LOGS)
def test_oculus_logs_that_are_cut_off(opened, log):
    stored = noise(6, 400, 32)
    frames = opened(LOGS[log]([ping(samples) for samples in stored])[:-6000])
    assert np.array_equal(samples_of(frames[:5]), stored[:5])
    assert frames[5].damaged


@pytest.mark.parametrize(
    ("path", "address"),
    [
        (r"\\nas\dives\a #1.oculus", "file:////nas/dives/a%20%231.oculus"),
        (r"D:\100%\a.oculus", "file:///D:/100%25/a.oculus"),
    ],
)
def test_windows_paths_are_given_to_sqlite_without_a_host(path, address):
    assert sqlite_address(PureWindowsPath(path)) == address


def test_real_oculus_pings(shared):
    summary = describe(shared / "data/sonar/oculus_raw_pings/three_pings_8bit.raw")
    assert (summary.frames, summary.shape, summary.opening) == (3, (703, 256), 60)
    assert summary.range == pytest.approx((0, 2), abs=0.005)


def test_a_50_gigabyte_file_is_described_from_a_few_headers(tmp_path):
    data = aris(noise(2, 1000, 48), pc_time=[START * 10**6, (START + 3600) * 10**6])
    record, count = (len(data) - 1024) // 2, 1_020_000
    with (tmp_path / "huge.aris").open("wb") as stream:  # sparse, so it takes no room
        stream.write(data[:-record])
        stream.seek(1024 + (count - 1) * record)
        stream.write(data[-record:])
    summary = describe(tmp_path / "huge.aris")
    (tmp_path / "huge.aris").unlink()
    assert (summary.frames, summary.duration, summary.sensor) == (count, 3600, "polar sonar")


def test_a_long_oculus_log_is_described_from_its_ends(tmp_path):
    summary = describe(saved(tmp_path / "a.oculus", old_log([ping(noise(8, 8))] * 3001)))
    assert (summary.frames, summary.duration) == (3001, 300)
    assert "estimated" in summary.notes[0]
