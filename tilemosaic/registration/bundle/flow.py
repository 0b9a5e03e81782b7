"""Finding a frame's points in another frame, near where a guess puts them.

The target is first warped on to the host by the guess, so that patches differ by a shift alone.
Lucas and Kanade's method (1981) then finds each shift.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import Self

import cv2
import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.registration.features.detail import Detail

GRID = 18  # a frame hosts a point in each of GRID x GRID cells
MESH = 17  # a guess is given at MESH x MESH nodes over the host
PATCH = 7  # half a patch's side, in pixels of the detail image
LEVELS = 2  # of the pyramid above the image: together they reach about 20 pixels
LEAST_CORRELATION = 0.6
LEAST_POINTS, LEAST_SHARE = 10, 0.3  # of the points in the overlap, that must be found
STRAY = 4.0  # pixels by which a shift may differ from those around it
LEAST_ERROR = 0.1  # pixels of the detail image
ASSUMED_ERROR = 10.0  # likewise
INDEPENDENT = 12.0  # samples in a patch whose noise is independent
RAGGED = 0.12  # of the gradients' power across an edge: what noise alone puts along it
COARSE = 4  # by how much the images are reduced for a wide search
RIVAL = 0.75  # the share of the best correlation that another place may reach


@dataclass(frozen=True, eq=False)
class Host:
    """A frame whose points are to be found in others."""

    detail: Detail
    pixels: np.ndarray  # int (GRID * GRID, 2) column and row of each point
    spread: np.ndarray  # (GRID * GRID, 2, 2) the covariance of its shift, for unit noise

    @classmethod
    def of(cls, detail: Detail) -> Self:
        """With the best corner (Shi and Tomasi, 1994) of each cell."""
        image = detail.filled
        strength = cv2.cornerMinEigenVal(image, PATCH) * (detail.inside(PATCH + 1) > 0)
        edges = [np.linspace(PATCH, side - PATCH, GRID + 1).astype(int) for side in image.shape]
        cells = product(*(pairwise(each.tolist()) for each in edges))
        pixels = np.array(
            [
                np.add(cv2.minMaxLoc(strength[top:bottom, left:right])[3], (left, top))
                for (top, bottom), (left, right) in cells
            ]
        )
        dx, dy = (cv2.Sobel(image, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        products = cv2.blur(cv2.merge([dx * dx, dx * dy, dy * dy]), (2 * PATCH + 1,) * 2)
        xx, xy, yy = products[tuple(pixels.T[::-1])].T / np.maximum(_patches(image, pixels)[1], 1)
        tensor = np.array([[xx, xy], [xy, yy]], float).transpose(2, 0, 1)
        power, axes = np.linalg.eigh(tensor)
        power[:, 0] = np.maximum(power[:, 0] - RAGGED * power[:, 1], RAGGED**3 * power[:, 1])
        return cls(detail, pixels, axes / (INDEPENDENT * (power[:, None] + 1e-4)) @ axes.mT)

    @cached_property
    def points(self) -> np.ndarray:
        """The points in the frame's plane."""
        return project(self.detail.to_plane, self.pixels.astype(float))

    @cached_property
    def usable(self) -> np.ndarray:
        return self.detail.inside(PATCH)[tuple(self.pixels.T[::-1])] > 0

    @cached_property
    def patches(self) -> np.ndarray:
        return _patches(self.detail.filled, self.pixels)[0]


def mesh_over(shape: tuple[int, ...]) -> np.ndarray:
    """The nodes (MESH * MESH, 2) in a frame's plane at which a guess is given: edge to edge."""
    y, x = (np.linspace(-0.5, side - 0.5, MESH) for side in shape)
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


