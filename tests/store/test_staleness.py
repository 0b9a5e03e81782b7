"""A store that says it is complete equals a fresh one."""

import inspect
import os
from dataclasses import fields

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import tilemosaic
from tests.store.stacks import POSES, QUICK, saved, stack, stop_at
from tests.surveys import Tally, assert_same_store
from tilemosaic import InputError
from tilemosaic.pipeline.execution.versions import VERSIONS, stage_salts
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.settings import Settings
from tilemosaic.simulate import CRS, camera_survey
from tilemosaic.store.receipts import fingerprint
from tilemosaic.store.store import Store

SETTINGS = {
    "resolution": 0.1, "scale": 2, "crs": CRS, "model": "rigid", "register": "direct",
    "surface": "flat", "look": 0, "blend": "msnr", "refine": "denoise", "psf": 1, "tile": 64,
    "forbid_link": "0:1", "add_link": "0:2",
}  # fmt: skip
START = {"start": "2024-05-17T09:30:00Z", "rate": 1}
SENSORS = {  # each differs from the one before in one key
    "camera": [
        {"time": START},
        {"time": START | {"offset": 3}},
        {"time": START | {"offset": 3, "rate": 2}},
        {"time": START | {"offset": 3, "rate": 2, "start": "2024-05-17T09:30:01Z"}},
        *({"mounting": {key: 9}} for key in ("forward", "starboard", "yaw", "declination")),
        {"psf": 1}, {"decibels": True}, {"mirrored": True}, {"metres_per_pixel": 0.1},
        {"kind": "sonar"},
        {"camera": {"focal_length": 90}},
        {"camera": {"focal_length": 90, "distortion": [0.1]}},
        {"camera": {"focal_length": 90, "distortion": [0.1], "centre": [9, 9]}},
    ],
    "polar": [
        {"polar": {"far": 9, "opening": 30} | change}
        for change in ({}, {"near": 1}, {"far": 8}, {"opening": 40}, {"nearest": "bottom"})
    ],
    "fan": [
        {"metres_per_pixel": 0.1, "fan": {"apex": [16, 31], "opening": 90, "far": 3} | change}
        for change in ({}, {"near": 1}, {"far": 2}, {"opening": 80}, {"direction": 9})
    ],
}  # fmt: skip


def test_every_setting_is_in_the_name_of_the_last_receipts():
    assert set(SETTINGS) == {field.name for field in fields(Settings)}
    assert set(SETTINGS) <= set(inspect.signature(tilemosaic.run).parameters)
    changes = [{}, *({name: value} for name, value in SETTINGS.items())]
    assert len({stage_salts(Settings(**each), "", [""])["refine"] for each in changes}) == len(
        changes
    )


@pytest.mark.parametrize("kind", SENSORS)
def test_every_sensor_key_is_in_the_name_of_every_receipt(kind):
    names = {Part.open(stack(), sensor=sensor).entry.fingerprint for sensor in SENSORS[kind]}
    assert len(names) == len(SENSORS[kind])


def test_a_fingerprint_takes_in_all_of_an_array_wherever_it_lies():
    one, other = np.zeros(5000), np.eye(1, 5000, 2500)[0]
    assert fingerprint({"a": [(one,)]}) != fingerprint({"a": [(other,)]})
    with pytest.raises(TypeError, match="no fingerprint"):
        fingerprint(object())


def changes_in_turn():
    clock = {"time": START, "metres_per_pixel": 0.02}
    yield {"sensor": clock | {"time": START | {"offset": 30}}}
    yield {"sensor": clock | {"time": START | {"rate": 0.5}}}
    yield {"nav_offset": 20}
    yield {"exclude": 3}
    yield {"blend": "best"}
    if os.environ.get("TILEMOSAIC_SEQUENCES"):
        yield from ({"sensor": clock | each} for each in SENSORS["camera"][4:])
        yield {"sensor": clock}
        yield {"crop": (4, 4, 60, 60)}
        yield from ({name: SETTINGS[name]} for name in list(SETTINGS)[2:] if name != "look")
        yield {"resolution": 0.05}


