import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import xarray as xr

import tilemosaic
from tests.surveys import assert_same_store, frames_of, small_sonar
from tilemosaic import cli
from tilemosaic.geometry.matrices import similarity
from tilemosaic.simulate import demo, meander
from tilemosaic.store.store import Store


@pytest.fixture
def call(monkeypatch, capsys):
    """Run the command line in this process: the exit status, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tilemosaic", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code or 0, *capsys.readouterr()

    return run


def test_run_needs_no_other_option(call, recording, reference, tmp_path):
    status, out, err = call("run", recording, "-o", tmp_path / "m")
    assert status == 0 and "tracking" in err and "Plan: " in err
    assert "Placed 160 of 160 frames." in out and "pixels of 0.02 m" in out and str(tmp_path) in out
    assert_same_store(tmp_path / "m", reference)


def test_info_tells_of_inputs_stores_and_damage(call, recording, store):
    assert json.loads(call("info", recording, "--json")[1])["frames"] == 160
    assert (
        json.loads(call("info", store, "--json")[1]).items()
        >= {"complete": True, "placed": 160}.items()
    )
    assert call("info", store, "--verify")[0] == 0
    min(store.glob("mosaic/c/*/*")).unlink()
    status, out, _ = call("info", store, "--verify")
    assert status == 1 and "mosaic/c/" in out and "resume" in out
    assert call("resume", store)[0] == 0 and call("info", store, "--verify")[0] == 0


@pytest.mark.parametrize("content", [None, b"", b"not a recording" * 200])
def test_a_bad_input_gets_one_message_and_no_store(call, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.aris").write_bytes(content)
    status, out, err = call("run", tmp_path / "bad.aris", "-o", tmp_path / "m")
    assert (status, out) == (2, "") and "bad.aris" in err and len(err.splitlines()) == 1
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--resolution", "0.000001"], "times as fine"),
        (["--resolution", "-1"], "above 0"),
        (["--resolution", "0.1", "--scale", "2"], "only one"),
        (["--tile", "100"], "multiple of 16"),
        (["--memory", "lots"], "not a size"),
        (["--memory", "50MB"], "needs"),
        (["--nav", "a.csv", "--nav", "b.csv"], "more than once"),
        (["--forbid-link", "7"], "A:B"),
        (["--workers", "0"], "1 or more"),
        (["--crs", "EPSG:32631"], "needs positions"),
    ],
)
def test_wrong_options_are_refused(call, recording, tmp_path, options, cause):
    status, _, err = call("run", recording, "-o", tmp_path / "m", *options)
    assert status == 2 and cause in err and not (tmp_path / "m").exists()


def test_a_pose_far_off_is_refused_by_its_frame(call, survey, recording, tmp_path):
    matrices = survey.transform.copy()
    matrices[81] = similarity(40_000) @ matrices[81]
    rows = np.column_stack([np.arange(160), matrices[:, :2].reshape(160, 6)])
    np.savetxt(
        tmp_path / "p.csv", rows, "%g", ",", header="frame,m00,m01,m02,m10,m11,m12", comments=""
    )
    status, _, err = call("run", recording, "-o", tmp_path / "m", "--poses", tmp_path / "p.csv")
    assert status == 2 and "frame 81 lands" in err and not (tmp_path / "m").exists()


def test_exported_poses_give_the_same_sums_again(call, recording, reference, tmp_path):
    assert call("export", reference, tmp_path / "p.csv")[0] == 0
    call("run", recording, "-o", tmp_path / "m", "--poses", tmp_path / "p.csv")
    np.testing.assert_allclose(
        frames_of(tmp_path / "m")["transform"], frames_of(reference)["transform"]
    )
    assert xr.open_zarr(tmp_path / "m").mosaic.shape == xr.open_zarr(reference).mosaic.shape


def test_the_demo_writes_a_picture(call, tmp_path):
    assert call("demo", tmp_path)[0] == 0
    assert cv2.imread(str(tmp_path / "mosaic.png")).std() > 20
    assert (frames_of(tmp_path / "mosaic.zarr").segment == 0).all()


def test_help_imports_nothing_heavy():
    program = "import sys, tilemosaic.cli.commands; print({'numpy', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_recording_that_shows_nothing_gets_no_track(call, shared, tmp_path):
    recording = shared / "data/sonar/aris_integration_output/output.aris"
    status, _, err = call("run", recording, "-o", tmp_path / "m")
    assert status == 2 and "--nav" in err and "--poses" in err and not (tmp_path / "m").exists()


def test_a_still_aris_gives_its_fan(call, shared, tmp_path):
    call("run", shared / "data/sonar/aris_sdk_sample/sample.aris", "-o", tmp_path / "m")
    ds = xr.open_zarr(tmp_path / "m")
    ranges = np.hypot(ds.x, ds.y).where(ds.mosaic.notnull().compute())
    assert (float(ranges.min()), float(ranges.max())) == pytest.approx((3.3, 23.4), abs=0.05)


@pytest.mark.parametrize("name", ["lamprey1", "lamprey4", "pike1"])
def test_a_fixed_sonar_does_not_follow_its_fish(call, shared, tmp_path, name):
    call(
        "run",
        shared / f"data/sonar/didson_fixed/{name}.avi",
        "-o",
        tmp_path / "m",
        "--refine",
        "none",
    )
    centres = frames_of(tmp_path / "m")["transform"].values @ (230, 300, 1)
    assert abs(centres - (230, 300, 1)).max() < 1


def test_the_version_is_told(call):
    assert call("--version")[:2] == (0, f"tilemosaic {tilemosaic.__version__}\n")


def test_the_demo_replaces_no_recording(call, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "wreck_survey", lambda: small_sonar(meander(2)))
    (tmp_path / "survey.aris").write_text("mine")
    (tmp_path / "mosaic.zarr").mkdir()
    assert call("demo", tmp_path)[0] == 2 and (tmp_path / "survey.aris").read_text() == "mine"


def test_repeated_frames_options_add_up(call, recording, tmp_path):
    options = "--frames", "0:4", "--frames", "4-5,7", "--refine", "none", "--resolution", 0.1
    assert call("run", recording, "-o", tmp_path / "m", *options)[0] == 0
    assert frames_of(tmp_path / "m").frame.values.tolist() == [0, 1, 2, 3, 4, 5, 7]


def test_info_and_the_summary_lead_with_the_verdict(call, store):
    results = {"altitude": "failed", "control": "unchecked", "frames": "passed"}
    checks = [
        {"name": name, "result": result, "words": f"About {name}.", "advice": "", "frames": []}
        for name, result in results.items()
    ]
    Store.open(store).update(verdict="doubtful", checks=checks)
    for command in "info", "resume":
        lines = call(command, store)[1].splitlines()
        assert lines[0].startswith("Verdict: doubtful") and "About frames" not in lines[3]
        assert "About altitude." in lines[1] and "Not checked, control" in lines[2]
