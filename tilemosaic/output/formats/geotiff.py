"""Cloud-Optimized GeoTIFF, in time that follows the occupied blocks.

GDAL's own writer visits every block of the bounding box. Here tifffile lays out the directories,
and only the blocks that hold data are appended: the smallest overview first, as the format asks.
"""

import math
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Tiling, Window
from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.output.formats.picture import SOFTWARE
from tilemosaic.output.painting import Painter

CLASSIC_LIMIT = 3.9e9  # bytes that surely fit a TIFF with 32-bit offsets
# A TIFF's index has an entry for every block, even an empty one, so a vast mosaic gets larger ones.
SIDES = (BLOCK, 2 * BLOCK, 4 * BLOCK, 8 * BLOCK)
USUAL_INDEX, LARGEST_INDEX = 2**22, 2**24  # entries
PIXEL_SCALE, TIE_POINT, TRANSFORMATION, NO_DATA = 33550, 33922, 34264, 42113
CRS_TAGS = (34735, 34736, 34737)
DEFLATE, INTEGER_PREDICTOR, FLOAT_PREDICTOR = 8, 2, 3


def write_geotiff(path: Path, cutout: Cutout, crs: str | None, painter: Painter | None) -> None:
    """Float32 with NaN for no data; or, with a painter, 8 bits with an alpha band."""
    side = _block_side(cutout)
    # Readers take an overview to cover exactly the picture, even where a side does not halve.
    levels = [cutout, *(cutout.resized(level.shape) for level in cutout.pyramid()[1:])]
    _lay_out(path, levels, side, _georeference(cutout, crs), painter)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        file, entry = tiff.filehandle, np.dtype("<u8" if tiff.is_bigtiff else "<u4")
        pages = [page.aspage().tags for page in tiff.pages]
        indexes = [_enlarge(*each, side, entry) for each in zip(pages, levels, strict=True)]
        for level, index in reversed(list(zip(levels, indexes, strict=True))):
            for number, data in _encoded_blocks(level, side, painter):
                offset = file.seek(0, 2)
                file.write(data)
                for start, value in zip(index, (offset, len(data)), strict=True):
                    file.seek(start + number * entry.itemsize)
                    file.write(np.array(value, entry).tobytes())


def _entries(level: Cutout, side: int) -> int:
    return math.prod(level.window.coarser(side).shape)


def _block_side(cutout: Cutout) -> int:
    side = next((side for side in SIDES if _entries(cutout, side) <= USUAL_INDEX), SIDES[-1])
    if (excess := _entries(cutout, side) / LARGEST_INDEX) > 1:
        raise InputError(
            f"{cutout.shape[1]:,} x {cutout.shape[0]:,} pixels are more than a GeoTIFF can index. "
            f"Export a --window, a --resolution of {cutout.step[0] * math.ceil(excess**0.5):g} "
            "or more, or an .ome.zarr."
        )
    return side


def _lay_out(
    path: Path, levels: list[Cutout], side: int, tags: list[Any], painter: Painter | None
) -> None:
    """A directory for each level, which so far has one empty block."""
    bands = levels[0].bands
    samples, dtype = (painter.channels(bands), "u1") if painter else (bands, "f4")
    colours = 3 if samples - bool(painter) == 3 else 1
    block_bytes = side**2 * samples * np.dtype(dtype).itemsize
    size = sum(
        len(_gathered(each, side)) * block_bytes + 8 * _entries(each, side) for each in levels
    )
    no_data: list[Any] = [] if painter else [(NO_DATA, "s", 0, "nan")]
    with tifffile.TiffWriter(path, bigtiff=size > CLASSIC_LIMIT, byteorder="<") as writer:
        for number in range(len(levels)):
            writer.write(
                iter([b""]),
                shape=(side, side, samples)[: 2 + (samples > 1)],
                dtype=dtype,
                tile=(side, side),
                photometric="rgb" if colours == 3 else "minisblack",
                planarconfig="contig" if samples > 1 else None,
                extrasamples=["unassalpha" if painter else "unspecified"] * (samples - colours),
                compression=DEFLATE,
                predictor=INTEGER_PREDICTOR if painter else FLOAT_PREDICTOR,
                subfiletype=int(number > 0),
                software=SOFTWARE,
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


def _enlarge(tags: tifffile.TiffTags, level: Cutout, side: int, entry: np.dtype) -> list[int]:
    """Give a directory its true size. Returns where its offsets and its byte counts begin."""
    tags["ImageLength"].overwrite(level.shape[0], dtype="I")
    tags["ImageWidth"].overwrite(level.shape[1], dtype="I")
    empty, code = bytes(_entries(level, side) * entry.itemsize), {4: "I", 8: "Q"}[entry.itemsize]
    names = "TileOffsets", "TileByteCounts"
    return [tags[name].overwrite(empty, dtype=code).valueoffset for name in names]


def _gathered(level: Cutout, side: int) -> dict[Window, list[Window]]:
    """The file's blocks that may hold data, each with the cutout's blocks that lie in it."""
    tiling = Tiling(level.window, side)
    pairs = sorted((tiling.tile_at(*tiling.index_of(block)), block) for block in level.occupied)
    return {
        outer: [block for _, block in own] for outer, own in groupby(pairs, lambda pair: pair[0])
    }


def _encoded_blocks(
    level: Cutout, side: int, painter: Painter | None
) -> Iterator[tuple[int, bytes]]:
    """Each block that holds data, with its number. A large one is deflated strip by strip."""
    across = level.window.coarser(side).width
    for outer, blocks in _gathered(level, side).items():
        packer, pieces, seen = zlib.compressobj(1, strategy=zlib.Z_RLE), [], False
        for top in range(outer.top, outer.bottom, BLOCK):
            strip = Window(top, outer.left, BLOCK, side)
            values = np.full((level.bands, *strip.shape), np.nan, np.float32)
            for block in blocks:
                if block.top == top:
                    values[:, *block.within(strip)] = level.read(block)
            seen = seen or not np.isnan(values).all()
            pixels = painter.paint(values) if painter else np.moveaxis(values, 0, -1)
            pieces.append(packer.compress(_predicted(pixels)))
        if seen:
            number = outer.top // side * across + outer.left // side
            yield number, b"".join([*pieces, packer.flush()])


def _predicted(pixels: np.ndarray) -> bytes:
    """Rows (rows, columns, samples) after TIFF's predictor for their type."""
    rows, _, samples = pixels.shape
    if pixels.dtype == np.float32:  # each row's highest bytes come first, and its lowest last
        split = np.ascontiguousarray(pixels, ">f4").view(np.uint8).reshape(rows, -1, 4)
        pixels = split.swapaxes(1, 2).reshape(rows, -1, samples)
    return np.diff(pixels, axis=1, prepend=np.uint8(0)).tobytes()
