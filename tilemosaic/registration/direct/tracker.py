"""Tracking: each frame is aligned to the fusion of those before it.

Speckle makes every frame-to-frame estimate noisy, and a chain adds that noise up; a running map is
nearly free of it. The map is drawn anew in the plane of a recent frame every so often. That bounds
the cost, and leaves a trail of submaps for closing loops.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import Model, jacobian, project
from tilemosaic.registration.direct.majority import by_majority
from tilemosaic.registration.direct.pyramid import Pyramid, pixel_sizes, pyramid, structure_in
from tilemosaic.registration.direct.search import candidates
from tilemosaic.registration.direct.submap import Fit, Submap
from tilemosaic.registration.graph.fits import fit as fit_points
from tilemosaic.warp.scanline import bounds, place_outline

SUBMAP_FRAMES = 48
MARGIN = 0.3  # of a frame's size: how far it may move within one submap
CARRIED = 0.5  # the share of its weight that the old map keeps in the new one
CONVINCING = 8.0  # the evidence for a fit that started from a guess; noise reaches 5
FADED = 5.5  # the same for the mean of several; that of noise is 2
PATTERN = 0.25  # a correlation; the rings and noise of real sonars reached 0.23 by themselves
FAINT = 0.3  # a correlation below which the motion is averaged over a few frames
AFTER_SEARCH = (0.25, 0.7)  # bounds of the correlation asked of the best of thousands of places
EXPLAINED = 0.6  # of a frame's structure; what is fixed to the sensor alone explains less
DOUBT = 0.7  # a fit this far below the recent ones may be a false one, so search as well
DECISIVE, JERK = 0.45, 0.08  # the lead in strength that outweighs a change of stride; in sizes
SEARCH_TURN = np.radians(20)
LARGEST_ZOOM = 1.5  # from one frame to the next


@dataclass(eq=False)
class Stretch:
    """The frames of one submap."""

    previous: "tuple[int, np.ndarray] | None"  # the last frame before it, and that frame's pose
    frames: list[int] = field(default_factory=list)
    poses: list[np.ndarray] = field(default_factory=list)  # to the submap's plane
    correlations: list[float] = field(default_factory=list)


class Trail:
    """A running map, and the motion on it."""

    def __init__(self, index: int, detail: Pyramid, sizes: tuple[float, ...], model: Model) -> None:
        self.sizes, self.model = sizes, model
        self._evidence = 0.0  # of the recent fits
        self.to_start = np.eye(3)  # from the map's plane to that of the trail's first frame
        self.length = 0
        self.usual = 0.0  # the recent correlation
        self._strength = 0.0  # the same as Fisher's z
        self._contested = False  # something large moves across the ground
        self.proven = False  # it follows a scene, and not a faint pattern of the sensor's own
        self._motion, self._stride = np.eye(3), np.zeros((1, 2))  # the last step; the usual one
        self._begin(detail, None)
        self._add(index, detail, np.eye(3), np.nan)

    @property
    def pose(self) -> np.ndarray:
        """Of the last frame, in the plane of the trail's first."""
        return self.to_start @ self.stretch.poses[-1]

    def locate(self, index: int, detail: Pyramid, structure: float, *, widely: bool) -> Fit | None:
        last = self.stretch.poses[-1]
        guess = last @ self._motion if index == self.stretch.frames[-1] + 1 else last
        # Coarse levels cannot tell two motions apart, and would pull towards the crisper one.
        fit = self._map.fit(detail[-1:] if self._contested else detail, guess, self.model)
        least = EXPLAINED * structure - 0.03
        holds = self._convinces(fit) and self._is_plausible(fit, detail)
        holds &= self._contested or fit.correlation > least
        # A slip by a whole tile of a floor still correlates well, so a first step is never trusted.
        doubtful = not (holds and fit.strength > DOUBT * (self._strength or np.inf))
        if widely and doubtful:
            found, better = self._sought(detail, fit if holds else None)
            enough = found.holds(float(np.clip(2 * least, *AFTER_SEARCH)))
            if better and enough and self._is_plausible(found, detail):
                fit, holds = found, True
        if holds and (doubtful or self._contested) and fit.correlation > FAINT:
            fit, self._contested = by_majority(self._map, detail, fit, self.model)
        return fit if holds and fit.correlation > DOUBT**3 * self.usual - FAINT / 6 else None

    def _sought(self, detail: Pyramid, fit: Fit | None) -> tuple[Fit, bool]:
        """The best of all places, and whether it is clearly better than the `fit` at hand."""
        last, outline = self.stretch.poses[-1], detail[-1].outline
        fits = candidates(self._map, detail, last, self.model, turn=SEARCH_TURN, reach=np.inf)
        if not self._map.repeats:
            found = max(fits, key=Fit.merit)
            return found, fit is None or found.strength > 1.1 * fit.strength
        # A lens or a tilt makes the nearest tile fit best, so the usual stride has a say too.
        middle, size = outline.mean(axis=0, keepdims=True), np.ptp(outline, axis=0).max()
        expected = project(last, middle + self._stride)

        def likelihood(each: Fit) -> float:
            surprise = np.linalg.norm(project(each.pose, middle) - expected) / (JERK * size)
            return each.strength - DECISIVE * min(float(surprise) ** 2, 1)

        found = max(fits, key=likelihood)
        return found, fit is None or likelihood(found) > likelihood(fit)

    def extend(self, index: int, detail: Pyramid, fit: Fit) -> Iterator[tuple[Stretch, Submap]]:
        """Add a located frame; yields the submap that it ends, if it does."""
        pose, last = fit.pose, self.stretch.poses[-1]
        follows = index == self.stretch.frames[-1] + 1
        motion = np.linalg.solve(last, pose) if follows else np.eye(3)
        if follows and self.length > 2 and fit.correlation < FAINT:  # one step is mostly noise
            outline, share = detail[-1].outline, max(fit.correlation / FAINT, 0.3)
            blend = project(self._motion + share * (motion - self._motion), outline)
            motion = fit_points(outline[None], blend[None], self.model)[0]
        self._motion, middle = motion, detail[-1].outline.mean(axis=0, keepdims=True)
        self._stride += (project(motion, middle) - middle - self._stride) / min(self.length, 5)
        self._evidence += (fit.evidence - self._evidence) * (0.2 if self.usual else 1)
        self._strength += (fit.strength - self._strength) * (0.2 if self.usual else 1)
        self.usual += (fit.correlation - self.usual) * (0.2 if self.usual else 1)
        if len(self.stretch.frames) >= SUBMAP_FRAMES or not self._has_room(detail, pose):
            yield self.finished()
            back, old = np.linalg.inv(pose), self._map
            self._begin(detail, (self.stretch.frames[-1], back @ last), (old, back))
            self.to_start, pose = self.to_start @ pose, np.eye(3)
        self._add(index, detail, pose, fit.correlation)
        if not self.proven:
            outline = detail[-1].outline
            moved = np.hypot(*(project(self.pose, outline) - outline).mean(axis=0))
            self.proven = self.usual > PATTERN or moved > MARGIN / 2 * np.ptp(outline, axis=0).max()

    def finished(self) -> tuple[Stretch, Submap]:
        """The present stretch, and the fusion of its own frames alone."""
        levels = []
        for level, carried in zip(self._map.levels, self._carried, strict=True):
            own = level.sums - carried
            own *= own[0] > 1e-4 * level.sums[0]
            levels.append(replace(level, sums=own).cropped())
        return self.stretch, Submap(tuple(levels))

    def _begin(
        self,
        detail: Pyramid,
        previous: tuple[int, np.ndarray] | None,
        old: tuple[Submap, np.ndarray] | None = None,
    ) -> None:
        outline = detail[-1].outline
        margin = MARGIN * np.ptp(outline, axis=0).max()
        self._room = (*(outline.min(axis=0) - margin), *(outline.max(axis=0) + margin))
        self._map, self.stretch = Submap.empty(outline, margin, self.sizes), Stretch(previous)
        if old:
            self._map.add(old[0].as_frame(CARRIED), old[1])
        self._carried = [level.sums.copy() for level in self._map.levels]

    def _add(self, index: int, detail: Pyramid, pose: np.ndarray, correlation: float) -> None:
        self._map.add(detail, pose)
        self.stretch.frames.append(index)
        self.stretch.poses.append(pose)
        self.stretch.correlations.append(correlation)
        self.length += 1

    def _has_room(self, detail: Pyramid, pose: np.ndarray) -> bool:
        left, top, right, bottom = bounds(place_outline(detail[-1].outline, pose))
        room = self._room
        return left > room[0] and top > room[1] and right < room[2] and bottom < room[3]

    def _convinces(self, fit: Fit) -> bool:
        """Where the scene has faded little by little, the frames before lend their evidence."""
        faded = FADED < self._evidence < 2 * CONVINCING
        return fit.evidence > (FADED / 2 if faded else CONVINCING)

    def _is_plausible(self, fit: Fit, detail: Pyramid) -> bool:
        """A free model can shrink or fold a frame onto a patch that happens to look alike."""
        (a, b, _), (c, d, _), (g, h, _) = fit.pose.tolist()
        if not g and not h and abs(a * a + c * c - 1) + abs(b * b + d * d - 1) < 0.1:
            return True
        stretches = np.linalg.svd(jacobian(fit.pose, detail[-1].outline), compute_uv=False)
        return bool(abs(np.log(stretches)).max() < 2 * np.log(LARGEST_ZOOM))