def follow(host: Host, target: Detail, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Where the host's points lie in the target's plane, and the whitening of each.

    `guess` has the place in the target's plane of each node of the host's mesh; if it is NaN,
    any modest shift is sought. Points that were not found are NaN; and if too few were, the frames
    do not match and the result is None.
    """
    if blind := bool(np.isnan(guess).all()):
        guess = project(host.detail.to_plane, mesh_over(host.detail.image.shape))
    nodes = np.nan_to_num(project(target.from_plane, guess), nan=-1e4).clip(-1e4, 1e4)
    nodes = nodes.reshape(MESH, MESH, 2).astype(np.float32)
    found = None if blind else _follow(host, target, nodes, np.zeros(2))
    if found is None and (shift := _wide_search(host, target, nodes)) is not None:
        found = _follow(host, target, nodes, shift)
    return found


def assumed(host: Host, to_target: np.ndarray, target: Detail) -> tuple[np.ndarray, np.ndarray]:
    """What stands in for a match that failed: the word of a matrix between the planes, weakly."""
    seen = project(to_target, host.points).astype(np.float32)
    within = project(target.from_plane, seen) / target.image.shape[::-1]
    seen[(abs(within - 0.5) > 0.75).any(axis=1)] = np.nan
    whitening = np.eye(2, dtype=np.float32) / np.float32(ASSUMED_ERROR * target.to_plane[0, 0])
    return seen, np.tile(whitening, (GRID**2, 1, 1))


def _follow(
    host: Host, target: Detail, nodes: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    warped, where = _warped(target, nodes, host.detail.image.shape, shift)
    inside = warped.inside(PATCH)
    tried = np.flatnonzero(host.usable & (inside[tuple(host.pixels.T[::-1])] > 0))
    if len(tried) < LEAST_POINTS:
        return None
    start = host.pixels[tried].astype(np.float32)
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02
    end = cv2.calcOpticalFlowPyrLK(
        *(host.detail.filled, warped.filled, start, start.copy()),
        winSize=(2 * PATCH + 1,) * 2,
        maxLevel=LEVELS,
        criteria=stop,
    )[0]
    end = end.clip(0, np.array(inside.shape[::-1], np.float32) - 1)
    patches, spread = host.patches[tried], host.spread[tried]
    correlation = (patches * _patches(warped.filled, end)[0]).sum(axis=1)
    good = (correlation > LEAST_CORRELATION) & (inside[tuple(end.round().astype(int).T[::-1])] > 0)
    good[good] = _like_their_neighbours(tried[good], (end - start)[good])
    if good.sum() < max(LEAST_POINTS, LEAST_SHARE * len(tried)):
        return None
    steps = np.array([(0, 0), (1, 0), (0, 1)], np.float32)
    places = project(target.to_plane, sampled(where, end[good, None] + steps))
    stretch = (places[:, 1:] - places[:, :1]).swapaxes(1, 2)
    noise = 2 * (1 - correlation[good].clip(max=1))[:, None, None]
    covariance = stretch @ (noise * spread[good] + LEAST_ERROR**2 * np.eye(2)) @ stretch.mT
    covariance += np.square(LEAST_ERROR / 2 * target.to_plane[0, 0]) * np.eye(2)
    seen = np.full((GRID**2, 2), np.nan, np.float32)
    whitening = np.zeros((GRID**2, 2, 2), np.float32)
    seen[tried[good]] = places[:, 0]
    whitening[tried[good]] = np.linalg.inv(np.linalg.cholesky(covariance))
    return seen, whitening


def _warped(
    target: Detail, nodes: np.ndarray, shape: tuple[int, ...], shift: np.ndarray
) -> tuple[Detail, np.ndarray]:
    """The target on the host's pixels moved by `shift`, and where each of those lies in it."""
    scale = (MESH - 1) / np.array(shape[::-1])
    to_mesh = np.column_stack([np.diag(scale), (shift + 0.5) * scale])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    where = np.dstack(
        [
            cv2.warpAffine(part, to_mesh, shape[::-1], None, flags, cv2.BORDER_REPLICATE)
            for part in cv2.split(nodes)
        ]
    )
    image = target.filled
    middle = nodes[MESH // 2, MESH // 2 : MESH // 2 + 2]
    if 1.4 < (zoom := np.hypot(*(middle[1] - middle[0])) * scale[0]) < 8:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 * zoom)
    image = cv2.remap(image, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    shown = cv2.remap(target.image, where, None, cv2.INTER_NEAREST)
    return Detail(image * (shown > 0), np.eye(3)), where


def _wide_search(host: Host, target: Detail, nodes: np.ndarray) -> np.ndarray | None:
    """The shift of the whole guess, within a quarter of the frame, if no other fits as well."""
    warped = _warped(target, nodes, host.detail.image.shape, np.zeros(2))[0]
    own, other = (
        cv2.resize(each.filled, None, None, 1 / COARSE, 1 / COARSE, cv2.INTER_AREA)
        - np.float32(128)
        for each in (host.detail, warped)
    )
    reach = max(own.shape) // 4
    scores = cv2.matchTemplate(np.pad(other, reach), own, cv2.TM_CCORR)
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    summits = np.sort(scores[scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))])
    if len(summits) > 1 and summits[-2] >= RIVAL * summits[-1]:
        return None
    return COARSE * (np.array([column, row], float) - reach)


def sampled(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _patches(image: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every other pixel of each patch, less its mean and at length 1; and its variance."""
    offsets = np.mgrid[-PATCH : PATCH + 1 : 2, -PATCH : PATCH + 1 : 2].reshape(2, -1).T
    values = sampled(image, (centres[:, None] + offsets).astype(np.float32)).astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    power = np.square(values).sum(axis=1)
    return values / np.sqrt(power + 1)[:, None], power / len(offsets)


def _like_their_neighbours(cells: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Which shifts agree with at least three of the eight cells around theirs."""
    field = np.full((GRID + 2, GRID + 2), np.nan, complex)
    rows, columns = np.divmod(cells, GRID)
    field[rows + 1, columns + 1] = own = shifts @ (1, 1j)
    down, across = np.indices((3, 3)).reshape(2, -1, 1)
    return (abs(field[rows + down, columns + across] - own) < STRAY).sum(axis=0) > 3
