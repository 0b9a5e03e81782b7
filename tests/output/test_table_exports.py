import csv
import json

import numpy as np
import pyproj
import pytest
import shapely

from tests.output.stores import CRS, frame_table, layout_of, make_store
from tilemosaic.geometry.matrices import project
from tilemosaic.output.export import export
from tilemosaic.output.formats.geojson import write_geojson
from tilemosaic.output.track import Track
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.tables.poses import read_poses


def features_of(path, kind):
    features = json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)["features"]
    return [feature for feature in features if feature["properties"]["kind"] == kind]


@pytest.mark.parametrize("kind", ["sonar", "camera"])
def test_exported_poses_read_back_the_same(request, tmp_path, kind):
    mosaic = request.getfixturevalue(kind)
    export(mosaic.store, tmp_path / "poses.csv")
    poses = read_poses(tmp_path / "poses.csv", open_frames(mosaic.recording))
    stored = mosaic.store.poses()
    np.testing.assert_array_equal(poses.transform, stored.transform)
    np.testing.assert_array_equal(poses.segment, stored.segment)
    np.testing.assert_allclose(poses.altitude[poses.placed], stored.altitude[poses.placed])


def test_formulas_in_file_names_stay_text(tmp_path):
    names = ["=1+1", "+a", "-a", "@SUM(A1)", "\t=a", 'plain, "é"\n.png']
    table = frame_table([(-3, -3, -1, -1)] * len(names), source=names)
    export(make_store(tmp_path / "m.zarr", layout_of((16, 16)), {}, table), tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["source"] for row in rows] == [*(f"'{name}" for name in names[:-1]), names[-1]]
    assert rows[0]["m02"] == "-2.0"


def test_geojson_has_the_track_and_footprints_in_degrees(sonar, tmp_path):
    assert export(sonar.store, tmp_path / "m.geojson") == []
    to_map = pyproj.Transformer.from_crs("EPSG:4326", CRS, always_xy=True).transform
    truth = sonar.transform[:-3]
    (line,) = features_of(tmp_path / "m.geojson", "track")
    points = np.transpose(to_map(*np.transpose(line["geometry"]["coordinates"])))
    np.testing.assert_allclose(points - (510_000, 5_800_000), truth[:, :2, 2], atol=1e-3)
    footprints = features_of(tmp_path / "m.geojson", "footprint")
    assert [each["properties"]["frame"] for each in footprints] == list(range(len(truth)))
    for footprint, pose in zip(footprints, truth, strict=True):
        polygon = shapely.geometry.shape(footprint["geometry"])
        assert polygon.exterior.is_ccw
        polygon = shapely.transform(polygon, to_map, interleaved=False)
        ahead = project(pose, np.array([(0, 1.0), (0, 4.0), (0, 7.0)])) + np.array([51e4, 58e5])
        assert shapely.contains_xy(polygon, ahead).tolist() == [False, True, False]


def test_geojson_without_the_inputs_keeps_the_georeferenced_track(tmp_path):
    boxes = [(510_000 + step, 5_800_000, 510_004 + step, 5_800_004) for step in (0, 1, 500, 9)]
    table = frame_table(boxes, segment=[0, 0, 0, 1], georeferenced=[True, True, True, False])
    store = make_store(tmp_path / "m.zarr", layout_of((16, 16)), {}, table)
    missing, apart = export(store, tmp_path / "m.geojson")
    assert "footprints are left out" in missing
    assert "not georeferenced" in apart
    tracks = features_of(tmp_path / "m.geojson", "track")
    assert [each["geometry"]["type"] for each in tracks] == ["LineString", "Point"]


def test_only_links_to_a_later_visit_are_loops():
    there_and_back = [(x, 0) for x in range(6)] + [(x, 1) for x in range(5, -1, -1)]
    boxes = [(x - 2, y - 2, x + 2, y + 2) for x, y in there_and_back]
    links = np.array([(0, 1), (0, 4), (1, 10), (5, 6)])
    table = frame_table(boxes, frame=10 * np.arange(12), links=10 * links)
    assert Track(table, metric=True, inputs=[]).loops().tolist() == [[1, 10]]


def test_geojson_is_cut_at_the_antimeridian(tmp_path):
    x, y = pyproj.Transformer.from_crs("OGC:CRS84", "EPSG:32760").transform(180, -17)
    shapes = shapely.LineString([(x - 9, y), (x + 9, y)]), shapely.box(x - 9, y - 9, x + 9, y + 9)
    write_geojson(tmp_path / "m.geojson", [(s, {"kind": "a"}) for s in shapes], "EPSG:32760")
    for feature in features_of(tmp_path / "m.geojson", "a"):
        parts = shapely.get_parts(shapely.geometry.shape(feature["geometry"]))
        sides = np.sort(shapely.bounds(parts)[:, ::2], axis=None)
        assert sides == pytest.approx([-180, -179.99992, 179.99992, 180], abs=1e-5)
