"""The commands that make something of a store. Each imports what it needs only when it runs."""

from typing import Annotated

import typer

from tilemosaic.cli import options as o
from tilemosaic.cli.commands import app
from tilemosaic.cli.options import option


@app.command()
def export(
    store: o.StoreArgument,
    output: Annotated[str, typer.Argument(help=".tif .png .jpg .nc .ome.zarr .csv or .geojson")],
    layer: Annotated[str, option("mosaic, fused, std_error, weight or weighted_sum.")] = "mosaic",
    window: Annotated[
        tuple[float, float, float, float] | None, option("On the map.", "XMIN YMIN XMAX YMAX")
    ] = None,
    resolution: Annotated[float | None, option("The size of a pixel, in map units.")] = None,
    eight_bit: Annotated[bool, typer.Option("--8bit", help="Stretch a GeoTIFF to 8 bits.")] = False,
    stretch: Annotated[tuple[float, float] | None, option("Black and white.", "LOW HIGH")] = None,
    colour_map: Annotated[str | None, option("grey, amber, viridis or plasma.", "NAME")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write the mosaic, or its poses, as a file. The kind follows the name."""
    from tilemosaic.output.export import export

    notes = export(
        store, output, layer=layer, window=window, resolution=resolution, eight_bit=eight_bit,
        stretch=stretch, colour_map=colour_map, overwrite=overwrite,
    )  # fmt: skip
    print(*notes, f"Wrote {output}", sep="\n")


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
