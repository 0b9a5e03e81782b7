"""The pose graph of a long survey with loops, wrong links and navigation: CPU time and memory.

python -m benchmarks.pose_graph [FRAMES]

The yardstick is one factorisation by SciPy's sparse LU of a matrix with the graph's pattern, which
is the least that a direct solver could cost.
"""

import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.navigation import Navigation
from tilemosaic.geometry.sensor import Polar
from tilemosaic.readers.frames import ROW
from tilemosaic.registration.graph.solve import solve
from tilemosaic.registration.navigation.fixes import fixes_for
from tilemosaic.registration.placement import place

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.registration.graphs import gap, lawn_mower, measured, with_wrong

SUBMAP, RATE = 64, 10  # frames in a node, and in a second
SONAR = Polar(shape=(100, 3), start=2.0, step=0.05, bearings=(-0.2, 0.0, 0.2))


def timed(job):
    start = time.process_time()
    return job(), time.process_time() - start


def factorisation_seconds(pairs, count):
    joined = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    joined = joined + joined.T
    pattern = sparse.kron(sparse.diags_array(joined.sum(axis=0) + 1) - joined, np.eye(3) + 0.1)
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return timed(lambda: splu(sparse.csc_array(pattern), "MMD_AT_PLUS_A", **options))[1]


def placed(nodes, links, truth):
    """Poses for every frame, with a fix each second that is good to half a metre."""
    node, step = np.divmod(np.arange(len(truth) * SUBMAP), SUBMAP)
    nodes = replace(nodes, of_frame=node, local=similarity(2 * step / SUBMAP))
    table = np.zeros(len(node), ROW)
    table["time"] = np.arange(len(node)) / RATE
    position = (truth[node[::RATE]] @ nodes.local[::RATE])[:, :2, 2]
    position += np.random.default_rng(0).normal(0, 0.5, position.shape)
    nothing = np.full(len(position), np.nan)
    log = Navigation("log", table["time"][::RATE], None, position, False, nothing, nothing)
    sensors = {"sensors": [SONAR], "sensor_of_frame": table["sensor"]}
    return place(nodes, links, "rigid", fixes=fixes_for(table, log), **sensors).poses()


def main(frames=1_000_000):
    side = round((frames / SUBMAP) ** 0.5)
    truth, pairs = lawn_mower(side, side)
    nodes, right = measured(truth, pairs)
    links = with_wrong(right, len(right) // 100)
    print(f"{len(nodes) * SUBMAP:,} frames, {len(nodes):,} nodes, {len(links):,} links, 1% wrong")
    yardstick = factorisation_seconds(pairs, len(nodes))
    solution, seconds = timed(lambda: solve(nodes, links, "rigid"))
    lost, wrong = (~solution.kept[: len(right)]).sum(), solution.kept[len(right) :].sum()
    print(f"solve: {seconds:.1f} s, {seconds / yardstick:.0f} factorisations", end="; ")
    print(f"{wrong} wrong links kept, {lost} right ones lost")
    poses, seconds = timed(lambda: placed(nodes, links, truth))
    print(f"with navigation: {seconds:.1f} s, {seconds / yardstick:.0f} factorisations", end="; ")
    print(f"worst error {gap(poses.transform[::SUBMAP], truth):.3f} m")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