class Tracker:
    """Follows frames in order. Where one fits nowhere, a new trail may start from it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.trail: Trail | None = None
        self.submaps: list[tuple[Stretch, Submap]] = []  # those that have ended; the caller's own
        self._newcomer: Trail | None = None  # a single frame, which no other has matched yet
        self._unproven: list[tuple[Stretch, Submap]] = []
        self._misses = 0

    def add(self, index: int, frame: Frame) -> Fit | None:
        """The frame's fit on `trail`, or None if it matches nothing yet."""
        known = self.trail or self._newcomer
        sizes = known.sizes if known else pixel_sizes(frame.sensor)
        detail = pyramid(frame, sizes)
        if np.isnan(structure := structure_in(detail[-1].samples)):
            return None
        # Over a featureless stretch, searching for every frame would be most of the cost.
        widely = self._misses < 3 or self._misses % 4 == 0
        for trail in filter(None, (self.trail, self._newcomer)):
            if fit := trail.locate(index, detail, structure, widely=widely):
                if trail is not self.trail:
                    self.finish()
                self._unproven.extend(trail.extend(index, detail, fit))
                if trail.proven:
                    self.submaps += self._unproven
                    self._unproven = []
                self.trail, self._newcomer, self._misses = trail, None, 0
                return fit
        self._newcomer = Trail(index, detail, sizes, self.model)
        self._misses += 1
        return None

    def finish(self) -> list[tuple[Stretch, Submap]]:
        """End the present trail. Its frames are left out unless it has proved itself."""
        if self.trail and self.trail.proven:
            self.submaps.append(self.trail.finished())
        self.trail, self._unproven = None, []
        return self.submaps