def test_each_change_in_turn_gives_what_a_fresh_store_holds(tmp_path):
    survey = camera_survey(4, lines=1, shape=(64, 80), turn=0)
    frames, seconds = np.array([frame.samples for frame in survey.frames]), np.arange(-50, 90)
    log = pd.DataFrame(
        {"time": 1715938200 + seconds, "easting": 5e5 + 0.32 * seconds, "northing": 58e5}
    ).assign(heading=0)
    sensor = {"time": START, "metres_per_pixel": 0.02}
    options = {"nav": log, "crs": CRS, "sensor": sensor, "refine": "none", "workers": 1}
    before = tilemosaic.run(frames, tmp_path / "m", **options).load()
    assert before.x.min() > 4e5, before.attrs["notes"]
    for count, change in enumerate(changes_in_turn()):
        options |= change
        after = tilemosaic.run(frames, tmp_path / "m", **options).load()
        tilemosaic.run(frames, tmp_path / str(count), **options)
        assert_same_store(tmp_path / "m", tmp_path / str(count))
        assert count > 4 or not after.equals(before), change
        before = after


def test_an_overwrite_computes_again_and_yet_resumes(tmp_path):
    frames = np.random.default_rng(0).integers(1, 255, (40, 32, 32), np.uint8)
    options, tally = QUICK | {"poses": np.tile(np.eye(3), (40, 1, 1))}, Tally()
    lazy = da.from_array(frames, chunks=(1, 32, 32)).map_blocks(
        lambda block, block_id: frames[block_id[0]][None], dtype="u1"
    )
    before, content = tilemosaic.run(lazy, tmp_path / "m", **options).load(), Part.open(lazy)
    frames[1] = 255
    assert Part.open(lazy).entry == content.entry  # the edit cannot be seen
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.run(lazy, tmp_path / "m", overwrite=True, progress=stop_at("refine"), **options)
    after = tilemosaic.run(lazy, tmp_path / "m", overwrite=True, progress=tally, **options)
    assert after.mosaic.mean() > before.mosaic.mean() + 2 and "accumulate" not in tally
    tilemosaic.run(lazy, tmp_path / "m", overwrite=True, progress=tally, **options)
    assert tally["accumulate"]


def test_a_rerun_notices_an_edit_that_the_fingerprint_misses(tmp_path, sampled_files):
    frames, options = stack(), QUICK | {"poses": POSES}
    tilemosaic.run(saved(tmp_path / "a.npy", frames), tmp_path / "m", **options)
    frames[2] //= 2
    again = tilemosaic.run(saved(tmp_path / "a.npy", frames), tmp_path / "m", **options)
    tilemosaic.run(tmp_path / "a.npy", tmp_path / "fresh", **options)
    assert_same_store(tmp_path / "m", tmp_path / "fresh")
    assert "written to since" in again.attrs["notes"][0]


@pytest.mark.parametrize("harm", ["cut", "edit"])
def test_an_input_that_changes_while_it_is_fused_gives_no_complete_store(tmp_path, harm):
    path = saved(tmp_path / "a.npy", stack())

    def spoil(stage, done, total):
        if stage == "accumulate" and not done:
            os.truncate(path, 1500) if harm == "cut" else saved(path, stack(1))

    with pytest.raises(InputError, match=r"a\.npy"):
        tilemosaic.run(path, tmp_path / "m", poses=POSES, progress=spoil, **QUICK)
    assert not Store.open(tmp_path / "m").complete


def test_a_newer_stage_runs_again_with_those_after_it(tmp_path, monkeypatch):
    tilemosaic.run(stack(), tmp_path / "m", poses=POSES, **QUICK)
    monkeypatch.setitem(VERSIONS, "refine", VERSIONS["refine"] + 1)
    resumed = tilemosaic.resume(tmp_path / "m", inputs=stack(), progress=(tally := Tally()))
    assert set(tally) - {"check"} == {"refine", "overviews"}
    assert "from `refine` on" in resumed.attrs["notes"][0]
