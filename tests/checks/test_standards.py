"""The checks that need no pictures."""

from dataclasses import replace

import numpy as np
import pytest

from tilemosaic.checks.layout import check_placement, check_scale
from tilemosaic.checks.navigation import Track, check_positions, check_speed
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.sensor import Raster

PHASE = np.linspace(0, 4, 400)
PATH = 20 * np.exp(1j * PHASE) + 8 * PHASE
BOW = np.exp(1j * np.angle(np.gradient(PATH)))
WANDER = 0.6 * np.exp(5j * PHASE)


def track(logged, bow=BOW):
    return Track(np.arange(400), PATH, BOW, logged + WANDER, bow, independent=8)


def test_a_receiver_that_wanders_passes():
    assert check_positions(track(PATH), sonar=True).result == "passed"
    assert check_speed(track(PATH)).result == "passed"


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (track(PATH.conj()), "mirror"),
        (track(PATH + 9), "too much"),
        (track(PATH + 30 * (PHASE > 3)), "25% lie about 30 m off"),
        (track(PATH, -BOW), "180 degrees"),
    ],
)
def test_a_log_that_disagrees_fails_with_its_cause(wrong, cause):
    check = check_positions(wrong, sonar=True)
    assert check.result == "failed"
    assert cause in check.words


def test_a_track_of_another_length_fails():
    check = check_speed(track(1.25 * PATH))
    assert (check.result, "0.80 times" in check.words) == ("failed", True)


def test_scale_may_change_only_if_something_vouches_for_it():
    poses = Poses.of(similarity(50 * np.arange(30), zoom=1.02 ** np.arange(30)), metric=False)
    camera = [Raster(shape=(100, 100))], np.zeros(30, int)
    assert check_scale(poses, *camera, np.zeros(30, bool)).result == "failed"
    assert check_scale(poses, *camera, np.ones(30, bool)).result == "passed"


def test_pieces_and_frames_that_only_the_log_placed_are_told():
    whole, registered = (
        Poses.of(similarity(np.arange(20)), metric=True, quality=np.ones(20)),
        np.ones(20, bool),
    )
    assert check_placement(whole, registered).result == "passed"
    split = check_placement(replace(whole, segment=np.arange(20) // 18), registered)
    assert (split.result, split.frames.tolist()) == ("failed", [18, 19])
    for alone, result in (2, "unchecked"), (10, "failed"):
        poses = replace(whole, quality=1.0 * (np.arange(20) >= alone))
        assert check_placement(poses, registered).result == result
