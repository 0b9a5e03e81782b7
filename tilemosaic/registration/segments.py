"""Bringing the graph's components to one handedness and scale, and numbering them as segments."""

import numpy as np

from tilemosaic.geometry.matrices import MIRROR, similarity
from tilemosaic.geometry.poses import Poses
from tilemosaic.registration.links import Nodes
from tilemosaic.registration.navigation.extrinsics import Extrinsics


def y_up_in_metres(
    matrices: np.ndarray,
    nodes: Nodes,
    component: np.ndarray,
    extrinsics: Extrinsics,
    mirror: bool,
    anchored: np.ndarray,
) -> np.ndarray:
    """The free components with y up, and in metres where the sensor gives a scale."""
    if not mirror:
        return matrices
    frames = np.flatnonzero((nodes.of_frame >= 0) & np.isfinite(extrinsics.size).all())
    node = nodes.of_frame[frames]
    look = extrinsics.take(frames).on_map(matrices[node] @ nodes.local[frames])[1]
    logs = np.bincount(component[node], np.log(extrinsics.size[frames] / abs(look)), len(nodes))
    zoom = np.exp(logs / np.bincount(component[node], minlength=len(nodes)).clip(1))[component]
    return np.where(anchored[:, None, None], matrices, similarity(zoom=zoom) @ MIRROR @ matrices)


def numbered(
    nodes: Nodes, component: np.ndarray, located: np.ndarray, lone: int, old: Poses
) -> tuple[np.ndarray, int]:
    """The segment of each node, and that of the frames placed by navigation alone."""
    navigated = len(nodes)  # a label that no component has
    label = np.where(located, navigated, component)
    frames = np.bincount(label[nodes.of_frame[nodes.of_frame >= 0]], minlength=navigated + 1)
    frames[navigated] += lone
    number = np.full(navigated + 1, -1)
    number[label[old.placed]] = old.segment[old.placed]
    if old.georeferenced.any():
        number[navigated] = old.segment[old.georeferenced].min()
    new = np.unique(np.append(label, [navigated] * bool(lone))).astype(int)
    new = new[number[new] < 0]
    first = old.segment.max(initial=-1) + 1
    number[new[np.argsort(-frames[new], kind="stable")]] = first + np.arange(len(new))
    return np.where(old.placed, old.segment, number[label]), int(number[navigated])


def at_one_scale(matrices: np.ndarray, settled: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Give pictures of unknown scale the typical one of the `settled` nodes and the `others`."""
    known = np.concatenate([matrices[settled], others])
    zoom = np.median(np.sqrt(abs(np.linalg.det(known / known[:, 2:, 2:])))) if len(known) else 1.0
    return np.where(settled[:, None, None], matrices, similarity(zoom=zoom) @ matrices)
