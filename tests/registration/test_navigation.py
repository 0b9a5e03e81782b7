"""Navigation as priors, against tracks with known truth."""

from dataclasses import replace

import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.registration.graphs import TIES
from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.navigation import Mounting, Navigation
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.geometry.sensor import Fan, Polar, Raster
from tilemosaic.readers.frames import ROW
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.fixes import fixes_for
from tilemosaic.registration.placement import place

SONAR = Polar(shape=(100, 3), start=2.0, step=0.05, bearings=(-0.2, 0.0, 0.2))
ORIGIN, START, RATE, BATCH = np.array([500_000.0, 4_600_000.0]), 1.7e9, 10, 40
MIRROR = np.diag([1.0, -1.0, 1.0])


def figure_of_eight(frames=1600):
    """The poses of a vehicle (y forward) that heads every way, at a changing speed."""
    phase = np.linspace(0, 2 * np.pi, frames)
    x, y = 20 * np.sin(phase), 10 * np.sin(2 * phase)
    angle = np.arctan2(np.gradient(y), np.gradient(x)) - np.pi / 2
    return similarity(ORIGIN[0] + x, ORIGIN[1] + y, angle)


def table_of(count, **columns):
    table = np.zeros(count, ROW)
    table[[name for name in ROW.names if ROW[name].kind == "f"]] = np.nan
    table["number"], table["time"] = np.arange(count), START + np.arange(count) / RATE
    for name, values in columns.items():
        table[name] = values
    return table


def bearings(poses):
    return np.degrees(np.arctan2(poses[:, 0, 1], poses[:, 1, 1])) % 360


def log_of(vehicle, wander=0.0, **changes):
    """A fix a second; `wander` is the size of a slow error."""
    rows = np.append(np.arange(0, len(vehicle) - 1, RATE), len(vehicle) - 1)
    drift = wander * np.sin(np.outer(rows / RATE, [0.13, 0.19]) + np.array([1, 2]))
    position, nothing = vehicle[rows, :2, 2] + drift, np.full(len(rows), np.nan)
    log = Navigation(
        "log.csv", START + rows / RATE, None, position, False, bearings(vehicle[rows]), nothing
    )
    return replace(log, **changes)


def graph_of(truth, cuts=(), lost=(), size=1.0):
    """A chain of nodes, with no link after the nodes `cuts` and the nodes `lost` left out."""
    batch = np.arange(len(truth)) // BATCH
    names = np.setdiff1d(batch, lost)
    of_frame = np.where(np.isin(batch, lost), -1, np.searchsorted(names, batch))
    back = np.linalg.inv(truth[names * BATCH])
    nodes = Nodes(
        of_frame, back[of_frame] @ truth, np.tile([-3.0, -3, 3, 7], (len(names), 1)) / size
    )
    first = np.flatnonzero((np.diff(names) == 1) & ~np.isin(names[:-1], cuts))
    pairs = np.column_stack([first, first + 1])
    points = project(truth[names[first] * BATCH], 2 * TIES / size)
    return nodes, Links(
        pairs, project(back[pairs], points[:, None]), np.full(len(pairs), 0.002 / size)
    )


def placed(
    truth, log=None, *, sensor=SONAR, model="rigid", table=None, graph=None, fixed=None, **options
):
    table = table_of(len(truth)) if table is None else table
    fixes = fixes_for(table, log, **options)
    nodes, links = graph or graph_of(truth)
    known = {
        "sensors": [sensor],
        "sensor_of_frame": table["sensor"],
        "fixes": fixes,
        "fixed": fixed,
    }
    return place(nodes, links, model, **known).poses()


def miss(poses, truth, size=1.0):
    return abs(project(poses.transform, 3 * TIES / size) - project(truth, 3 * TIES / size)).max()


def test_wander_moves_the_mosaic_but_does_not_bend_it():
    truth = figure_of_eight()
    poses = placed(truth, log_of(truth, wander=0.4), crs="EPSG:32631")
    assert (poses.crs, poses.metric) == ("EPSG:32631", True)
    assert not poses.notes
    assert poses.georeferenced.all()
    assert miss(poses, truth) < 0.25
    aligned = truth[800] @ np.linalg.inv(poses.transform[800]) @ poses.transform
    assert miss(replace(poses, transform=aligned), truth) < 0.01


def test_eastings_without_a_crs_give_a_metric_map_without_one():
    truth = figure_of_eight()
    poses = placed(truth, log_of(truth))
    assert (poses.crs, poses.metric) == (None, True)
    assert miss(poses, truth) < 0.02


@pytest.mark.parametrize("rows", [[5, 60, 61, 159], range(40, 70)])
def test_wild_fixes_are_outvoted(rows):
    truth = figure_of_eight()
    log = log_of(truth)
    log.position[list(rows)] += 800
    assert miss(placed(truth, log), truth) < 0.03


