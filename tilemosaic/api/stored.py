"""The calls that do their work at once. The options are those of the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.runners import runner_for
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.jobs import commands as jobs
from tilemosaic.pipeline.jobs.request import Location, Part
from tilemosaic.pipeline.settings import ModelChoice, RegisterChoice, Settings, SurfaceChoice
from tilemosaic.pipeline.stages.register.routes import register_part
from tilemosaic.store.lease import leased
from tilemosaic.store.storage import Disk
from tilemosaic.store.store import Store

if TYPE_CHECKING:
    import xarray as xr

INPUT_OPTIONS = ["poses", "nav", "nav_offset", "sensor", "altitude", "frames", "range", "crop"]


def run(inputs: Any, store: Location, *, overwrite: bool = False, **options: Any) -> "xr.Dataset":
    """Build a mosaic in a Zarr store. The same call again resumes it.

    Parameters
    ----------
    inputs
        Whatever `open_frames` takes, or the frames that it gave.
    store
        A folder, or an address such as ``s3://bucket/survey.zarr``.
    overwrite
        Replace a store that was made from other inputs.
    **options
        For reading: ``sensor``, ``altitude``, ``frames``, ``range``, ``crop``.
        For placing: ``poses`` (a CSV file, `Poses`, or matrices), ``nav``, ``nav_offset``,
        ``crs``, ``model``, ``register``, ``surface``.
        For the picture: ``resolution`` or ``scale``, ``blend``, ``refine``, ``psf``, ``look``.
        For running: ``tile``, ``memory``, one of ``workers``, ``scheduler`` and ``client``, and
        ``progress``, which is called with the stage, its tasks done, and its tasks in all.

    Raises
    ------
    InputError
        If an input or an option is wrong.
    """
    _check_names("run", options, [*_names(Settings), *INPUT_OPTIONS])
    settings, resources = _picked(Settings, options), _picked(jobs.Resources, options)
    part = Part.open(inputs, **options)
    return jobs.run(part, store, settings, resources, overwrite=overwrite).dataset()


def resume(store: Location, *, inputs: Any = None, **options: Any) -> "xr.Dataset":
    """Finish a mosaic that was interrupted, and mend what is damaged.

    `inputs` say where the recordings are, if they have moved. `options` are those for running.
    """
    _check_names("resume", options, [])
    return jobs.resume(store, jobs.Resources(**options), inputs).dataset()


def add(store: Location, inputs: Any, *, earlier: Any = None, **options: Any) -> "xr.Dataset":
    """Extend a mosaic. The frames that it has stay where they are.

    `options` are those of `run` for reading and for running, and ``poses``, ``nav`` and
    ``nav_offset``. If the mosaic was made from arrays, pass them again as `earlier`.
    """
    _check_names("add", options, INPUT_OPTIONS)
    resources = _picked(jobs.Resources, options)
    return jobs.add(store, inputs, resources, earlier, **options).dataset()


def register(
    frames: Any,
    *,
    nav: Location | None = None,
    nav_offset: float = 0.0,
    crs: str | None = None,
    model: ModelChoice = "auto",
    register: RegisterChoice = "auto",
    surface: SurfaceChoice = "auto",
    **options: Any,
) -> Poses:
    """Find where each frame lies on the map. `options` are those of `run` for running.

    Tasks hand their submaps on through a temporary folder. For a cluster, point ``TMPDIR`` at a
    disk that the workers share.
    """
    _check_names("register", options, [])
    settings = Settings(crs=crs, model=model, register=register, surface=surface)
    part = Part.open(frames, nav=nav, nav_offset=nav_offset)
    with scratch_work(jobs.Resources(**options)) as work:
        work.runner.check(work.lease.check)
        return register_part(work, part, settings, None)


@contextmanager
def scratch_work(resources: jobs.Resources) -> Iterator[Work]:
    """For stages that run without a store of the user's."""
    with (
        TemporaryDirectory(prefix="tilemosaic-") as folder,
        runner_for(resources.workers, resources.scheduler, resources.client) as runner,
        leased(Disk(Path(folder), durable=False)) as lease,
    ):
        yield Work(Store(lease.storage), lease, runner, resources.progress)


def _picked(kind: Any, options: dict[str, Any]) -> Any:
    """Take a dataclass's fields out of the options."""
    return kind(**{name: options.pop(name) for name in _names(kind) if name in options})


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def _check_names(call: str, options: dict[str, Any], own: list[str]) -> None:
    known = [*own, *_names(jobs.Resources)]
    if unknown := sorted(set(options) - set(known)):
        raise TypeError(f"{call}() has no option {unknown[0]!r}. It takes {', '.join(known)}.")
