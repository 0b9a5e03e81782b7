"""Single sonar shots that are sought near their fixes, and links that a user forbids or adds."""

import numpy as np
import pytest

import tilemosaic
from tests.surveys import small_sonar
from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import similarity
from tilemosaic.simulate import camera_survey, lawn_mower
from tilemosaic.simulate.aris import write_aris
from tilemosaic.simulate.scores import track_error
from tilemosaic.store.store import Store


@pytest.mark.parametrize("compass", [True, False])
def test_single_shots_from_all_sides_are_matched_near_their_fixes(tmp_path, compass):
    angle = np.linspace(0, 2.5, 6)
    survey = small_sonar(similarity(4.5 * np.sin(angle), -4.5 * np.cos(angle), angle), speckle=0.5)
    survey.frames.table["time"] += 20 * np.arange(6)
    log = survey.write_navigation(tmp_path / "log.csv", every=1, metres=0.3, degrees=3)
    if not compass:
        log.write_text("\n".join(row.rsplit(",", 1)[0] for row in log.read_text().splitlines()))
    poses = tilemosaic.register(survey.frames, nav=log, workers=1)
    assert (poses.quality > 0.2).all()
    assert track_error(survey, poses.transform) < 0.05


def test_an_aris_clock_on_local_time_finds_its_place_in_a_long_log(tmp_path):
    survey = small_sonar(lawn_mower(lines=2, length=3, step=0.15))
    own = np.loadtxt(
        survey.write_navigation(tmp_path / "log.csv", metres=0.05), delimiter=",", skiprows=1
    )
    # Two hours later, when the sonar's clock shows the recording's time, the boat ran straight.
    later = own[:1] + np.arange(-20, 40)[:, None] * (1, 0.8, 0, 0) + (0, 2000, 0, 0)
    rows = np.vstack([own - (7200, 0, 0, 0), later])
    np.savetxt(
        tmp_path / "log.csv", rows, "%.3f", ",", header="time,easting,northing,heading", comments=""
    )
    write_aris(survey, tmp_path / "survey.aris")
    poses = tilemosaic.register(
        tmp_path / "survey.aris", nav=tmp_path / "log.csv", workers=1, surface="flat"
    )
    assert abs(poses.transform[0, :2, 2] - own[0, 1:3]).max() < 0.3
    assert any("UTC+02:00" in note for note in poses.notes)


def registered(survey, store, **options):
    tilemosaic.run(
        survey.frames, store, workers=1, refine="none", model="rigid", surface="flat", **options
    )
    return Store.open(store).poses()


def test_a_forbidden_link_is_gone_and_an_added_one_is_there(tmp_path):
    survey = camera_survey(5, lines=1, shape=(120, 160), overlap=(0.75, 0), turn=0)
    survey.frames.table["time"] += 5 * np.arange(5)
    apart = [(first, second) for first in (0, 1) for second in (2, 3, 4)]
    assert registered(survey, tmp_path / "m.zarr", forbid_link=apart).segment.tolist() == [
        1,
        1,
        0,
        0,
        0,
    ]
    poses = registered(survey, tmp_path / "m.zarr", forbid_link=apart, add_link=[(1, 2)])
    assert [1, 2] in poses.links.tolist()
    assert not poses.segment.any()
    assert track_error(survey, poses.transform, zoom=True) < 0.3


@pytest.mark.parametrize(("pair", "cause"), [((0, 4), "do not match"), ((0, 9), "0 to 4")])
def test_a_link_that_cannot_be_is_refused(tmp_path, pair, cause):
    survey = camera_survey(5, lines=1, shape=(120, 160), overlap=(0.6, 0))
    with pytest.raises(InputError, match=cause):
        registered(survey, tmp_path / "m.zarr", add_link=[pair])
