"""Cloud-Optimized GeoTIFF, in time that follows the occupied blocks.

GDAL's own writer visits every block of the bounding box. Here tifffile lays out the directories,
and only the blocks that hold data are appended: the smallest overview first, as the format asks.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.output.painting import Painter

CLASSIC_LIMIT = 3.9e9  # bytes that surely fit a TIFF with 32-bit offsets
PIXEL_SCALE, TIE_POINT, TRANSFORMATION, NO_DATA = 33550, 33922, 34264, 42113
CRS_TAGS = (34735, 34736, 34737)
DEFLATE, INTEGER_PREDICTOR, FLOAT_PREDICTOR = 8, 2, 3


def write_geotiff(path: Path, cutout: Cutout, crs: str | None, painter: Painter | None) -> None:
    """Float32 with NaN for no data; or, with a painter, 8 bits with an alpha band."""
    # Readers take an overview to cover exactly the picture, even where a side does not halve.
    levels = [cutout, *(cutout.resized(level.shape) for level in cutout.pyramid()[1:])]
    _lay_out(path, levels, _georeference(cutout, crs), painter)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        pages = [page.aspage().tags for page in tiff.pages]
        indexes = [_enlarge(tags, level) for tags, level in zip(pages, levels, strict=True)]
        for level, index in reversed(list(zip(levels, indexes, strict=True))):
            table = _append_blocks(tiff, level, painter)
            for tag, values in zip(index, table, strict=True):
                tag.overwrite(values.tobytes())


def _lay_out(path: Path, levels: list[Cutout], tags: list[Any], painter: Painter | None) -> None:
    """A directory for each level, which so far has one empty block."""
    bands = levels[0].bands
    samples = painter.channels(bands) if painter else bands
    block = np.empty((BLOCK, BLOCK, samples), np.uint8 if painter else np.float32).squeeze()
    size = sum(len(level.occupied) * block.nbytes + _table(level).size * 4 for level in levels)
    no_data: list[Any] = [] if painter else [(NO_DATA, "s", 0, "nan")]
    with tifffile.TiffWriter(path, bigtiff=size > CLASSIC_LIMIT, byteorder="<") as writer:
        for number in range(len(levels)):
            writer.write(
                iter([b""]),
                shape=block.shape,
                dtype=block.dtype,
                tile=(BLOCK, BLOCK),
                photometric="rgb" if samples > 2 else "minisblack",
                planarconfig="contig" if samples > 1 else None,
                extrasamples=["unassalpha"] if painter else None,
                compression=DEFLATE,
                predictor=INTEGER_PREDICTOR if painter else FLOAT_PREDICTOR,
                subfiletype=int(number > 0),
                software="tilemosaic",
                metadata=None,
                extratags=no_data if number else no_data + tags,
            )


def _georeference(cutout: Cutout, crs: str | None) -> list[Any]:
    (x, y), (across, down) = cutout.corner, cutout.step
    if down > 0:
        return [(TRANSFORMATION, "d", 16, (across, 0, 0, x, 0, down, 0, y, *[0] * 7, 1))]
    tags = [(PIXEL_SCALE, "d", 3, (across, -down, 0)), (TIE_POINT, "d", 6, (0, 0, 0, x, y, 0))]
    return tags + (_crs_tags(crs) if crs else [])


def _crs_tags(crs: str) -> list[Any]:
    """GDAL knows how to spell any CRS in GeoTIFF keys, so take them from a file of one pixel."""
    import rasterio

    with rasterio.MemoryFile() as file:
        anywhere = rasterio.Affine.scale(2, -2)
        file.open("GTiff", 1, 1, 1, crs=crs, transform=anywhere, dtype="uint8").close()
        with tifffile.TiffFile(file) as tiff:
            return [tag.astuple() for tag in tiff.pages.first.tags if tag.code in CRS_TAGS]


def _table(level: Cutout, bits: int = 32) -> np.ndarray:
    """Offsets and byte counts (2, rows, columns) of blocks that are all empty."""
    return np.zeros((2, *level.window.coarser(BLOCK).shape), f"<u{bits // 8}")


def _enlarge(tags: tifffile.TiffTags, level: Cutout) -> list[tifffile.TiffTag]:
    """Give a directory its true size. Returns the tags of its offsets and byte counts."""
    tags["ImageLength"].overwrite(level.shape[0], dtype="I")
    tags["ImageWidth"].overwrite(level.shape[1], dtype="I")
    big = tags["TileOffsets"].parent.tiff.is_bigtiff
    empty = _table(level, 64 if big else 32)[0].tobytes()
    names = "TileOffsets", "TileByteCounts"
    return [tags[name].overwrite(empty, dtype="Q" if big else "I") for name in names]


def _append_blocks(tiff: tifffile.TiffFile, level: Cutout, painter: Painter | None) -> np.ndarray:
    table, file = _table(level, 64 if tiff.is_bigtiff else 32), tiff.filehandle
    file.seek(0, 2)
    for block, values in level.blocks():
        margins = (0, 0), (0, BLOCK - block.height), (0, BLOCK - block.width)
        whole = np.pad(values, margins, constant_values=np.nan)
        data = _encoded(painter.paint(whole) if painter else np.moveaxis(whole, 0, -1))
        table[:, block.top // BLOCK, block.left // BLOCK] = file.tell(), len(data)
        file.write(data)
    return table


def _encoded(pixels: np.ndarray) -> bytes:
    """Deflate a block (rows, columns, samples), after TIFF's predictor for its type."""
    rows, _, samples = pixels.shape
    if pixels.dtype == np.float32:  # each row's highest bytes come first, and its lowest last
        split = np.ascontiguousarray(pixels, ">f4").view(np.uint8).reshape(rows, -1, 4)
        pixels = split.swapaxes(1, 2).reshape(rows, -1, samples)
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return packer.compress(np.diff(pixels, axis=1, prepend=np.uint8(0)).tobytes()) + packer.flush()
