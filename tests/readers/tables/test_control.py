from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tilemosaic.errors import InputError
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.tables import read_control
from tilemosaic.store.records import from_arrays, to_arrays

TABLE = """name,file,x,y,easting,northing,height,role,to,length
A,a.jpg,10.5,20,500000,100,3.5,control,,
A,b.jpg,11,21,,,,,,
B,b.jpg,30,40,500010,105,,check,,
left,a.jpg,1,2,,,,,right,0.5
right,a.jpg,7,2,,,,,,
A,elsewhere.jpg,5,5,500000,100,3.5,,,
"""
GCP = """WGS84 UTM 31N
500000 100 0 10.5 20 a.jpg
500000 100 0 11 21 b.jpg
500010 105 0 30 40 b.jpg CHK-1
"""


@pytest.fixture(scope="module")
def frames(pictures):
    return pictures("a.jpg", "b.jpg")


def test_points_marks_and_bars(saved, frames):
    read = read_control(saved(TABLE), frames)
    control = from_arrays(type(read), to_arrays(read))
    assert (control.points, control.crs) == (("A", "B", "left", "right"), None)
    assert_array_equal(control.position[:2], [(500000, 100, 3.5), (500010, 105, np.nan)])
    assert control.check.tolist() == [False, True, False, False]
    assert control.mark_point.tolist() == [0, 0, 1, 2, 3]
    assert control.mark_frame.tolist() == [0, 1, 1, 0, 0]
    assert control.mark_pixel[0].tolist() == [10.5, 20]
    assert (control.bar_points.tolist(), control.bar_length.tolist()) == ([[2, 3]], [0.5])


def test_gcp_list(saved, frames):
    control = read_control(saved(GCP), frames)
    assert (control.crs, control.points) == ("EPSG:32631", ("line 2", "CHK-1"))
    assert_allclose(control.position, [(500000, 100, np.nan), (500010, 105, np.nan)])
    assert (control.mark_point.tolist(), control.check.tolist()) == ([0, 0, 1], [False, True])
    south = read_control(saved(GCP), frames, "EPSG:32731")
    assert_allclose(south.position[0, :2], (500000, 10_000_100))


@pytest.mark.parametrize(
    "text",
    [
        "frame,x,y,lat,lon,z\n1,3,4,0,3,7",
        "Label;Image;Pixel X;Pixel Y;X;Y;Z;EPSG\nP;B.JPG;3,0;4,0;500000;0;7;32631",
        "EPSG:32631\nfile,column,row,E,N,elevation\nb,3,4,500000,0,7",
        "EPSG:4326\n3 0 7 3 4 b.jpg",
        "+proj=utm +zone=31 +datum=WGS84 +units=ft\n1640419.9475 0 22.9659 3 4 b.jpg",
    ],
)
def test_spellings_and_systems(saved, frames, text):
    control = read_control(saved(text), frames)
    assert (control.crs, control.mark_frame.tolist()) == ("EPSG:32631", [1])
    assert_allclose(control.position, [(500000, 0, 7)], atol=1e-3)
    assert control.mark_pixel.tolist() == [[3, 4]]


@pytest.mark.parametrize(
    "options",
    [
        {"sensor": {"mirrored": True}},
        {"sensor": {"camera": {"focal_length": 60, "distortion": [-0.1]}}},
        {"sensor": {"polar": {"far": 8, "opening": 30, "nearest": "right"}}, "range": (1, 7)},
    ],
)
def test_marks_follow_their_pixels_as_frames_are_read(saved, options):
    stack = np.zeros((1, 60, 80), np.uint8)
    stack[0, 12, 20] = 255
    frames = open_frames(stack, **options)
    control = read_control(saved("frame,x,y,easting,northing\n0,20,12,0,0"), frames)
    assert_allclose(
        control.mark_pixel[0, ::-1],
        np.argwhere(frames[0].samples == frames[0].samples.max())[0],
        atol=0.6,
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("11,21,,", "11,21,500001,100", "line 3.*another position"),
        ("10.5,20", "1050,20", "line 2.*outside its frame"),
        ("10.5,20", ",20", "line 2.*lacks its pixel"),
        ("500010,105", "500010,", "line 4.*half of a position"),
        ("right,0.5", "rihgt,0.5", "line 5.*joins two points"),
        ("right,0.5", "right,", "line 5.*needs a length"),
        ("A,b.jpg", "AA,b.jpg", "line 3.*no position"),
        ("check", "maybe", "neither check nor control"),
        (".jpg", "2.jpg", "none of the pictures"),
    ],
)
def test_faults_name_their_line(saved, frames, old, new, words):
    with pytest.raises(InputError, match=words):
        read_control(saved(TABLE.replace(old, new)), frames)


@given(st.sampled_from([TABLE, GCP]), st.integers(0, 200), st.integers(0, 9), st.text(max_size=3))
def test_damage_gives_a_result_or_a_message(saved, frames, text, start, length, insert):
    with suppress(InputError):
        control = read_control(saved(text[:start] + insert + text[start + length :]), frames)
        assert np.isfinite(control.mark_pixel).all()
        assert (control.mark_point >= 0).all()


def test_a_real_gcp_list(shared):
    folder = shared / "data/optical/copr_kite"
    control = read_control(folder / "gcp_list.txt", open_frames(folder / "frames"))
    assert (control.crs, len(control.points)) == ("EPSG:32611", 10)
