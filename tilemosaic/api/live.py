"""A mosaic that grows one frame at a time, in memory: the real-time use of Kim et al. (2008)."""

from math import prod
from typing import TYPE_CHECKING, Literal

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.views import View, warped
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Lattice, Window
from tilemosaic.geometry.matrices import Model, similarity
from tilemosaic.geometry.projection import Projection
from tilemosaic.geometry.sensor import Polar, Sensor
from tilemosaic.photometry.light import Light
from tilemosaic.pipeline.settings import ModelChoice, Settings
from tilemosaic.readers.arrays.memory import as_frame
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.treatment import Treatment
from tilemosaic.registration.direct.tracker import Tracker, Trail
from tilemosaic.warp.heights import Heights

if TYPE_CHECKING:
    import xarray as xr

TILE = 256


class LiveMosaic:
    """Registers and fuses each frame as it comes, at a cost that does not grow.

    It closes no loops, levels no light and refines nothing; `run` does those afterwards. If the
    track is lost for good, a new piece starts to the right of the mosaic.

    Parameters
    ----------
    sensor
        The geometry of frames that are given as bare arrays. Default: what `open_frames` makes of
        the first one, which is a rendered sonar fan or a plain picture.
    resolution
        The side of a pixel in metres, for a polar sonar.
    scale
        In its place: mosaic pixels for each frame pixel.
    model
        How frames may move. Default: rigid for a sonar, and similarity for a camera.
    blend
        ``"map"`` fades each frame out at its edge; ``"msnr"`` and ``"mean"`` are plain averages.

    References
    ----------
    .. [1] K. Kim, N. Neretti and N. Intrator, "MAP fusion method for superresolution of images
       with locally varying pixel quality", Int. J. Imaging Syst. Technol. 18, 2008.

    Examples
    --------
    >>> from skimage.data import gravel
    >>> live = LiveMosaic()
    >>> for left in 0, 10, 20:
    ...     pose = live.add(gravel()[:128, left : left + 128])
    >>> round(pose[0, 2])
    20
    >>> live.mosaic().dims
    ('y', 'x')
    """

    def __init__(
        self,
        sensor: Sensor | None = None,
        *,
        resolution: float | None = None,
        scale: float = 1.0,
        model: ModelChoice = "auto",
        blend: Literal["map", "msnr", "mean"] = "map",
    ) -> None:
        Settings(
            resolution=resolution, scale=None if resolution else scale, model=model, blend=blend
        )
        self.sensor, self.frames = sensor, 0
        self._options, self._blend = (resolution, scale, model), Blend(blend)
        self._tiles: dict[Window, np.ndarray] = {}  # the weight, and the weighted sums
        self._trail: Trail | None = None
        self._tracker: Tracker
        self._treatment = Treatment()
        self._first: Frame | None = None
        self._unmatched: Frame | None = None
        self._to_map = np.eye(3)

    def add(self, frame: Frame | np.ndarray) -> np.ndarray | None:
        """Register one frame and fuse it.

        Parameters
        ----------
        frame
            One of `open_frames`, or samples (rows, columns) or (rows, columns, bands).

        Returns
        -------
        numpy.ndarray or None
            The matrix (3, 3) from the frame's plane to the map; None if the frame is blank, or
            matches nothing yet.
        """
        self.frames += 1
        if _is_blank(frame.samples if isinstance(frame, Frame) else np.asarray(frame)):
            return None
        if not isinstance(frame, Frame):
            frame = self._as_frame(np.asarray(frame))
        if self._first is None:
            self._start(frame)
            return self._fuse(frame, self._to_map)
        if (trail := self._track(frame)) is None:
            self._unmatched = frame
            return None
        if trail is not self._trail and self._unmatched is not None:
            self._fuse(self._unmatched, self._make_room(frame.sensor))
        self._trail, self._unmatched = trail, None
        return self._fuse(frame, self._to_map @ trail.pose)

    def mosaic(self) -> "xr.DataArray":
        """The mosaic so far.

        Returns
        -------
        xarray.DataArray
            (y, x) or (band, y, x) in the frames' units, with NaN where nothing was seen.
        """
        import xarray as xr

        if not self._tiles:
            raise InputError("The live mosaic has no frames yet. Add one first.")
        window = self._window()
        bands = len(next(iter(self._tiles.values()))) - 1
        picture = np.full((bands, *window.shape), np.nan, np.float32)
        for tile, sums in self._tiles.items():
            weight, total = sums[0], sums[1:]
            np.divide(total, weight, out=picture[:, *tile.within(window)], where=weight > 0)
        x, y = self._lattice.centres(window)
        whole = xr.DataArray(picture, {"x": x, "y": y}, ("band", "y", "x"), name="mosaic")
        return whole if bands > 1 else whole[0]

    def _as_frame(self, array: np.ndarray) -> Frame:
        if self.sensor is None:
            opened = open_frames(array[None])
            self.sensor, self._treatment = opened.sensors[0], opened.treatments[0]
        sensor, bands = self.sensor, np.atleast_3d(array).shape[2]
        alpha = bands in (2, 4) and bands > sensor.bands
        samples = self._treatment.apply(as_frame(array, alpha=alpha))
        if samples.shape[:2] != sensor.shape or samples.size != prod(sensor.shape) * sensor.bands:
            raise InputError(
                f"The frame has the shape {array.shape}, and its sensor {sensor.shape}."
            )
        return Frame(samples, sensor)

    def _track(self, frame: Frame) -> Trail | None:
        """The trail on which a frame was placed."""
        if self._trail is None and self._unmatched is not None and self._first is not None:
            # A tracker forgets a lone frame at the next miss, but the first is on the map already.
            retry = Tracker(self._tracker.model)
            retry.add(0, self._first)
            if retry.add(self.frames - 1, frame):
                self._tracker, self._unmatched = retry, None
                return retry.trail
        fit = self._tracker.add(self.frames - 1, frame)
        self._tracker.submaps.clear()
        return self._tracker.trail if fit else None

    def _start(self, frame: Frame) -> None:
        (resolution, scale, model), sensor = self._options, frame.sensor
        if resolution and not isinstance(sensor, Polar):
            raise InputError("resolution is in metres, which pictures do not have. Use scale.")
        self._lattice = Lattice(resolution or sensor.spacing[0] / scale, sensor.y_up)
        usual: Model = "rigid" if sensor.acoustic else "similarity"
        self._tracker = Tracker(usual if model == "auto" else model)
        self._tracker.add(self.frames - 1, frame)
        self._first = frame

    def _fuse(self, frame: Frame, pose: np.ndarray) -> np.ndarray:
        view = View(
            frame, Projection(frame.sensor, self._lattice.from_map @ pose), Light.even(frame.sensor)
        )
        under = Window.around(view.projection.outline)
        drawn = warped(view, under, self._blend, Heights())
        tiles = under.coarser(TILE)
        for row, column in np.ndindex(tiles.shape):
            tile = Window((tiles.top + row) * TILE, (tiles.left + column) * TILE, TILE, TILE)
            if tile not in self._tiles:
                self._tiles[tile] = np.zeros((len(drawn), TILE, TILE), np.float32)
            shared = tile.overlap(under)
            self._tiles[tile][:, *shared.within(tile)] += drawn[:, *shared.within(under)]
        return pose

    def _window(self) -> Window:
        corners = np.array(list(self._tiles))[:, :2]
        return Window(*corners.min(axis=0).tolist(), *(np.ptp(corners, axis=0) + TILE).tolist())

    def _make_room(self, sensor: Sensor) -> np.ndarray:
        right = self._window().right * self._lattice.pixel
        self._to_map = similarity(right + 2 * abs(sensor.outline).max(), 0)
        return self._to_map


def _is_blank(samples: np.ndarray) -> bool:
    return not np.fmax.reduce(samples, axis=None) > np.fmin.reduce(samples, axis=None)
