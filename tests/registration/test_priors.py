"""How links and fixes are weighed against each other, and which of them wins."""

from dataclasses import replace

import numpy as np
import pytest

from tests.registration.graphs import TIES
from tests.registration.test_navigation import (
    MIRROR,
    ORIGIN,
    figure_of_eight,
    graph_of,
    log_of,
    miss,
    placed,
    table_of,
)
from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.poses import Reason
from tilemosaic.geometry.sensor import Raster
from tilemosaic.registration.graph.fits import as_complex
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.fixes import fixes_for
from tilemosaic.registration.navigation.time_zones import best_offset, possible_offsets

CAMERA = Raster(shape=(240, 320), metres_per_pixel=0.1)


def line(frames, step, angle=-np.pi / 2):
    return similarity(ORIGIN[0] + step * np.arange(frames), ORIGIN[1], angle)


def bent(links, turn):
    """Every link is off by the same turn, as under a wrong model, and does not say so."""
    ties = links.ties.copy()
    ties[:, 0] = project(similarity(angle=turn), ties[:, 0])
    return replace(links, ties=ties)


def stills(shifts):
    """Pictures in a row, each linked to the next by a shift in pixels."""
    count = len(shifts) + 1
    boxes = np.tile([0.0, 0, 319, 239], (count, 1))
    nodes = Nodes(np.arange(count), np.tile(np.eye(3), (count, 1, 1)), boxes)
    ties = np.array([[50 * TIES + shift, 50 * TIES] for shift in shifts])
    pairs = np.column_stack([np.arange(count - 1), np.arange(1, count)])
    return nodes, Links(pairs, ties, np.full(count - 1, 0.1))


def log_by_frame(vehicle):
    log = log_of(np.repeat(vehicle, 10, axis=0)[:-9])
    return replace(log, time=None, frame=np.arange(len(vehicle)))


@pytest.mark.parametrize("compass", [True, False])
def test_navigation_takes_out_drift_that_the_links_do_not_own_up_to(compass):
    truth = line(3000, 0.05)
    nodes, links = graph_of(truth)
    log = log_of(truth, wander=0.3)
    log = log if compass else replace(log, heading=log.altitude)
    assert miss(placed(truth, log, graph=(nodes, bent(links, 0.01))), truth) < 0.7  # 9 m without


def test_a_receiver_that_wanders_by_metres_cannot_bend_a_mosaic_with_loops():
    truth = np.tile(figure_of_eight(800), (2, 1, 1))
    nodes, chain = graph_of(truth)
    same = np.tile(2 * TIES, (20, 2, 1, 1))
    loops = Links(np.arange(40).reshape(2, 20).T, same, np.full(20, 0.002))
    poses = placed(truth, log_of(truth, wander=2.0), graph=(nodes, Links.joined([chain, loops])))
    aligned = truth[800] @ np.linalg.inv(poses.transform[800]) @ poses.transform
    assert miss(replace(poses, transform=aligned), truth) < 0.02


def test_a_lever_arm_that_nobody_gave_is_found():
    vehicle = figure_of_eight()
    truth = vehicle @ similarity(2.0, 0.0)
    poses = placed(truth, log_of(vehicle, wander=0.1))
    assert any("+2.0 m to starboard" in note for note in poses.notes)
    assert miss(poses, truth) < 0.1


def test_a_short_crabbing_line_runs_along_its_fixes():
    truth = line(80, 0.08, angle=np.radians(-60))
    log = log_of(truth)
    assert miss(placed(truth, replace(log, heading=log.altitude)), truth) < 0.02


@pytest.mark.parametrize("slips", [[160] * 5, [160, 0, 320, 160, 160], [0, 400, 0, 0, 0]])
def test_matches_that_slip_by_whole_tiles_lose_to_the_log(slips):
    vehicle = line(6, 19.0, angle=0)
    truth = vehicle @ similarity(zoom=0.1) @ MIRROR @ similarity(-159.5, -119.5)
    graph = stills([(190 - slip, 0) for slip in slips])
    poses = placed(truth, log_by_frame(vehicle), sensor=CAMERA, graph=graph)
    assert miss(poses, truth, size=0.1) < 0.05
    assert len(poses.outvoted) == np.count_nonzero(slips)


def test_a_camera_that_is_turned_on_its_mount_keeps_its_matches():
    vehicle = line(6, 19.0)  # heading east, while the pictures' top is to the north
    assert not len(
        placed(vehicle, log_by_frame(vehicle), sensor=CAMERA, graph=stills([(190, 0)] * 5)).outvoted
    )


def test_one_wild_fix_does_not_tear_right_matches():
    vehicle = line(6, 19.0, angle=0)
    log = log_by_frame(vehicle)
    log.position[3] += 300
    poses = placed(vehicle, log, sensor=CAMERA, graph=stills([(190, 0)] * 5))
    assert np.allclose(np.diff(poses.transform[:, 0, 2]), 19, atol=0.1)


def test_the_only_loop_is_dropped_if_its_ends_are_far_apart_by_the_log():
    truth = line(1600, 0.05)
    nodes, chain = graph_of(truth)
    false = Links(np.array([[2, 37]]), np.tile(TIES, (1, 2, 1, 1)), np.array([0.002]))
    poses = placed(truth, log_of(truth), graph=(nodes, Links.joined([chain, false])))
    assert miss(poses, truth) < 0.02
    assert poses.outvoted.tolist() == [[99, 1499]]


def test_a_picture_with_no_link_is_not_placed():
    nodes, links = stills([(190, 0)] * 3)
    poses = placed(np.zeros(4), sensor=CAMERA, graph=(nodes, links.take(np.arange(2))))
    assert poses.segment.tolist() == [0, 0, 0, -1]
    assert poses.reason[3] == Reason.NO_MATCH


def test_a_picture_without_a_position_does_not_borrow_its_neighbours():
    latitude = np.array([50, 50.0001, np.nan, 50.0003])
    table = table_of(4, source=np.arange(4), latitude=latitude, longitude=3)
    assert np.array_equal(np.isnan(fixes_for(table).position), np.isnan(latitude))


def zone_found(vehicle, hours):
    """The recorder's clock is ahead of a log of three hours, a third of the way into it."""
    log, own = log_of(vehicle), vehicle[36_000:37_200]
    table = table_of(len(own))
    table["time"] += 3600 + hours * 3600
    offsets = possible_offsets(table["time"], log.time)
    candidates = {each: fixes_for(table, log, nav_offset=each) for each in offsets}
    track = as_complex((np.linalg.inv(own[0]) @ own)[:, :2, 2])
    return best_offset(candidates, np.arange(len(own)), track, zoom=False, name="log.csv")


@pytest.mark.parametrize("hours", [0, 1, -5.5])
def test_the_time_zone_is_the_one_in_which_the_log_follows_the_pictures(hours):
    rates = np.random.default_rng(0).normal(0, 0.006, 1080).repeat(100)
    path = np.cumsum(0.05 * np.exp(1j * np.cumsum(rates))) + complex(*ORIGIN)
    assert zone_found(similarity(path.real, path.imag), hours) == hours * 3600


def test_the_zone_is_asked_for_if_the_vehicle_only_ever_ran_straight():
    with pytest.raises(InputError, match=r"log.csv.*local time.*--nav-offset.*3600 for UTC\+01:00"):
        zone_found(line(108_000, 0.05), 1)