def test_navigation_bridges_gaps_and_places_frames_that_match_nothing():
    truth = figure_of_eight()
    poses = placed(truth, log_of(truth), graph=graph_of(truth, cuts=[5, 6], lost=[20, 21]))
    assert (poses.segment == 0).all()
    assert miss(poses, truth) < 0.05
    assert (poses.quality[800:880] == 0).all()
    assert any("alone: 80" in note for note in poses.notes)


def test_a_sonar_with_no_links_and_no_compass_faces_along_its_track():
    truth = similarity(ORIGIN[0] + np.arange(200) * 0.1, ORIGIN[1], -np.pi / 2)
    nodes = Nodes(np.full(200, -1), np.tile(np.eye(3), (200, 1, 1)), np.empty((0, 4)))
    log = log_of(truth)
    poses = placed(truth, replace(log, heading=log.altitude), graph=(nodes, Links.joined([])))
    assert miss(poses, truth) < 1e-5
    assert (poses.segment == 0).all()


def test_a_piece_outside_the_log_is_laid_apart_and_not_georeferenced():
    truth = figure_of_eight()
    poses = placed(truth, log_of(truth[:1150]), graph=graph_of(truth, cuts=[29]), crs="EPSG:32631")
    assert np.array_equal(poses.georeferenced, np.arange(1600) < 1200)
    assert np.array_equal(poses.segment, np.arange(1600) >= 1200)
    inside, outside = np.split(poses.transform[:, :2, 2], [1200])
    assert 0 < (outside.min(axis=0) - inside.max(axis=0)).max() < 30


def test_without_navigation_the_largest_piece_keeps_its_plane_and_the_lost_have_a_reason():
    truth = figure_of_eight()
    poses = placed(truth, graph=graph_of(truth, lost=[10]))
    assert np.array_equal(poses.segment[[0, 420, 440]], [1, -1, 0])
    assert poses.reason[420] == Reason.NO_MATCH
    assert np.allclose(poses.transform[440], np.eye(3), atol=1e-6)
    assert not poses.georeferenced.any()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-5, 5), st.floats(-3, 3), st.floats(-180, 180), st.floats(-20, 20))
def test_the_mounting_is_taken_out(forward, starboard, yaw, declination):
    vehicle, pan = figure_of_eight(), 30 * np.sin(np.arange(1600) / 100)
    truth = vehicle @ similarity(starboard, forward, -np.radians(yaw + pan))
    log = log_of(vehicle)
    poses = placed(
        truth,
        replace(log, heading=log.heading - declination),
        table=table_of(1600, pan=pan),
        graph=graph_of(truth, lost=[7]),
        mounting=Mounting(forward, starboard, yaw, declination),
    )
    assert miss(poses, truth) < 0.06
    assert not any("added" in note for note in poses.notes)


def test_compass_and_clock_offsets_are_found_and_reported():
    truth = figure_of_eight()
    log = log_of(truth, wander=0.1)
    poses = placed(truth, replace(log, time=log.time + 4, heading=log.heading + 12))
    clock, compass = (note for note in poses.notes if "added" in note)
    assert float(clock.split("with ")[1].split()[0]) == pytest.approx(-4, abs=0.2)
    assert float(compass.split("with ")[1].split()[0]) == pytest.approx(-12, abs=0.7)
    assert miss(poses, truth) < 0.15


def test_a_log_from_another_time_shows_both_spans_and_the_offset_mends_it():
    truth = figure_of_eight()
    log = log_of(truth)
    log = replace(log, time=log.time + 7200)
    with pytest.raises(InputError, match=r"log.csv.*11-15 00:13:20.*11-14 22:13:20.*offset.*-7200"):
        placed(truth, log)
    assert miss(placed(truth, log, nav_offset=-7200), truth) < 0.02


@pytest.mark.parametrize(("longitude", "latitude"), [(180, -17), (5.9, 70), (-98, 30), (40, 86)])
def test_headers_in_degrees_go_to_the_local_grid_with_its_convergence(longitude, latitude):
    local = similarity(*-ORIGIN) @ figure_of_eight()
    east, north = local[:, :2, 2].T
    geod, here = pyproj.Geod(ellps="WGS84"), (np.full(1600, longitude), np.full(1600, latitude))
    lon, lat, _ = geod.fwd(*here, np.degrees(np.arctan2(east, north)), np.hypot(east, north))
    repeated = np.arange(1600) // RATE * RATE
    table = table_of(1600, longitude=lon[repeated], latitude=lat[repeated], heading=bearings(local))
    poses = placed(local, table=table, graph=graph_of(local, lost=[9]))
    to_map = pyproj.Transformer.from_crs(4326, poses.crs, always_xy=True)
    ahead = to_map.transform(*geod.fwd(lon, lat, bearings(local), np.full(1600, 5.0))[:2])
    found = project(poses.transform, np.array([[0, 5.0]]))[:, 0]
    assert abs(found - np.column_stack(ahead)).max() < (0.2 if latitude > 84 else 0.05)
    assert not any("added" in note for note in poses.notes)


