"""The commands that make something of a store. Each imports what it needs only when it runs."""

from typing import Annotated

import typer

from tilemosaic.cli import options as o
from tilemosaic.cli.commands import app
from tilemosaic.cli.options import option

LAYERS = (
    "mosaic, fused, std_error, weight, weighted_sum, height or relief. "
    "Of a comparison: change, significance, before or after."
)
BITS = "A GeoTIFF's type. Default: 8 bits for 8-bit photographs, and otherwise float32."
COLOURS = "grey, amber, viridis, plasma or diverging."
FIGURE = "Give a PNG a title, grid, scale bar, north arrow and the findings, as a PDF has."
WORLD_FILE = "Beside a PNG or JPEG. Default: if the mosaic has a CRS."


def switch(flags: str, help: str) -> object:
    return typer.Option(flags, help=help, show_default=False)


@app.command()
def export(
    store: o.StoreArgument,
    output: Annotated[
        str, typer.Argument(help=".tif .png .jpg .pdf .kmz .nc .ome.zarr .csv or .geojson")
    ],
    layer: Annotated[str | None, option(LAYERS, "NAME")] = None,
    window: Annotated[
        tuple[float, float, float, float] | None, option("On the map.", "XMIN YMIN XMAX YMAX")
    ] = None,
    resolution: Annotated[float | None, option("The size of a pixel, in map units.")] = None,
    eight_bit: Annotated[bool | None, switch("--8bit/--float", BITS)] = None,
    stretch: Annotated[tuple[float, float] | None, option("Black and white.", "LOW HIGH")] = None,
    colour_map: Annotated[str | None, option(COLOURS, "NAME")] = None,
    figure: Annotated[bool, switch("--figure", FIGURE)] = False,
    title: Annotated[str | None, option("Of a figure or a KMZ.", "TEXT")] = None,
    world_file: Annotated[bool | None, switch("--world-file/--no-world-file", WORLD_FILE)] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write the mosaic, a figure of it, or its poses, as a file. The kind follows the name."""
    from tilemosaic.output.export import export

    notes = export(
        store, output, layer=layer, window=window, resolution=resolution, eight_bit=eight_bit,
        stretch=stretch, colour_map=colour_map, figure=figure, title=title, world_file=world_file,
        overwrite=overwrite,
    )  # fmt: skip
    print(*notes, f"Wrote {output}", sep="\n")


@app.command()
def findings(
    store: o.StoreArgument,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help=".csv or .geojson")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """List the targets that were marked in the viewer, or write them as a file."""
    from tilemosaic.output.findings.listing import findings

    found = findings(store, output, overwrite=overwrite)
    for each in found:
        place = "no longer on the mosaic"
        if len(each.points):
            place = "at {:.3f} {:.3f}".format(*each.centre)
        name = "".join(letter if letter.isprintable() else " " for letter in each.name)
        print(f"{each.number:3}  {name}: {each.kind}, {place}")
    if not found:
        print("There are no findings. Mark them in `tilemosaic view`.")
    if output:
        print(f"Wrote {output}")


@app.command()
def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The earlier mosaic.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The later one.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="STORE", help="A new store.")],
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Find what changed between two mosaics of one place."""
    from tilemosaic.output.comparison.compare import compare

    result = compare(before, after, output, workers=workers, overwrite=overwrite)
    facts = result.attrs["comparison"]
    count = facts["patches"]
    print(f"{count or 'No'} patch{'es' * (count != 1)} changed.", *facts["notes"], sep="\n")
    print(f"Wrote {output}. `tilemosaic view` steps through the changes.")


@app.command()
def report(
    store: o.StoreArgument,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE.html", help="The page.")],
    overwrite: o.Overwrite = False,
) -> None:
    """Write one HTML file that shows the mosaic and says where to trust it."""
    from tilemosaic.output.report import report

    report(store, output, overwrite=overwrite)
    print(f"Wrote {output}")


@app.command()
def view(
    store: o.StoreArgument,
    port: Annotated[int, option("Default: any that is free.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Look at a mosaic in the browser, also while it is being built."""
    import webbrowser

    from tilemosaic.output.viewer.server import serve

    with serve(store, port=port) as server:
        print(f"Showing {store} at {server.url} (Ctrl-C ends it)", flush=True)
        if browser:
            webbrowser.open(server.url)
        server.serve_forever()
