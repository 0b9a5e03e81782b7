"""The verdict, against mosaics whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from tests.checks.gallery import Case, Tiles, case
from tests.surveys import small_sonar
from tilemosaic import open_frames
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.poses import Poses
from tilemosaic.simulate import camera_survey, meander


def with_poses(survey, transform, frames=None):
    frames = frames or survey.frames
    poses = Poses.of(transform, metric=survey.poses.metric, altitude=frames.table["altitude"])
    return Case("", survey, frames, {"poses": poses}).checked()


def named(outcome, name):
    return next(check for check in outcome.attributes()["checks"] if check["name"] == name)


@pytest.fixture(scope="module")
def lines():
    return camera_survey(18, lines=2, shape=(96, 128), overlap=(0.7, 0.6))


@pytest.mark.parametrize("seed", [1, 4, 11, 13, 17, 20, 21, 35])
def test_a_mosaic_of_the_gallery_is_good_just_if_it_is_right(seed, tmp_path):
    each = case(seed, tmp_path)
    outcome = each.checked()
    assert (outcome.verdict == "good") == (each.error(outcome.poses) < 1)


def test_true_poses_agree_everywhere(lines):
    outcome = with_poses(lines, lines.transform)
    patches = {name: values for name, (_, values) in outcome.groups()["agreement"].items()}
    assert outcome.verdict == "good"
    assert named(outcome, "passes")["result"] == "passed"
    assert named(outcome, "navigation")["result"] == "unchecked"
    assert (patches["result"] == 1).mean() > 0.95
    assert np.nanmedian(patches["shift"]) < 0.2
    assert len(np.unique(patches["centre"], axis=0)) == len(patches["centre"])


@pytest.mark.parametrize("pixels", [4, 25])
def test_the_gap_between_two_passes_is_measured_and_leads_the_table(lines, pixels):
    transform = lines.transform.copy()
    transform[9:] = similarity(pixels) @ transform[9:]
    outcome = with_poses(lines, transform)
    table = {name: values for name, (_, values) in outcome.groups()["pairs"].items()}
    assert named(outcome, "passes")["result"] == "failed"
    assert table["frames"][0, 0] < 9 <= table["frames"][0, 1]
    assert np.median(table["shift"][table["result"] == -1]) == pytest.approx(pixels, rel=0.1)


@pytest.mark.parametrize("pixels", [12, 3000])
def test_one_misplaced_frame_is_named(pixels):
    survey = camera_survey(50, lines=1, shape=(96, 128), overlap=(0.95, 0))
    transform = survey.transform.copy()
    transform[23] = similarity(0, pixels) @ transform[23]
    check = named(with_poses(survey, transform), "overlaps")
    assert check["result"] == "failed"
    assert any(first <= 23 <= last for first, last in check["frames"])


def test_noise_is_not_good_however_it_is_laid(lines):
    noise = open_frames(np.random.default_rng(0).integers(255, size=(18, 96, 128), dtype=np.uint8))
    assert with_poses(lines, lines.transform, noise).verdict == "doubtful"


def test_a_single_frame_is_unchecked(lines):
    assert with_poses(lines, lines.transform[:1], lines.frames[:1]).verdict == "unchecked"


@pytest.mark.parametrize(
    ("stains", "slip", "verdict"), [(0.3, 0, "good"), (0.3, 1, "doubtful"), (0, 1, "unchecked")]
)
def test_a_slip_by_whole_tiles_is_never_good(stains, slip, verdict):
    scene = Tiles(period=0.4, stains=stains)
    survey = camera_survey(8, lines=1, shape=(96, 128), overlap=(0.7, 0), turn=0, scene=scene)
    assert (
        with_poses(survey, similarity(-20 * slip * np.arange(8)) @ survey.transform).verdict
        == verdict
    )


def test_a_wrong_altitude_is_found_with_the_right_one():
    survey = small_sonar(meander(50, step=0.12))
    assert named(with_poses(survey, survey.transform), "altitude")["result"] == "passed"
    frames = survey.frames.at_altitude(np.full(50, 1.0))
    check = named(with_poses(survey, survey.transform, frames), "altitude")
    assert check["result"] == "failed"
    assert float(check["words"].split("about ")[1].split()[0]) == pytest.approx(1.5, abs=0.15)


def test_on_tiles_a_video_follows_its_log_and_not_its_slipping_matches(tmp_path):
    scene = Tiles(period=0.5, stains=0)
    survey = camera_survey(30, lines=1, shape=(96, 128), overlap=(0.82, 0), turn=0, scene=scene)
    frames = replace(
        survey.frames, sensors=(replace(survey.frames.sensors[0], metres_per_pixel=0.02),)
    )
    log = survey.write_navigation(tmp_path / "log.csv", every=1, metres=0.02, degrees=0.2)
    poses = Case("", survey, frames, {"nav": log}).checked().poses
    assert np.ptp(poses.transform[:, 0, 2]) == pytest.approx(np.ptp(survey.position[:, 0]), abs=0.2)
