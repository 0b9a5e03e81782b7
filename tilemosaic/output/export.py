"""Hand a mosaic over to other programs."""

import os
from pathlib import Path

from tilemosaic.errors import InputError
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.destination import delivered
from tilemosaic.output.formats import picture
from tilemosaic.output.shading import Shading, limits_of, sample_of
from tilemosaic.output.sheets import sheets_of, unfinished
from tilemosaic.store.store import Store


def export(
    store: Store | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    layer: str = "mosaic",
    overwrite: bool = False,
) -> list[str]:
    """Write a layer as a picture. Returns notes for the user."""
    store = store if isinstance(store, Store) else Store.open(store)
    if not store.complete:
        raise unfinished(store)
    if Path(output).suffix != ".png":
        raise InputError(f"{output}: only PNG can be written. End the name in .png.")
    cutout = Cutout.whole(sheets_of(store, layer)).fitted(picture.LONGEST_SIDE, picture.MOST_PIXELS)
    with delivered(output, store, overwrite=overwrite) as draft:
        picture.write_picture(draft, Shading(*limits_of(sample_of(cutout))).picture(cutout), "png")
    return []
