"""The calls that do their work at once. The options are those of the command line."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.build import registered
from tilemosaic.pipeline.execution.runners import runner_for
from tilemosaic.pipeline.execution.work import Progress, Work
from tilemosaic.pipeline.jobs import commands as jobs
from tilemosaic.pipeline.jobs.carrying_out import Resources
from tilemosaic.pipeline.jobs.request import GivenPoses, Location, Part, Table
from tilemosaic.pipeline.settings import (
    BlendChoice,
    ModelChoice,
    RefineChoice,
    RegisterChoice,
    Settings,
    SurfaceChoice,
    frame_pairs,
)
from tilemosaic.readers.opening import Inputs
from tilemosaic.readers.options import FrameChoice
from tilemosaic.store.lease import leased
from tilemosaic.store.storage import Disk
from tilemosaic.store.store import Store

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

Pairs = str | Sequence[tuple[int, int]]
RangeChoice = str | tuple[float | None, float | None]
CropChoice = str | tuple[int | None, int | None, int | None, int | None]


def run(
    inputs: Inputs,
    store: Location,
    *,
    sensor: Location | Mapping[str, object] | None = None,
    altitude: float | None = None,
    frames: FrameChoice | None = None,
    exclude: FrameChoice | None = None,
    range: RangeChoice | None = None,
    crop: CropChoice | None = None,
    poses: "GivenPoses | None" = None,
    nav: "Table | None" = None,
    nav_offset: float | None = None,
    control: "Table | None" = None,
    crs: str | None = None,
    model: ModelChoice = "auto",
    register: RegisterChoice = "auto",
    surface: SurfaceChoice = "auto",
    forbid_link: Pairs = (),
    add_link: Pairs = (),
    resolution: float | None = None,
    scale: float | None = None,
    look: float | None = None,
    blend: BlendChoice = "map",
    refine: RefineChoice = "deblur",
    psf: float | None = None,
    tile: int = 512,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    memory: str | float | None = None,
    progress: Progress | None = None,
) -> "xr.Dataset":
    """Build a mosaic in a Zarr store.

    The same call again resumes it. With another setting, only the stages that depend on that
    setting run again, and the old mosaic stays readable until the new one is whole.

    Parameters
    ----------
    inputs : path, address, array, a list of these, or Frames
        Whatever `open_frames` takes, or the frames that it gave.
    store : path or address
        A folder, or an address such as ``s3://bucket/survey.zarr``.
    sensor, altitude, frames, exclude, range, crop : optional
        How the inputs are read, as for `open_frames`.
    poses : path, DataFrame, Poses, array or list of transforms, optional
        Exact poses, in place of registration: a table, or for each frame a 3 x 3 matrix or a
        scikit-image transform from its (x, y) plane to the map. NaN or None leaves a frame out.
    nav, nav_offset, control, crs, model, register, surface, forbid_link, add_link : optional
        How the frames are placed, as for `register`.
    resolution : float, optional
        The side of a pixel, in metres. By default it follows from the sensor's samples.
    scale : float, optional
        In its place: mosaic pixels for each frame pixel.
    look : float, optional
        Fuse only the frames that look this way, in degrees clockwise from up the map.
    blend : {"map", "best", "msnr", "mean"}
        How frames are weighed, as for `accumulate`.
    refine : {"deblur", "denoise", "discrete", "none"}
        How the fused picture is restored, as for `refine`.
    psf : float, optional
        The standard deviation of the sensor's blur, in samples. By default it is estimated.
    tile : int
        The side of a chunk in pixels: a multiple of 16, from 32 to 4096.
    overwrite : bool
        Compute everything again, and replace the mosaic even if it was made from other inputs.
    workers : int, optional
        Threads on this machine. By default, one for each core.
    scheduler : str, optional
        In their place: the address of a Dask scheduler.
    client : distributed.Client, optional
        Or a client that is connected to one.
    memory : str or float, optional
        Such as ``"4GB"``, or bytes. By default, all that the machine, container or job allows.
    progress : callable, optional
        Called with the stage's name, its tasks done, and its tasks in all.

    Returns
    -------
    xarray.Dataset
        The store's root, backed by Dask. ``mosaic`` and ``std_error`` are (y, x) or (band, y, x),
        in the input's units, and NaN where nothing was seen. The attribute ``verdict`` says
        whether the mosaic passed its checks. Any window can be saved with ``to_netcdf`` or
        ``to_zarr``.

    Raises
    ------
    InputError
        If an input or an option is wrong, or the store holds something else.

    See Also
    --------
    resume, add
    register, accumulate, refine : The same stages, one at a time and without a store.

    References
    ----------
    .. [1] K. Kim, N. Neretti and N. Intrator, "MAP fusion method for superresolution of images
       with locally varying pixel quality", Int. J. Imaging Syst. Technol. 18, 2008.

    Examples
    --------
    Two frames, the second 16 pixels to the right of the first:

    >>> import tempfile, numpy as np, tilemosaic
    >>> from skimage.transform import EuclideanTransform
    >>> frames = np.full((2, 32, 32), 7, np.uint8)
    >>> poses = [EuclideanTransform(translation=(x, 0)) for x in (0, 16)]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds = tilemosaic.run(frames, folder, poses=poses).load()
    >>> ds.mosaic.shape, round(float(ds.mosaic.mean()), 3)
    ((32, 48), 7.0)
    """
    settings = Settings(
        crs=crs, model=model, register=register, surface=surface,
        forbid_link=frame_pairs("forbid_link", forbid_link),
        add_link=frame_pairs("add_link", add_link),
        resolution=resolution, scale=scale, look=look, blend=blend, refine=refine, psf=psf,
        tile=tile,
    )  # fmt: skip
    resources = Resources(workers, scheduler, client, memory, progress)
    part = Part.open(
        inputs, poses=poses, nav=nav, nav_offset=nav_offset, control=control, crs=settings.crs,
        sensor=sensor, altitude=altitude, frames=frames, exclude=exclude, range=range, crop=crop,
    )  # fmt: skip
    return _opened(jobs.run(part, store, settings, resources, overwrite=overwrite))


def resume(
    store: Location,
    *,
    inputs: "Inputs | None" = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    memory: str | float | None = None,
    progress: Progress | None = None,
) -> "xr.Dataset":
    """Finish a mosaic that was interrupted, mend what is damaged, and renew what is out of date.

    Parameters
    ----------
    store : path or address
        It records what it was asked to hold.
    inputs : as for `run`, optional
        Where the recordings are, if they have moved. Arrays must be passed again.
    workers, scheduler, client, memory, progress : optional
        As for `run`.

    Returns
    -------
    xarray.Dataset
        As from `run`.

    Raises
    ------
    InputError
        If there is no such store, or its inputs are gone or are not those that it was made from.

    Examples
    --------
    >>> import pathlib, tempfile, numpy as np, tilemosaic
    >>> frames = np.full((1, 32, 32), 7, np.uint8)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = tilemosaic.run(frames, folder)
    ...     pathlib.Path(folder, "mosaic/c/0/0").unlink()
    ...     int(tilemosaic.resume(folder, inputs=frames).mosaic.count().compute())
    1024
    """
    resources = Resources(workers, scheduler, client, memory, progress)
    return _opened(jobs.resume(store, resources, inputs))


def add(
    store: Location,
    inputs: Inputs,
    *,
    earlier: "Inputs | None" = None,
    sensor: Location | Mapping[str, object] | None = None,
    altitude: float | None = None,
    frames: FrameChoice | None = None,
    exclude: FrameChoice | None = None,
    range: RangeChoice | None = None,
    crop: CropChoice | None = None,
    poses: "GivenPoses | None" = None,
    nav: "Table | None" = None,
    nav_offset: float | None = None,
    forbid_link: Pairs = (),
    add_link: Pairs = (),
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    memory: str | float | None = None,
    progress: Progress | None = None,
) -> "xr.Dataset":
    """Extend a mosaic. The frames that it has stay where they are, and its settings hold.

    Parameters
    ----------
    store : path or address
        The mosaic.
    inputs : as for `run`
        The new frames. Those of the last `add` again take their own place, with the new options.
    earlier : as for `run`, optional
        The mosaic's own inputs, if they are arrays or have moved.
    sensor, altitude, frames, exclude, range, crop : optional
        As for `open_frames`, counting only the new frames. `sensor` is by default the last used.
    poses, nav, nav_offset : optional
        As for `run`. Poses lead to the mosaic's own map.
    forbid_link, add_link : optional
        As for `register`, counting all the mosaic's frames. They join those given before.
    workers, scheduler, client, memory, progress : optional
        As for `run`.

    Returns
    -------
    xarray.Dataset
        As from `run`.

    Raises
    ------
    InputError
        If an input or an option is wrong, or the mosaic holds these frames already.

    Examples
    --------
    >>> import tempfile, numpy as np, tilemosaic
    >>> old, new = np.random.default_rng(0).integers(0, 256, (2, 1, 32, 32), np.uint8)
    >>> beside = [[1, 0, 32], [0, 1, 0], [0, 0, 1]]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = tilemosaic.run(old, folder)
    ...     ds = tilemosaic.add(folder, new, poses=[beside], earlier=old).load()
    >>> int(ds.mosaic.count()) == 2 * 32 * 32
    True
    """
    extended = jobs.add(
        store, inputs, Resources(workers, scheduler, client, memory, progress), earlier,
        forbid_link=frame_pairs("forbid_link", forbid_link),
        add_link=frame_pairs("add_link", add_link),
        poses=poses, nav=nav, nav_offset=nav_offset,
        sensor=sensor, altitude=altitude, frames=frames, exclude=exclude, range=range, crop=crop,
    )  # fmt: skip
    return _opened(extended)


def register(
    frames: Inputs,
    *,
    nav: "Table | None" = None,
    nav_offset: float | None = None,
    control: "Table | None" = None,
    crs: str | None = None,
    model: ModelChoice = "auto",
    register: RegisterChoice = "auto",
    surface: SurfaceChoice = "auto",
    forbid_link: Pairs = (),
    add_link: Pairs = (),
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    memory: str | float | None = None,
    progress: Progress | None = None,
) -> Poses:
    """Find where each frame lies on the map.

    Parameters
    ----------
    frames : Frames, or whatever `open_frames` takes
        The survey.
    nav : path or DataFrame, optional
        A GPS or vehicle log. By default, the positions that the recording itself holds.
    nav_offset : float, optional
        Seconds to add to the log's times. By default, a sonar's time zone is sought.
    control : path or DataFrame, optional
        Surveyed points and their marks in the frames.
    crs : str, optional
        Of eastings and northings in these tables, and of the map. By default, the UTM zone.
    model : {"auto", "translation", "rigid", "similarity", "affine", "homography"}
        How one frame may lie against another.
    register : {"auto", "direct", "features"}
        Whether frames are tracked by their intensities, or matched by their features.
    surface : {"auto", "flat", "relief"}
        Whether the ground is a plane, or its heights are to be found.
    forbid_link, add_link : list of (int, int)
        Numbers of frames whose match is not to be used, and of frames that are to be matched.
    workers, scheduler, client, memory, progress : optional
        As for `run`.

    Returns
    -------
    Poses
        ``transform`` (frames, 3, 3) leads from each frame's (x, y) plane to the map, and is NaN
        for a frame that could not be placed; ``reason`` says why.

    Raises
    ------
    InputError
        If an input or an option is wrong, or no frame matches another.

    Notes
    -----
    Tasks hand their submaps on through a temporary folder. For a cluster, point ``TMPDIR`` at a
    disk that the workers share.

    Examples
    --------
    A camera that moves 6 pixels to the right between frames:

    >>> import numpy as np, skimage, tilemosaic
    >>> scene = skimage.filters.gaussian(np.random.default_rng(0).random((96, 200)), 1.5)
    >>> frames = np.array([scene[:, x : x + 128] for x in range(0, 24, 6)])
    >>> poses = tilemosaic.register(frames, model="translation", register="direct")
    >>> np.diff(poses.transform[:, 0, 2]).round().tolist()
    [6.0, 6.0, 6.0]
    """
    settings = Settings(
        crs=crs, model=model, register=register, surface=surface,
        forbid_link=frame_pairs("forbid_link", forbid_link),
        add_link=frame_pairs("add_link", add_link),
    )  # fmt: skip
    part = Part.open(frames, nav=nav, nav_offset=nav_offset, control=control, crs=settings.crs)
    with scratch_work(Resources(workers, scheduler, client, memory, progress)) as work:
        work.runner.check(work.lease.check)
        [(_, poses)] = registered(work, [part], settings)
        return poses


@contextmanager
def scratch_work(resources: Resources) -> Iterator[Work]:
    """For stages that run without a store of the user's."""
    with (
        TemporaryDirectory(prefix="tilemosaic-") as folder,
        runner_for(resources.workers, resources.scheduler, resources.client) as runner,
        leased(Disk(Path(folder), durable=False)) as lease,
    ):
        yield Work(Store(lease.storage), lease, runner, resources.progress)


def _opened(store: Store) -> "xr.Dataset":
    from tilemosaic.api.datasets import dataset_of  # `register` needs no xarray

    return dataset_of(store)
