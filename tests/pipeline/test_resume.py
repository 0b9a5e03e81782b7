import errno
import shutil

import numpy as np
import pytest
import xarray as xr

import tilemosaic
from tests.surveys import Tally, assert_same_store, frames_of, small_sonar
from tilemosaic import InputError
from tilemosaic.checks.outcome import Outcome
from tilemosaic.errors import NoSpaceError
from tilemosaic.geometry.matrices import similarity
from tilemosaic.simulate import Seabed, camera_survey, meander, track_error
from tilemosaic.store.damage import verify
from tilemosaic.store.storage import Disk
from tilemosaic.store.store import Store


class Stop(Tally):
    """Interrupts a run once a stage has done a task."""

    def __init__(self, stage):
        super().__init__()
        self.stage = stage

    def __call__(self, stage, done, total):
        super().__call__(stage, done, total)
        if self[self.stage]:
            raise KeyboardInterrupt


def test_a_finished_store_is_left_as_it_is(recording, store):
    tally, before = Tally(), (store / "zarr.json").stat().st_mtime_ns
    tilemosaic.run(recording, store, progress=tally)
    assert not tally and (store / "zarr.json").stat().st_mtime_ns == before


@pytest.mark.parametrize("stage", ["tracking", "exposure", "accumulate", "refine", "overviews"])
def test_a_resume_redoes_nothing_that_has_a_receipt(recording, reference, tmp_path, stage):
    store, stop, rest = tmp_path / "m", Stop(stage), Tally()
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.run(recording, store, progress=stop, workers=1)
    assert not xr.open_zarr(store).attrs["complete"]
    tilemosaic.resume(store, progress=rest, workers=2)
    assert set(stop) & set(rest) <= {stage}
    assert_same_store(store, reference)


def test_a_late_setting_redoes_only_the_stages_after_it(recording, reference, store):
    tally = Tally()
    tilemosaic.run(recording, store, refine="none", progress=tally)
    assert set(tally) == {"refine", "overviews"}
    tilemosaic.run(recording, store, resolution=0.05, tile=128, progress=tally)
    assert "tracking" not in tally and "exposure" not in tally
    tilemosaic.run(recording, store)
    assert_same_store(store, reference)
    files = [{p.relative_to(s) for p in s.rglob("*") if p.is_file()} for s in (store, reference)]
    assert {path.parent.name for path in files[0] ^ files[1]} <= {"leases"}


def test_other_inputs_are_refused_by_name_unless_overwritten(recording, store, survey, tmp_path):
    other = tmp_path / "other.aris"
    other.write_bytes(recording.read_bytes()[:-30_000])
    with pytest.raises(InputError, match=r"survey.aris, and not from .*other.aris.*--overwrite"):
        tilemosaic.run(other, store)
    with pytest.raises(InputError, match="with no --poses"):
        tilemosaic.run(recording, store, poses=survey.transform)
    tilemosaic.run(other, store, overwrite=True)
    assert frames_of(store).sizes["frame"] == 157


def test_a_failed_overwrite_loses_nothing(reference, store):
    noise = np.random.default_rng(0).integers(0, 255, (5, 64, 64), np.uint8)
    with pytest.raises(InputError, match="matches another"):
        tilemosaic.run(noise, store, overwrite=True)
    tilemosaic.resume(store)
    assert_same_store(store, reference)


@pytest.mark.parametrize("name", ["notes.txt", "zarr.json", "work/notes.txt"])
def test_a_foreign_folder_is_never_replaced(recording, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="never replaced"):
        tilemosaic.run(recording, tmp_path, overwrite=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]


def test_inputs_and_store_can_move(recording, reference, tmp_path):
    first, second, third = (tmp_path / name for name in ("first", "second", "third.aris"))
    first.mkdir()
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.run(shutil.copy(recording, first), first / "m", progress=Stop("accumulate"))
    first.rename(second)
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.resume(second / "m", progress=Stop("refine"))
    (second / recording.name).rename(third)
    with pytest.raises(InputError, match="--inputs"):
        tilemosaic.resume(second / "m")
    tilemosaic.resume(second / "m", inputs=third)
    assert_same_store(second / "m", reference, moved=True)


