"""A first guess at the poses, along the links that deserve the most trust."""

from collections import deque

import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.registration.graph.fits import lengths
from tilemosaic.registration.links import Links

PARTNERS = 12  # bounds the triangles that are checked at a node with very many links
CLOSES = 15.0  # a triangle closes when it misses by fewer tie errors than this


def triangle_votes(links: Links, relative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each link, how many of the triangles through it close, and how many do not.

    `relative` holds each link's matrix, from its second node's plane to its first's.
    """
    sides = _triangles(links.pairs)
    backwards = links.pairs[:, 0] > links.pairs[:, 1]
    to_low = np.where(backwards[:, None, None], np.linalg.inv(relative), relative)
    in_high = np.where(backwards[:, None, None], links.ties[:, 0], links.ties[:, 1])
    low_middle, low_high, middle_high = sides
    points = in_high[middle_high]
    around = project(to_low[low_middle] @ to_low[middle_high], points)
    miss = lengths(around - project(to_low[low_high], points)).mean(axis=1)
    closes = miss < CLOSES * links.error[sides].max(axis=0)
    closed, broken = (sides[:, which].ravel() for which in (closes, ~closes))
    return np.bincount(closed, minlength=len(links)), np.bincount(broken, minlength=len(links))


def _triangles(pairs: np.ndarray) -> np.ndarray:
    """Links (3, triangles) that join the low and middle, low and high, middle and high nodes."""
    low, high = np.sort(pairs, axis=1).astype(np.int64).T
    order = np.lexsort((high, low))
    low, high = low[order], high[order]
    keys = low << 32 | high
    first = np.repeat(np.arange(len(keys)), PARTNERS)
    second = first + np.tile(np.arange(1, PARTNERS + 1), len(keys))
    first, second = first[second < len(keys)], second[second < len(keys)]
    wanted = high[first] << 32 | high[second]
    third = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    found = (low[first] == low[second]) & (keys[third] == wanted)
    return order[np.stack([first, second, third])[:, found]]


def spanning(count: int, pairs: np.ndarray, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kruskal's forest, taking `pairs` in order; the nodes `joined` count as connected already.

    Returns whether each pair is in the forest, and the first node of each node's component.
    """
    leader = np.where(joined, joined.argmax() if count else 0, np.arange(count)).tolist()

    def find(node: int) -> int:
        while leader[node] != node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    used = np.zeros(len(pairs), bool)
    for position, pair in enumerate(pairs.tolist()):
        low, high = sorted(map(find, pair))
        leader[high], used[position] = low, low != high
    return used, np.array([find(node) for node in range(count)], int)


def contested_bridges(count: int, pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each pair that is a bridge of the graph, how many `others` cross its cut; else 0.

    Every pair outside a spanning forest marks its two ends alike: one of `pairs` with a random
    number, one of `others` with a bit of its own. As the leaves are cut off, the marks of a branch
    cancel but for those of the pairs that leave it.
    """
    used, leader = spanning(count, pairs, np.zeros(count, bool))
    others = others[np.equal(*leader[others.T])]
    others = others[:: len(others) // 63 + 1]  # as many as there are bits
    loops, rivals, stems = np.zeros((3, count), np.int64)
    numbers = np.random.default_rng(0).integers(2**62, size=(len(pairs), 1))
    np.bitwise_xor.at(loops, pairs[~used], numbers[~used])
    np.bitwise_xor.at(rivals, others, 1 << np.arange(len(others))[:, None])
    np.bitwise_xor.at(stems, pairs[used], np.flatnonzero(used)[:, None])  # at a leaf, its one pair
    degree, found = np.bincount(pairs[used].ravel(), minlength=count), np.zeros(len(pairs), int)
    for node in range(count):
        while degree[node] == 1:
            found[stems[node]] = 0 if loops[node] else int(rivals[node]).bit_count()
            parent = pairs[stems[node]].sum() - node
            for marks in (loops, rivals, stems):
                marks[parent] ^= marks[node]
            degree[[node, parent]] -= 1
            node = parent
    return found


def chained(start: np.ndarray, pairs: np.ndarray, relative: np.ndarray) -> np.ndarray:
    """Carry the matrices that `start` knows (the rest are NaN) along the links of a forest."""
    neighbours: list[list[tuple[int, np.ndarray]]] = [[] for _ in start]
    for (first, second), there, back in zip(
        pairs.tolist(), relative, np.linalg.inv(relative), strict=True
    ):
        neighbours[first].append((second, there))
        neighbours[second].append((first, back))
    matrices, known = start.copy(), np.isfinite(start[:, 0, 0])
    waiting = deque(np.flatnonzero(known).tolist())
    while waiting:
        node = waiting.popleft()
        for other, step in neighbours[node]:
            if not known[other]:
                matrices[other], known[other] = matrices[node] @ step, True
                waiting.append(other)
    return matrices
