"""Pose graphs with known truth."""

import numpy as np

from tilemosaic.geometry.matrices import GENERATORS, project, similarity
from tilemosaic.registration.graph.fits import changed
from tilemosaic.registration.links import Links, Nodes

TIES = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (0, 0)], float)


def lawn_mower(lines, length, model="rigid", seed=0):
    """True matrices of nodes 2 apart, and the pairs that overlap."""
    rng = np.random.default_rng(seed)
    line, step = np.divmod(np.arange(lines * length), length)
    column = np.where(line % 2, length - 1 - step, step)
    changes = np.zeros((len(line), 8))
    count = len(GENERATORS[model])
    changes[:, :count] = rng.normal(
        0, [0.1, 0.1, 0.1, 0.05, 0.02, 0.02, 0.01, 0.01], (len(line), 8)
    )[:, :count]
    angle = changes[:, 2] + np.pi * line * (model != "translation")
    truth = similarity(
        2 * column + changes[:, 0], 2 * line + changes[:, 1], angle, np.exp(changes[:, 3])
    )
    truth = truth @ changed(changes[:, 4:] @ GENERATORS["homography"][4:])
    grid = np.zeros((lines, length), int)
    grid[line, column] = np.arange(len(line))
    sides = [(grid[:, :-1], grid[:, 1:]), (grid[:-1], grid[1:]), (grid[:-1, :-1], grid[1:, 1:])]
    return truth, np.concatenate([np.stack(side, axis=-1).reshape(-1, 2) for side in sides])


def measured(truth, pairs, noise=0.002, seed=0):
    """A node for each frame, and links whose ties are off by `noise`."""
    count = len(truth)
    nodes = Nodes(
        np.arange(count), np.tile(np.eye(3), (count, 1, 1)), np.tile([-3.0, -3, 3, 3], (count, 1))
    )
    points = truth[pairs, :2, 2].mean(axis=1)[:, None, None] + TIES
    ties = project(np.linalg.inv(truth)[pairs], points)
    ties[:, 0] += np.random.default_rng(seed).normal(0, noise, ties[:, 0].shape)
    return nodes, Links(pairs, ties, np.full(len(pairs), max(noise, 1e-3)))


def with_wrong(links, count, seed=0):
    """The links, then `count` confident ones between nodes that have nothing in common."""
    rng = np.random.default_rng(seed)
    total = links.pairs.max() + 1
    first = rng.integers(total, size=count)
    pairs = np.column_stack([first, (first + rng.integers(1, total, count)) % total])
    moves = similarity(*rng.uniform(-3, 3, (3, count)))
    ties = np.stack([project(moves, TIES), np.broadcast_to(TIES, (count, 5, 2))], axis=1)
    return Links.joined([links, Links(pairs, ties, np.full(count, links.error.min() / 2))])


def gap(found, truth):
    """How far the nodes' corners lie from the truth, at most."""
    return abs(project(found, TIES) - project(truth, TIES)).max()
