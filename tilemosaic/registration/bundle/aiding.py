"""Navigation and ground control for one set of cameras: they shape it, level it and place it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tilemosaic.geometry.navigation import Control
from tilemosaic.registration.bundle import levelling, priors
from tilemosaic.registration.bundle.adjustment import Bundle, Prior, Rows
from tilemosaic.registration.bundle.cameras import Similarity
from tilemosaic.registration.bundle.control import BAR_ERROR, CONTROL_ERROR
from tilemosaic.registration.bundle.heights import ground_under, sound_points
from tilemosaic.registration.graph.fits import as_complex

LONG_TRACK = 5.0  # the spread of the fixes, in their errors, from which they turn and scale a map


@dataclass(frozen=True, eq=False)
class Aiding:
    """One row for each camera; NaN where nothing is known."""

    number: np.ndarray  # of the frame, as control names it
    place: np.ndarray  # east + i north, in metres
    look: np.ndarray  # the direction of the view or of the picture's top, likewise
    up: np.ndarray  # (cameras, 3) in the camera's axes
    depth: np.ndarray  # metres
    altitude: np.ndarray
    position_error: float
    heading_error: float
    share: float  # the weight of one camera's reading, where an independent one has 1
    control: Control | None

    @property
    def shape_priors(self) -> list[Prior]:
        """Those that need no scale and no vertical, and so can guide the solve from its start."""
        wanted = {
            partial(priors.attitude, self.up, self.share): len(self.up),
            partial(priors.depth, self.depth, self.share): np.isfinite(self.depth).sum() - 2,
            partial(priors.altitude, self.altitude, self.share): (self.altitude > 0).sum(),
            partial(priors.heading, self.look, self.heading_error, self.share): np.isfinite(
                self.look
            ).sum(),
        }
        return [prior for prior, count in wanted.items() if count > 2]

    def survey_priors(self, bundle: Bundle) -> list[Prior]:
        """Those of positions, surveyed points and scale bars."""
        level, found = self.levelling(bundle), list[Prior]()
        if self.has_track:
            found.append(partial(self._fixes, level))
        if self.control and len(np.unique(self.control.mark_point[self._surveyed_marks])) > 2:
            found.append(partial(self._points, level))
        if len(self._bars) > 1:
            found.append(self._scale_bars)
        return found

    @property
    def has_track(self) -> bool:
        places = self.place[np.isfinite(self.place)]
        return len(places) > 2 and bool(np.std(places) > LONG_TRACK * self.position_error)

    def levelling(self, bundle: Bundle) -> np.ndarray:
        """The rotation that makes z vertical; none where the map need not be level."""
        cameras, marks, evidence = bundle.cameras, self._surveyed_marks, []
        if self.has_track:
            metres = abs(self._on_track(bundle, np.eye(3))[0])
            evidence += [levelling.by_heights(cameras, self.depth / metres)]
            evidence += [levelling.by_turns(cameras, self.up)]
        if self.control and len(np.unique(self.control.mark_point[marks])) > 2:
            points = self._marked(bundle, marks)[1]
            surveyed = self.control.position[self.control.mark_point[marks]]
            factor = priors.fit_similarity(as_complex(points), as_complex(surveyed), CONTROL_ERROR)[
                0
            ]
            known, metres = np.isfinite(surveyed[:, 2]), abs(factor)
            # Heights that are all the same were not measured.
            if len(np.unique(surveyed[known, 2])) > 1:
                heights = surveyed[known, 2] / metres
                evidence += [levelling.by_control(points[known], heights, CONTROL_ERROR / metres)]
        return levelling.levelling(evidence, sound_points(bundle)[:, :3]) if evidence else np.eye(3)

    def to_map(self, bundle: Bundle) -> Similarity:
        """What levels the cameras and, if there is a track, lays them on it."""
        level = Similarity(1.0, self.levelling(bundle), np.zeros(3))
        if not self.has_track:
            return level
        return level.then(Similarity.level(*self._on_track(bundle, level.rotation)))

    def _on_track(self, bundle: Bundle, level: np.ndarray) -> tuple[complex, complex]:
        known = np.isfinite(self.place)
        track = as_complex(bundle.cameras.position[known] @ level.T)
        return priors.fit_similarity(track, self.place[known], self.position_error)[:2]

    def _fixes(self, level: np.ndarray, bundle: Bundle) -> Rows:
        known = np.flatnonzero(np.isfinite(self.place))
        return priors.surveyed(
            *(bundle, known, bundle.cameras.position[known], self.place[known]),
            levelling=level,
            least_error=self.position_error,
            share=self.share,
        )

    def _points(self, level: np.ndarray, bundle: Bundle) -> Rows:
        assert self.control
        point = self.control.mark_point[self._surveyed_marks]
        return priors.surveyed(
            *(bundle, *self._marked(bundle, self._surveyed_marks)),
            as_complex(self.control.position[point]),
            levelling=level,
            least_error=CONTROL_ERROR,
            share=1 / np.bincount(point)[point],
        )

    def _scale_bars(self, bundle: Bundle) -> Rows:
        assert self.control
        points, marks = self.control.bar_points[self._bars], self._marks
        first = (self.control.mark_point[marks] == points[..., None]).argmax(axis=2)
        camera, ends = self._marked(bundle, marks[first.ravel()])
        metres = self.control.bar_length[self._bars]
        return priors.scale_bars(
            bundle, camera.reshape(-1, 2), ends.reshape(-1, 2, 3), metres, BAR_ERROR
        )

    def _marked(self, bundle: Bundle, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The camera of each mark, and the point that it shows."""
        assert self.control
        camera = (self.control.mark_frame[marks, None] == self.number).argmax(axis=1)
        return camera, ground_under(bundle, camera, self.control.mark_pixel[marks, None])[:, 0]

    @property
    def _marks(self) -> np.ndarray:
        """Those that lie in these cameras' frames."""
        frames = self.control.mark_frame if self.control else np.empty(0, int)
        return np.flatnonzero(np.isin(frames, self.number))

    @property
    def _surveyed_marks(self) -> np.ndarray:
        if not self.control:
            return self._marks
        used = np.isfinite(self.control.position[:, 0]) & ~self.control.check
        return self._marks[used[self.control.mark_point[self._marks]]]

    @property
    def _bars(self) -> np.ndarray:
        if not self.control:
            return self._marks
        marked = self.control.mark_point[self._marks]
        return np.flatnonzero(np.isin(self.control.bar_points, marked).all(axis=1))
