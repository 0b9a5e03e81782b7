"""The commands. Each imports what it needs only when it runs."""

import filecmp
import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import tilemosaic
from tilemosaic.cli import options as o
from tilemosaic.cli.options import PICTURE, PLACING, option
from tilemosaic.errors import InputError
from tilemosaic.pipeline.settings import (
    BlendChoice,
    ModelChoice,
    RefineChoice,
    RegisterChoice,
    Settings,
    SurfaceChoice,
    frame_pairs,
)

DEMO_FILES = ("survey.aris", "mosaic.zarr", "mosaic.png")

app = typer.Typer(
    help="Turn the frames of a sonar or camera survey into one sharp, measurable map.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tilemosaic {tilemosaic.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


@app.command(cls=o.Strict)
def run(
    inputs: o.Inputs,
    output: Annotated[str, typer.Option("--output", "-o", metavar="STORE", help="Where it goes.")],
    resolution: Annotated[float | None, option("The size of a pixel.", "METRES", PICTURE)] = None,
    scale: Annotated[float | None, option("Mosaic pixels per frame pixel.", "N", PICTURE)] = None,
    blend: Annotated[BlendChoice, option("How frames are weighed.", panel=PICTURE)] = "map",
    refine: Annotated[RefineChoice, option("The form of DA-ICM.", panel=PICTURE)] = "deblur",
    psf: Annotated[
        float | None, option("The sensor's blur, as a sigma.", "SAMPLES", PICTURE)
    ] = None,
    look: Annotated[
        float | None, option("Fuse only the frames that look this way.", "DEGREES", PICTURE)
    ] = None,
    poses: o.PosesFile = None,
    nav: o.NavFile = None,
    nav_offset: o.NavOffset = None,
    control: Annotated[
        str | None, option("Surveyed points: CSV, or gcp_list.txt.", "FILE", PLACING)
    ] = None,
    crs: Annotated[
        str | None, option("Of eastings and northings, and the map.", None, PLACING)
    ] = None,
    model: Annotated[ModelChoice, option("How frames may move.", panel=PLACING)] = "auto",
    register: Annotated[RegisterChoice, option("How they are matched.", panel=PLACING)] = "auto",
    surface: Annotated[SurfaceChoice, option("The shape of the ground.", panel=PLACING)] = "auto",
    forbid_link: o.ForbiddenLinks = None,
    add_link: o.AddedLinks = None,
    sensor: o.SensorFile = None,
    altitude: o.Altitude = None,
    frames: o.Selection = None,
    exclude: o.Exclusion = None,
    range: o.Range = None,
    crop: o.Crop = None,
    tile: Annotated[int, option("The side of a chunk. Default: 512.", "PIXELS", o.RUNNING)] = 512,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    memory: o.Memory = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Build a mosaic. The same command again resumes it."""
    settings = Settings(
        resolution=resolution, scale=scale, crs=crs, model=model, register=register, look=look,
        surface=surface, blend=blend, refine=refine, psf=psf, tile=tile,
        forbid_link=frame_pairs("forbid_link", forbid_link),
        add_link=frame_pairs("add_link", add_link),
    )  # fmt: skip
    from tilemosaic.cli.progress import watched
    from tilemosaic.pipeline.jobs import commands as jobs
    from tilemosaic.pipeline.jobs.request import Part

    with watched(output, workers, scheduler, memory) as resources:
        part = Part.open(
            inputs, poses=poses, nav=nav, nav_offset=nav_offset, control=control, crs=crs,
            sensor=sensor, altitude=altitude, frames=frames, exclude=exclude,
            range=range, crop=crop,
        )  # fmt: skip
        jobs.run(part, output, settings, resources, overwrite=overwrite)


@app.command()
def resume(
    store: o.StoreArgument,
    more_inputs: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    inputs: Annotated[list[str] | None, option("Where the inputs are now.", "MOVED...")] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    memory: o.Memory = None,
) -> None:
    """Finish a mosaic that was interrupted, and mend what is damaged."""
    from tilemosaic.cli.progress import watched
    from tilemosaic.pipeline.jobs import commands as jobs

    with watched(store, workers, scheduler, memory) as resources:
        jobs.resume(store, resources, [*(inputs or []), *(more_inputs or [])] or None)


@app.command(cls=o.Strict)
def add(
    store: o.StoreArgument,
    inputs: o.Inputs,
    poses: o.PosesFile = None,
    nav: o.NavFile = None,
    nav_offset: o.NavOffset = None,
    forbid_link: o.ForbiddenLinks = None,
    add_link: o.AddedLinks = None,
    sensor: o.SensorFile = None,
    altitude: o.Altitude = None,
    frames: o.Selection = None,
    exclude: o.Exclusion = None,
    range: o.Range = None,
    crop: o.Crop = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    memory: o.Memory = None,
) -> None:
    """Extend a mosaic. The frames that it has stay where they are."""
    from tilemosaic.cli.progress import watched
    from tilemosaic.pipeline.jobs import commands as jobs

    with watched(store, workers, scheduler, memory) as resources:
        jobs.add(
            store, inputs, resources, poses=poses, nav=nav, nav_offset=nav_offset,
            forbid_link=frame_pairs("forbid_link", forbid_link),
            add_link=frame_pairs("add_link", add_link),
            sensor=sensor, altitude=altitude, frames=frames, exclude=exclude,
            range=range, crop=crop,
        )  # fmt: skip


@app.command()
def info(
    path: Annotated[str, typer.Argument(metavar="STORE|INPUT")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    verify: Annotated[bool, typer.Option("--verify", help="Check every chunk of a store.")] = False,
    sensor: o.SensorFile = None,
) -> None:
    """Tell what a store or an input holds."""
    from tilemosaic.cli import facts

    found = facts.about(path, sensor=sensor, verify=verify)
    print(json.dumps(found, indent=2) if as_json else facts.as_text(found))
    if found.get("damaged"):
        raise typer.Exit(1)


@app.command()
def demo(folder: Annotated[Path, typer.Argument(help="Where it goes.")] = Path("demo")) -> None:
    """Simulate a sonar survey, mosaic it, and write a picture."""
    from tilemosaic.output.export import export
    from tilemosaic.simulate.demo import demo_survey
    from tilemosaic.store.storage.views import write_errors

    recording, store, picture = (folder / name for name in DEMO_FILES)
    typer.echo("Simulating a sonar survey of a wreck", err=True)
    with TemporaryDirectory(prefix="tilemosaic-") as scratch:
        simulated = demo_survey(Path(scratch))
        again = recording.is_file() and filecmp.cmp(recording, simulated, shallow=False)
        if not again and any(map(os.path.lexists, (recording, store, picture))):
            raise InputError(
                f"{folder} holds files that the demo would replace. Name another folder."
            )
        if not again:
            with write_errors(str(folder)):
                folder.mkdir(parents=True, exist_ok=True)
                shutil.move(simulated, recording)
    run([str(recording)], str(store))
    export(str(store), str(picture), colour_map="amber", overwrite=True)
    print(f"Wrote {picture}")
