"""PNG and JPEG, and the files beside them that place them in a GIS."""

import io
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from tilemosaic.output.cutout import Cutout

LONGEST_SIDE = 32_000  # browsers and most picture viewers open nothing longer
MOST_PIXELS = 64_000_000
SOFTWARE = "tilemosaic"  # by this mark, the readers pass over an export in a folder of frames


def write_picture(file: Path | BinaryIO, painted: np.ndarray, kind: str) -> None:
    """`kind` is "png" or "jpeg". JPEG has no opacity, and is black where nothing was seen."""
    image = Image.fromarray(painted)
    if kind == "jpeg":
        opaque, exif = Image.new(image.mode.removesuffix("A"), image.size), Image.Exif()
        opaque.paste(image, mask=image)
        exif[ExifTags.Base.Software] = SOFTWARE
        opaque.save(file, kind, quality=92, exif=exif)
    else:
        texts = PngImagePlugin.PngInfo()
        texts.add_text("Software", SOFTWARE)
        image.save(file, kind, compress_level=1, pnginfo=texts)


def png_of(painted: np.ndarray) -> bytes:
    file = io.BytesIO()
    write_picture(file, painted, "png")
    return file.getvalue()


def sidecars_of(name: str, crs: str | None) -> list[str]:
    """A picture's world file, and the file in which GDAL and ArcGIS look for its CRS."""
    stem, ending = name.rsplit(".", 1)
    return [f"{stem}.{(ending[0] + ending[-1]).lower()}w", *[f"{name}.aux.xml"] * bool(crs)]


def write_sidecars(picture: Path, cutout: Cutout, crs: str | None) -> None:
    world, *others = map(picture.with_name, sidecars_of(picture.name, crs))
    (x, y), (across, down) = cutout.corner, cutout.step
    terms = across, 0.0, 0.0, down, x + across / 2, y + down / 2  # from the first pixel's centre
    world.write_text("".join(f"{np.format_float_positional(t, trim='0')}\n" for t in terms))
    if crs:
        import pyproj

        root = ElementTree.Element("PAMDataset")
        ElementTree.SubElement(root, "SRS").text = pyproj.CRS(crs).to_wkt("WKT1_GDAL")
        ElementTree.ElementTree(root).write(others[0], "utf-8")