@pytest.mark.parametrize(
    "pattern",
    ["mosaic/c/*/*", "weight/c/*/*", "overviews/1/mosaic/c/*/*", "x/c/*", "work/rec*/poses/*"],
)
@pytest.mark.parametrize("harm", ["flip", "delete"])
def test_damage_is_found_and_mended(reference, store, pattern, harm):
    assert verify(Store.open(store)) == []
    victim = min(store.glob(pattern))
    data = bytearray(victim.read_bytes())
    data[len(data) // 2] ^= 1
    victim.write_bytes(data) if harm == "flip" else victim.unlink()
    if harm == "flip" or "poses" not in pattern:
        assert verify(Store.open(store)) == [victim.relative_to(store).as_posix()]
    tilemosaic.resume(store)
    assert verify(Store.open(store)) == []
    assert_same_store(store, reference)


def test_a_full_disk_leaves_a_store_that_resumes(recording, reference, tmp_path, monkeypatch):
    put = Disk.put

    def fill_up(self, items, **options):
        if any(key.startswith("mosaic/c") for key in items):
            raise OSError(errno.ENOSPC, "No space left on device")
        put(self, items, **options)

    with monkeypatch.context() as patch, pytest.raises(NoSpaceError, match="free some space"):
        patch.setattr(Disk, "put", fill_up)
        tilemosaic.run(recording, tmp_path / "m")
    tilemosaic.resume(tmp_path / "m")
    assert_same_store(tmp_path / "m", reference)


def test_add_keeps_the_old_frames_and_the_far_tiles(tmp_path):
    survey, store, tally = small_sonar(meander(400, step=0.15)), tmp_path / "m", Tally()
    before = tilemosaic.run(survey.frames[:360], store, progress=(whole := Tally())).load()
    old = frames_of(store)["transform"].values
    after = tilemosaic.add(store, survey.frames[360:], earlier=survey.frames[:360], progress=tally)
    frames = frames_of(store)
    np.testing.assert_array_equal(frames["transform"][:360], old)
    assert (frames.segment == 0).all()
    alone = tilemosaic.register(survey.frames).transform
    assert track_error(survey, frames["transform"].values) < 1.5 * track_error(survey, alone) + 0.01
    assert tally["accumulate"] <= whole["accumulate"] / 2
    assert tally["joins"] == 1 and "retrieval" not in tally  # it goes on where the last left off
    start = {"x": slice(-5, 5), "y": slice(10, 0)}
    xr.testing.assert_equal(
        after.mosaic.sel(start).sel(x=before.sel(start).x), before.mosaic.sel(start)
    )


@pytest.mark.parametrize("moves_before_kill", [0, 1, 2])
def test_the_canvas_grows_up_and_left_even_if_killed(tmp_path, monkeypatch, moves_before_kill):
    stack = np.random.default_rng(0).integers(1, 255, (6, 64, 64), np.uint8)
    poses = similarity([0, 48, 1048, 1096, -200, -152], [0, 0, 64, 64, -100, -100])
    options, store = {"blend": "mean", "refine": "none", "tile": 64}, tmp_path / "m"
    tilemosaic.run(stack[:4], store, poses=poses[:4], **options)
    move, calls = Disk.move, iter(range(9))

    def half_move(self, moves):
        if next(calls) == moves_before_kill:
            move(self, dict(list(moves.items())[: len(moves) // 2]))
            raise KeyboardInterrupt
        move(self, moves)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Disk, "move", half_move)
        tilemosaic.add(store, stack[4:], poses=poses[4:], earlier=stack[:4])
    assert Store.open(store).complete == (moves_before_kill < 2)  # the last move is the swap
    grown = tilemosaic.add(store, stack[4:], poses=poses[4:], earlier=stack[:4])
    whole = tilemosaic.run(stack, tmp_path / "whole", poses=poses, **options)
    xr.testing.assert_allclose(grown.mosaic.reindex_like(whole), whole.mosaic, atol=1e-3)
    assert grown.mosaic.count() == whole.mosaic.count()
    assert verify(Store.open(store)) == []


def test_an_unrelated_recording_is_added_as_a_segment_of_its_own(survey, store):
    other = small_sonar(meander(30), scene=Seabed(seed=5, wreck=None))
    tilemosaic.add(store, other.frames)
    assert frames_of(store).segment.values.tolist() == [0] * 160 + [1] * 30


def test_stills_can_be_added(tmp_path):
    survey = camera_survey(12, lines=2, overlap=(0.6, 0.4))
    tilemosaic.run(survey.frames[:6], tmp_path / "m")
    tilemosaic.add(tmp_path / "m", survey.frames[6:], earlier=survey.frames[:6])
    assert (frames_of(tmp_path / "m").segment == 0).all()
    assert track_error(survey, frames_of(tmp_path / "m")["transform"].values, zoom=True) < 1


def test_the_last_add_can_be_corrected_and_a_stopped_one_gives_way(survey, store):
    more = small_sonar(meander(12), scene=Seabed(seed=5, wreck=None))
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.add(store, small_sonar(meander(20), seed=3).frames, progress=Stop("tracking"))
    for shift in 30, 40:
        tilemosaic.add(store, more.frames, poses=similarity(shift) @ more.transform)
    added = frames_of(store)["transform"][160:]
    np.testing.assert_array_equal(added, similarity(40) @ more.transform)


def test_an_edited_sensor_file_does_not_rebuild_the_mosaic_unasked(recording, tmp_path):
    (sensor := tmp_path / "sonar.toml").write_text("mirrored = true")
    tilemosaic.run(recording, tmp_path / "m", sensor=sensor, frames=":20", refine="none")
    tilemosaic.add(tmp_path / "m", recording, frames="20:40")
    assert (frames_of(tmp_path / "m").segment == 0).all()  # the sensor file holds for these too
    sensor.write_text("mirrored = false")
    with pytest.raises(InputError, match="has changed"):
        tilemosaic.resume(tmp_path / "m")


def test_an_add_that_looks_the_wrong_way_leaves_the_store_as_it_was(tmp_path):
    stack = np.random.default_rng(0).integers(0, 255, (4, 32, 32), np.uint8)
    tilemosaic.run(stack[:2], tmp_path / "m", poses=similarity([0, 9]), look=0)
    with pytest.raises(InputError, match="no frame looks"):
        tilemosaic.add(tmp_path / "m", stack[2:], poses=similarity([0, 9], 0, 3), earlier=stack[:2])
    assert tilemosaic.resume(tmp_path / "m", inputs=stack[:2]).attrs["complete"]


def test_the_same_recording_is_not_added_twice(recording, store):
    with pytest.raises(InputError, match="holds these frames already"):
        tilemosaic.add(store, recording, altitude=1.2)


@pytest.mark.parametrize("added", [False, True])
def test_a_recording_of_half_the_gain_is_levelled(tmp_path, added):
    survey = camera_survey(24, lines=2, shape=(96, 128), overlap=(0.85, 0.3), shading=0)
    stack = np.array([frame.samples for frame in survey.frames], np.float32)
    even = tilemosaic.run(stack, tmp_path / "even", poses=survey.transform).mosaic
    if added:
        tilemosaic.run(stack[:12], tmp_path / "m", poses=survey.transform[:12])
        ds = tilemosaic.add(
            tmp_path / "m", stack[12:] / 2, poses=survey.transform[12:], earlier=stack[:12]
        )
    else:
        ds = tilemosaic.run([stack[:12], stack[12:] / 2], tmp_path / "m", poses=survey.transform)
    ratio = (ds.mosaic / even).mean("x").dropna("y")
    np.testing.assert_allclose(ratio, 1 if added else 0.75, rtol=0.05)


def test_frames_of_another_depth_are_not_added(tmp_path):
    stack = np.random.default_rng(0).integers(0, 255, (2, 32, 32), np.uint8)
    tilemosaic.run(stack, tmp_path / "m", poses=similarity([0, 9]))
    with pytest.raises(InputError, match="16 bits"):
        tilemosaic.add(
            tmp_path / "m", stack * np.uint16(257), poses=similarity([0, 9]), earlier=stack
        )


def test_open_frames_are_found_again_by_their_path(recording, tmp_path):
    frames, store = tilemosaic.open_frames(recording, frames=slice(10, 50)), tmp_path / "m"
    [entry] = tilemosaic.run(frames, store).attrs["inputs"]
    assert (entry["paths"], entry["read"]) == ([str(recording)], {"frames": "10:50"})
    for inputs in None, frames:
        assert tilemosaic.resume(store, inputs=inputs).attrs["summary"]["frames"] == 40
    assert tilemosaic.run(frames[:20], tmp_path / "part").attrs["inputs"][0]["paths"] == []


def test_a_doubtful_mosaic_is_repaired_without_tracking_again(tmp_path):
    stack = small_sonar(meander(40, step=0.15)).frames
    options = {"refine": "none", "resolution": 0.1, "surface": "flat", "altitude": 1.5}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Outcome, "attributes", lambda _: {"verdict": "doubtful", "checks": []})
        tilemosaic.run(stack, tmp_path / "m", **options)
    tilemosaic.run(
        stack, tmp_path / "m", forbid_link="0:39", progress=(tally := Tally()), **options
    )
    tilemosaic.run(stack, tmp_path / "fresh", forbid_link=[(39, 0)], **options)
    assert tally["accumulate"] and "tracking" not in tally
    assert_same_store(tmp_path / "m", tmp_path / "fresh")