@pytest.mark.parametrize(
    ("crs", "cause"),
    [
        ("EPSG:4326", "degree"),
        ("EPSG:2263", "foot"),
        ("nonsense", "not a known"),
        ("EPSG:3857", "on the ground"),
        ("EPSG:4087", "on the ground"),  # true to scale northwards only
        ("EPSG:5513", "left-handed"),
    ],
)
def test_a_crs_that_would_spoil_measurements_is_refused(crs, cause):
    with pytest.raises(InputError, match=cause):
        fixes_for(table_of(3, latitude=50, longitude=3), crs=crs)


def test_a_compass_alone_does_not_turn_the_map():
    assert fixes_for(table_of(50, heading=123.0)) is None


def test_a_rotator_on_a_tripod_makes_a_round_mosaic_without_any_link():
    pan = np.linspace(20, 380, 400)
    truth = similarity(angle=-np.radians(pan - 20))
    graph = graph_of(truth, cuts=[2], lost=[5, 6])
    poses = placed(truth, table=table_of(400, pan=pan), graph=graph)
    assert miss(poses, truth) < 1e-3
    assert (poses.segment == 0).all()
    assert not poses.georeferenced.any()


def test_a_rotator_on_a_moving_vehicle_is_not_taken_for_a_tripod():
    truth = figure_of_eight()
    poses = placed(truth, table=table_of(1600, pan=np.linspace(0, 90, 1600)))
    assert miss(poses, np.linalg.inv(truth[0]) @ truth) < 1e-4


@pytest.mark.parametrize("model", ["rigid", "similarity", "affine", "homography"])
def test_photographs_get_their_scale_from_the_track_and_are_not_mirrored(model):
    vehicle = figure_of_eight()
    truth = vehicle @ similarity(zoom=0.02) @ MIRROR @ similarity(-99.5, -49.5)
    graph = graph_of(truth, lost=[12], size=0.02)
    poses = placed(
        truth, log_of(vehicle), sensor=Raster(shape=(100, 200)), model=model, graph=graph
    )
    assert poses.metric
    assert miss(poses, truth, size=0.02) < 0.05


def test_a_known_pixel_size_gives_a_metric_map_and_a_fan_stands_on_its_apex():
    vehicle = figure_of_eight()
    sensor = Raster(shape=(100, 200), fan=Fan(apex=(100, 120)), metres_per_pixel=0.05)
    truth = vehicle @ similarity(zoom=0.05) @ MIRROR @ similarity(-100, -120)
    graph = graph_of(truth, size=0.05)
    assert miss(placed(truth, log_of(vehicle), sensor=sensor, graph=graph), truth, 0.05) < 0.02
    free = placed(truth, sensor=sensor, graph=graph)
    assert free.metric
    assert np.allclose(free.transform[0], np.diag([0.05, -0.05, 1]), atol=1e-6)
    assert not placed(truth, sensor=Raster(shape=(100, 200)), graph=graph).metric


def test_fixed_nodes_stay_and_new_ones_follow_links_before_navigation():
    truth = figure_of_eight()
    old = similarity(0.5, 0) @ truth[::BATCH]
    old[10:] = np.nan
    fixed = Poses.of(old, metric=True, crs="EPSG:32631")
    poses = placed(
        truth, log_of(truth), graph=graph_of(truth, cuts=[19]), fixed=fixed, crs="EPSG:32631"
    )
    shift = poses.transform[:, 0, 2] - truth[:, 0, 2]
    assert np.allclose(shift[:800], 0.5, atol=0.01)
    assert np.allclose(shift[800:], 0, atol=0.02)
    assert np.array_equal(poses.piece, np.arange(1600) >= 800)
    assert (poses.segment == 0).all()
    assert poses.georeferenced.all()


def test_the_course_of_a_receiver_that_only_wanders_gives_no_direction():
    truth = np.tile(similarity(*ORIGIN), (1600, 1, 1))
    log = log_of(truth, wander=4)
    poses = placed(truth, replace(log, heading=log.altitude), crs="EPSG:32631")
    assert poses.crs is None
    assert not poses.georeferenced.any()
    assert "not georeferenced" in poses.notes[-1]


def test_the_stride_is_the_way_from_frame_to_frame():
    vehicle = similarity(ORIGIN[0], ORIGIN[1] + np.arange(400.0))
    assert fixes_for(table_of(400), log_of(vehicle)).stride == pytest.approx(1)


def test_recordings_whose_clocks_all_start_at_zero_are_kept_apart():
    truth = figure_of_eight()
    number = np.arange(1600)
    table = table_of(1600, recording=number // 800, time=number % 800 / RATE)
    log = log_of(truth)
    log = replace(log, time=None, frame=np.round((log.time - START) * RATE))
    log.position[:80] += 0.4
    poses = placed(truth, log, table=table, graph=graph_of(truth, cuts=[19], lost=[30]))
    assert abs(poses.transform - truth)[800:].max() < 0.04
