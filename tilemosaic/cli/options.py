"""The options that several commands share."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from tilemosaic.errors import InputError

SINGLE = ("sensor", "poses", "nav", "control", "range", "crop")  # two of these seem to add up


def option(help: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


class Strict(TyperCommand):
    """A command that refuses to drop one of two files, or of two parts of the input."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = [each.name for each in self.make_parser(ctx).parse_args(list(args))[2]]
        for name in SINGLE:
            if given.count(name) > 1:
                raise InputError(
                    f"--{name} is given more than once, but one holds for all the inputs. Give "
                    "one, and bring inputs that need another with `tilemosaic add`."
                )
        return super().parse_args(ctx, args)


READING, PLACING, PICTURE, RUNNING = "Reading", "Placing the frames", "The picture", "Running"

StoreArgument = Annotated[
    str, typer.Argument(metavar="STORE", help="A mosaic's folder or address.")
]
Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Recordings, videos or folders of pictures.")
]
SensorFile = Annotated[str | None, option("Geometry that the files do not carry.", "TOML", READING)]
Altitude = Annotated[
    float | None, option("The sonar's distance from the surface.", "METRES", READING)
]
Selection = Annotated[
    list[str] | None, option("Use only these, such as 7,20-29,100:500:2.", "FRAMES", READING)
]
Exclusion = Annotated[
    list[str] | None, option("Leave out these numbers, ranges or files.", "FRAMES", READING)
]
ForbiddenLinks = Annotated[list[str] | None, option("Drop these frames' match.", "A:B", PLACING)]
AddedLinks = Annotated[list[str] | None, option("Match these frames.", "A:B", PLACING)]
Range = Annotated[str | None, option("Use only this range, in metres.", "NEAR:FAR", READING)]
Crop = Annotated[str | None, option("Use only these pixels.", "LEFT:TOP:RIGHT:BOTTOM", READING)]
PosesFile = Annotated[str | None, option("Exact poses: no registration.", "CSV", PLACING)]
NavFile = Annotated[str | None, option("A GPS or vehicle log: CSV, NMEA or GPX.", "FILE", PLACING)]
NavOffset = Annotated[
    float | None, option("Seconds to add to the log's times.", "SECONDS", PLACING)
]
Workers = Annotated[int | None, option("Threads. Default: one for each core.", "N", RUNNING)]
Scheduler = Annotated[str | None, option("Run on this Dask cluster.", "ADDRESS", RUNNING)]
Memory = Annotated[str | None, option("Such as 4GB. Default: the machine's.", "SIZE", RUNNING)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")]
