import subprocess
import sys
from dataclasses import replace

import fsspec
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.sensor import Fan, Raster
from tilemosaic.readers.tables import read_poses

HEADER = "frame,m00,m01,m02,m10,m11,m12"
CLEAN = f"{HEADER}\n0,1,0,1234.5,0,1,-2.25\n1,0,-1,3.125,1,0,4\n"
TRUTH = [[[1, 0, 1234.5], [0, 1, -2.25], [0, 0, 1]], [[0, -1, 3.125], [1, 0, 4], [0, 0, 1]]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").upper(),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace(",", "\t"),
        "# " + CLEAN.replace(",", "   "),
        "sep=,\nPoses, second try\n\n" + CLEAN.replace("\n", ",\n \n") + ",,,,,,\n",
        CLEAN + CLEAN,
        CLEAN + "2,,,,,,\n3,1,0,nan,0,1,0\n",
        CLEAN + "2,1,0,17",
    ],
)
def test_ways_of_saving_give_the_same_poses(saved, sonar, text):
    poses = read_poses(saved(text), sonar)
    assert_array_equal(poses.transform[:2], TRUTH)
    assert poses.placed.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,1,0,0,0,-1,0", "mirrors"),
        ("2,1,2,0,2,4,0", "singular"),
        ("2,1,0,inf,0,1,0", "not a finite number"),
        ("2,1,0,#REF!,0,1,0", "not a number"),
        ("1,1,0,0,0,1,0", "another pose on line 3"),
        ("4,1,0,0,0,1,0", "from 0 to 3"),
        (",1,0,0,0,1,0", "none of the frames"),
        ("2.5,1,0,0,0,1,0", "not a whole number"),
        ("2,1,0,0,5,0,1,0", "8 cells"),
        ("2,1,0,0\n3,1,0,0,0,1,0", "4 cells"),
        ('2,"1,0,0,0,1,0', "quotation"),
    ],
)
def test_a_wrong_row_is_named(saved, sonar, row, cause):
    with pytest.raises(InputError, match=f"table.csv, line 4: .*{cause}"):
        read_poses(saved(CLEAN + row), sonar)


@pytest.mark.parametrize("m11", [1, -1])
def test_the_map_is_metric_when_its_y_is_up(saved, sonar, pictures, m11):
    path = saved(f"{HEADER}\n0,1,0,0,0,{m11},0")
    assert read_poses(path, sonar).metric == (m11 > 0)
    assert read_poses(path, pictures("a.png")).metric == (m11 < 0)


def test_a_homography_may_have_any_scale_but_no_horizon(saved, pictures):
    text, frames = HEADER + ",m20,m21,m22\n0,-2,0,-6,0,-2,0,{},0,-2", pictures("a.png")
    poses = read_poses(saved(text.format(0.002)), frames)
    assert_allclose(poses.transform[0], [[1, 0, 3], [0, 1, 0], [-0.001, 0, 1]])
    with pytest.raises(InputError, match="horizon"):
        read_poses(saved(text.format(0.1)), frames)


def test_altitudes_and_segments_follow_a_selection(saved, sonar):
    rows = [f"{n},1,0,{n},0,1,0,{1 + n / 4},{7 * (n > 1)},x" for n in (3, 0, 2, 1)]
    poses = read_poses(saved("\n".join([HEADER + ",altitude,segment,note", *rows])), sonar[1:])
    assert poses.transform[:, 0, 2].tolist() == [1, 2, 3]
    assert poses.altitude.tolist() == [1.25, 1.5, 1.75]
    assert poses.segment.tolist() == [1, 0, 0]


def test_files_stand_for_frames(saved, pictures):
    frames = pictures("/d/one/a.png", "/d/two/a.png", "/d/two/b.png")
    text = "file,m00,m01,m02,m10,m11,m12\nB,1,0,2,0,1,0\nC:\\two\\A.PNG,1,0,1,0,1,0\n"
    assert_array_equal(read_poses(saved(text), frames).transform[:, 0, 2], [np.nan, 1, 2])
    for name, cause in ("a.png", "several"), ("c.png", "none of the frames"):
        with pytest.raises(InputError, match=f"line 4: .*{cause}"):
            read_poses(saved(f"{text}{name},1,0,0,0,1,0"), frames)


def test_a_table_may_be_at_an_address(sonar):
    fsspec.filesystem("memory").pipe("/poses.csv", CLEAN.encode())
    assert_array_equal(read_poses("memory://poses.csv", sonar).transform[:2], TRUTH)


def test_reading_a_table_imports_no_heavy_library(saved):
    code = (
        "import sys; from tilemosaic import simulate; from tilemosaic.readers import tables;"
        "tables.read_poses(sys.argv[1], simulate.camera_survey(2).frames);"
        "print({'pandas', 'fsspec', 'gpxpy', 'pynmea2', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, saved(CLEAN)]).strip() == b"set()"


def test_a_position_and_a_heading_place_a_sonar(saved, sonar):
    poses = read_poses(saved("frame,x,y,heading\n1,10,20,90"), sonar)
    assert (poses.metric, poses.placed.tolist()) == (True, [False, True, False, False])
    ahead_and_starboard = project(poses.transform[1], np.array([(0, 3), (1, 0)]))
    assert np.allclose(ahead_and_starboard, [(13, 20), (10, 19)])


@pytest.mark.parametrize(("fan", "under"), [(None, (39.5, 29.5)), (Fan(apex=(40, 70)), (40, 70))])
def test_a_position_and_a_heading_place_pictures_of_a_known_scale(saved, pictures, fan, under):
    path, frames = saved("file,easting,northing,heading\na.png,10,20,90"), pictures("a.png")
    with pytest.raises(InputError, match="metres_per_pixel"):
        read_poses(path, frames)
    sensor = Raster(shape=(60, 80), fan=fan, metres_per_pixel=0.1)
    poses = read_poses(path, replace(frames, sensors=(sensor,)))
    up_and_right = project(poses.transform[0], np.add(under, [(0, -30), (10, 0)]))
    assert poses.metric
    assert np.allclose(up_and_right, [(13, 20), (10, 19)])
