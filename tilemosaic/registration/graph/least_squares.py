"""Gauss-Newton steps on the matrices of all the nodes at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from tilemosaic.geometry.matrices import GENERATORS, Model, jacobian, project, similarity
from tilemosaic.registration.graph.fits import changed, lengths, motions
from tilemosaic.registration.links import Links

if TYPE_CHECKING:
    from scipy.sparse.linalg import SuperLU

LARGEST_STEP = 0.4  # of a turn in radians, or of a zoom, shear or tilt
CLIMB = 0.3  # the expected spread of the logarithm of a camera's height
LEAST_TILT = 0.005  # nodes are taken to depart from square on by at least this much


@dataclass(frozen=True, eq=False)
class Term:
    """Residuals in standard deviations, and how they follow small changes of their nodes."""

    nodes: np.ndarray  # (rows, nodes of a row)
    residuals: np.ndarray  # (rows, residuals of a row)
    slopes: np.ndarray  # (rows, residuals of a row, nodes of a row x changes)

    def weighted(self, weights: np.ndarray) -> "Term":
        """With a weight for each row (rows, 1), or for each residual."""
        root = np.sqrt(weights)
        return Term(self.nodes, self.residuals * root, self.slopes * root[..., None])

    def between_nodes(self) -> "Term":
        """Of a term of links, only what a change of one node against the other could explain."""
        basis = np.linalg.qr(self.slopes[..., self.slopes.shape[2] // 2 :])[0].swapaxes(1, 2)
        return Term(self.nodes, (basis @ self.residuals[..., None])[..., 0], basis @ self.slopes)

    @property
    def misfit(self) -> np.ndarray:
        """The root mean square of each row."""
        return np.sqrt(np.square(self.residuals).mean(axis=1))


@dataclass(frozen=True, eq=False)
class NodePoses:
    """Where the nodes lie. A change of a node acts in the map, about the node's own centre and in
    units of its own size, which keeps the equations well scaled however long the survey.
    """

    matrices: np.ndarray  # (nodes, 3, 3)
    boxes: np.ndarray
    model: Model

    @cached_property
    def _discs(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the radius of each node in the map."""
        low, high = self.boxes[:, None, :2], self.boxes[:, None, 2:]
        zoom = np.sqrt(abs(np.linalg.det(jacobian(self.matrices, (low + high) / 2))))
        radius = np.maximum(zoom * lengths(high - low) / 2, 1e-9)
        return project(self.matrices, (low + high) / 2)[:, 0], radius[:, 0]

    @property
    def radii(self) -> np.ndarray:
        return self._discs[1]

    def freedom(self, movable: np.ndarray) -> np.ndarray:
        """Every change (nodes, changes) of the nodes that are `movable`."""
        return np.repeat(movable[:, None], len(GENERATORS[self.model]), axis=1)

    @cached_property
    def _from_unit(self) -> np.ndarray:
        centre, radius = self._discs
        return similarity(centre[:, 0], centre[:, 1], zoom=radius)

    def motions(self, nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """How map points (rows, n, 2) move with their `nodes` (rows,): (rows, n, 2, changes)."""
        centre, radius = (part[nodes, None] for part in self._discs)
        unit = (points - centre) / radius[..., None]
        return radius[..., None, None] * motions(unit, self.model)

    def link_term(self, links: Links) -> Term:
        """The gaps at the ties, in the first node's plane: in the map, shrinking would pay."""
        first, second = links.pairs.T
        back = np.linalg.inv(self.matrices)[first]
        points = project(self.matrices[second], links.ties[:, 1])
        gaps = (project(back, points) - links.ties[:, 0]) / links.error[:, None, None]
        moves = np.concatenate([-self.motions(first, points), self.motions(second, points)], -1)
        slopes = (jacobian(back, points) / links.error[:, None, None, None]) @ moves
        rows = len(links), 2 * links.ties.shape[2]
        return Term(links.pairs, gaps.reshape(rows), slopes.reshape(*rows, slopes.shape[-1]))

    def square_on_term(self) -> Term:
        """Each node's shear and tilt. Links alone leave those of the whole map free."""
        count, changes = len(self.matrices), len(GENERATORS[self.model])
        back = np.linalg.inv(self.matrices) @ self._from_unit
        (a, b), (c, d) = jacobian(back, np.zeros((1, 2)))[:, 0].transpose(1, 2, 0)
        c, d = np.sign(a * d - b * c) * np.array([c, d])  # mirroring is not shear
        shear = (a - d + 1j * (c + b)) / (a + d + 1j * (c - b))
        departures = np.column_stack([shear.real, shear.imag, back[:, 2, :2] / back[:, 2, 2:]])
        departures = departures[:, : changes - 4]
        # A level camera holds a long strip straight; an oblique one is left as it is.
        usual = max(2 * np.sqrt(np.square(departures).mean()), LEAST_TILT)
        slopes = np.broadcast_to(np.eye(changes)[4:] / usual, (count, changes - 4, changes))
        return Term(np.arange(count)[:, None], -departures / usual, slopes)

    def even_scale_term(self, component: np.ndarray) -> Term:
        """Each node's scale against its component's. Along a straight line, links can hardly tell
        a camera that looks ahead from one that climbs; it is far likelier to hold its height.
        """
        zoom = np.log(self.radii / lengths(self.boxes[:, 2:] - self.boxes[:, :2]))
        zoom -= (np.bincount(component, zoom) / np.bincount(component).clip(1))[component]
        slopes = np.broadcast_to(np.eye(8)[3] / CLIMB, (len(zoom), 1, 8))
        return Term(np.arange(len(zoom))[:, None], zoom[:, None] / CLIMB, slopes)

    def regularised(self, terms: Sequence[Term]) -> list[Term]:
        """With what the model needs besides `terms` to have one solution."""
        return [*terms, self.square_on_term()] if len(GENERATORS[self.model]) > 4 else list(terms)

    def improved(self, terms: Sequence[Term], free: np.ndarray) -> tuple["NodePoses", float]:
        """One step in the changes that are `free` (nodes, changes), and its fall in chi-square."""
        step, fall = NormalEquations.of(self.regularised(terms), free).solve()
        step *= LARGEST_STEP / max(abs(step[:, 2:]).max(initial=0), LARGEST_STEP)
        step = np.pad(step, ((0, 0), (0, 8 - step.shape[1])))
        change = similarity(step[:, 0], step[:, 1], step[:, 2], np.exp(step[:, 3]))
        change = change @ changed(step[:, 4:] @ GENERATORS["homography"][4:])
        # Adding the difference leaves whatever did not change exactly as it was.
        unit = np.linalg.solve(self._from_unit, self.matrices)
        matrices = self.matrices + self._from_unit @ (change - np.eye(3)) @ unit
        return NodePoses(matrices, self.boxes, self.model), fall


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """The sparse normal equations of some terms, factorised."""

    free: np.ndarray  # (nodes, changes) which are unknown
    factors: "SuperLU"
    gradient: np.ndarray  # downhill, for each unknown

    @classmethod
    def of(cls, terms: Sequence[Term], free: np.ndarray) -> Self:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        size = int(free.sum())
        unknown = np.full(free.shape, size, np.int32)  # what is held goes to a spare row and column
        unknown[free] = np.arange(size)
        gradient, entries = np.zeros(size + 1), []
        for term in terms:
            index = unknown[term.nodes].reshape(len(term.nodes), term.slopes.shape[2])
            across = term.slopes.swapaxes(1, 2)
            pulls = across @ term.residuals[..., None]
            gradient -= np.bincount(index.ravel(), pulls.ravel(), size + 1)
            blocks = np.broadcast_arrays(across @ term.slopes, index[:, :, None], index[:, None, :])
            entries.append([part.ravel() for part in blocks])
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        normal = sparse.csc_array((values, (rows, columns)), (size + 1, size + 1))[:size, :size]
        # The bending of a long chain is nearly free, so only a trace of damping is harmless.
        normal = sparse.csc_array(normal + sparse.diags_array(1e-15 * normal.diagonal() + 1e-12))
        factors = splu(
            normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        return cls(free, factors, gradient[:size])

    def solve(self) -> tuple[np.ndarray, float]:
        """The Gauss-Newton step (nodes, changes), and the fall in chi-square that it promises."""
        step = np.zeros(self.free.shape)
        step[self.free] = self.factors.solve(self.gradient)
        return step, float(step[self.free] @ self.gradient)

    @property
    def log_determinant(self) -> float:
        return float(np.log(abs(self.factors.U.diagonal())).sum())
