from dataclasses import fields, replace

import numpy as np
import xarray as xr

from tilemosaic.geometry.control_fit import ControlFit
from tilemosaic.geometry.grid import Grid, Lattice, Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.surface import Surface
from tilemosaic.store.groups.control import control_arrays
from tilemosaic.store.groups.frame_table import pose_columns
from tilemosaic.store.layout import Layout
from tilemosaic.store.storage import Disk
from tilemosaic.store.store import Store


def test_poses_come_back_whole_and_heights_take_only_their_own_chunks(tmp_path):
    knots = np.array([(-3, 7), (-2, 7), (-2, 8), (9000, 9000)])
    surface = Surface.of(0.5, knots, np.array([1.0, 2, 3, 4]), np.array([True, False, True, True]))
    flags, empty = np.array([False]), np.empty(0)
    fit = ControlFit(
        points=("north",), check=flags, outvoted=flags, residual=np.ones((1, 3)),
        mark_point=np.zeros(1, int), mark_frame=np.array([10]), mark_outvoted=flags,
        mark_residual=np.ones((1, 2)), bar_points=np.empty((0, 2), int), bar_length=empty,
        bar_residual=empty,
    )  # fmt: skip
    poses = replace(
        Poses.of(similarity([0, 1]), metric=True, crs="EPSG:32631"),
        position=np.arange(6.0).reshape(2, 3), rotation=similarity(0, 0, [1, 2]),
        links=np.array([[0, 1]]), link_residual=np.array([0.25]), outvoted=np.array([[1, 0]]),
    )  # fmt: skip
    store = Store(Disk(tmp_path))
    store.create()
    layout = Layout(Grid(Window(0, 0, 32, 32), 32, Lattice(1, True)), 1, poses.crs)
    table, groups = pose_columns(poses, np.array([10, 20])), {"control": control_arrays(fit)}
    store.lay_out(layout, table, {"notes": []}, groups, surface)

    back = store.poses()
    for ours, theirs in (poses, back), (surface, back.surface), (fit, back.control):
        for name in {field.name for field in fields(ours)} - {"surface", "control"}:
            np.testing.assert_array_equal(getattr(theirs, name), getattr(ours, name), name)
    height = xr.open_datatree(tmp_path, engine="zarr")["surface"]["height"]
    found = [float(height.sel(xs=x, ys=y)) for x, y in knots * 0.5]
    np.testing.assert_array_equal(found, [1, np.nan, 3, 4])
    assert height.ys[0] > height.ys[1] and len(list(tmp_path.glob("surface/height/c/*/*"))) == 2
