"""TIFF files of one page or many."""

import json
import logging
import math
import struct
import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from tilemosaic.readers.arrays.memory import RawStack
from tilemosaic.readers.files import HASHED, File
from tilemosaic.readers.frames import DamagedFrameError, Source, decoding
from tilemosaic.readers.images.exif import Exposure, upright
from tilemosaic.readers.images.stills import PIECE, Page, read_tags
from tilemosaic.readers.reader import check_size
from tilemosaic.readers.treatment import as_samples

SUFFIXES = ".tif", ".tiff"
SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
UNCOMPRESSED = 1
THUMBNAIL, MASK = 1, 4  # bits of the kind of page
WHITE_IS_ZERO, RGB, PALETTE, YCBCR = 0, 2, 3, 6  # photometric interpretations
ALPHA = 1, 2  # kinds of extra sample

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # damage is counted instead


@dataclass(frozen=True, slots=True)
class Tiff:
    file: File
    fingerprint: str
    hashed: int = HASHED  # bytes that the fingerprint takes in

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        with self.file.unless_changed(), decoding():
            tiff, pages, lock = _open(self.file)
            with lock:
                page, mask = tiff.pages[pages[index]], _mask_after(tiff, pages[index])
            if not _is_stored(page, self.file):
                raise DamagedFrameError
            array = page.asarray(lock=lock, maxworkers=1, squeeze=False)
            return _samples(page, array, None if mask is None else mask.asarray(lock=lock))


def is_stack(file: File) -> bool:
    """Whether this is a TIFF file of several frames."""
    try:
        with decoding():
            tiff, numbers, _ = _open(file) if file.starts_with(*SIGNATURES) else (None, [], None)
            return len(numbers) > 1 or (len(numbers) == 1 and _stated_count(tiff) > 1)
    except DamagedFrameError:
        return False


def probe(file: File) -> tuple[Source, list[Page]]:
    with decoding():
        tiff, numbers, lock = _open(file)
        with lock:
            pages = [_describe(file, tiff.pages[number]) for number in numbers]
            # One damaged frame stands for those that a cut has taken.
            pages += pages[-1:] * _ends_early(tiff, tiff.pages[numbers[-1]], file)
        if len(numbers) > 1:
            return Tiff(file, file.fingerprint()), pages
        first, count = tiff.pages[numbers[0]], _stated_count(tiff)
        if (
            count > 1 and first.is_contiguous and first.dataoffsets[0] < file.size
        ):  # as ImageJ writes files above 4 GB
            dtype = first.dtype.newbyteorder(tiff.byteorder)
            stack = RawStack(file, first.dataoffsets[0], first.shape, dtype, file.fingerprint())
            stack = replace(stack, alpha=bool(_alpha_bands(first)))
            return stack, pages[:1] * min(count, -((stack.first - file.size) // stack.size))
        if any(name in first.tags for name in ("ExifTag", "GPSTag", "XMP")):
            exposure = _exposure(file, pages[0].shape, first.tags.valueof("XMP", b""))
            pages = [pages[0]._replace(exposure=exposure)]
        return Tiff(file, file.fingerprint(64, PIECE), 64 * PIECE), pages


@lru_cache(maxsize=8)
def _open(file: File) -> tuple[Any, list[int], Any]:
    """The file, the pages that are frames rather than thumbnails, and a lock on its position."""
    import tifffile

    tiff: Any = tifffile.TiffFile(file.open(), size=file.size)
    numbers, seen = [], set()
    for number, page in enumerate(tiff.pages):
        if page.offset in seen:  # damage has closed the chain of pages into a ring
            break
        seen.add(page.offset)
        if not page.subfiletype & (THUMBNAIL | MASK):
            numbers.append(number)
    return tiff, numbers, threading.RLock()


def _stated_count(tiff: Any) -> int:
    """How many frames the first page's description says there are."""
    if (description := tiff.pages.first.shaped_description) and description.startswith("{"):
        return math.prod(json.loads(description)["shape"]) // tiff.pages.first.size
    return int((tiff.imagej_metadata or {}).get("images", 1))


def _ends_early(tiff: Any, last: Any, file: File) -> bool:
    """Whether the last page that can be found points to another beyond the end of the file."""
    form = tiff.tiff
    (tags,) = struct.unpack(form.tagnoformat, file.read(last.offset, form.tagnosize))
    link = file.read(last.offset + form.tagnosize + tags * form.tagsize, form.offsetsize)
    return int.from_bytes(link, "little" if tiff.byteorder == "<" else "big") >= file.size


def _is_stored(page: Any, file: File) -> bool:
    """Whether the file has all of a page's strips: tifffile would make up the others."""
    sizes = page.databytecounts
    least = page.size * page.bitspersample // 8 if page.compression == UNCOMPRESSED else 1
    return len(sizes) >= math.prod(page.chunked) and least <= sum(sizes) <= file.size


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _describe(file: File, page: Any) -> Page:
    shape = page.imagelength, page.imagewidth
    check_size(file.name, *shape, page.samplesperpixel)
    check_size(file.name, page.tilelength or 1, page.tilewidth or 1, page.samplesperpixel)
    bands = 3 if page.photometric == PALETTE else page.samplesperpixel - len(_alpha_bands(page))
    if bands < 1 or page.imagedepth > 1 or page.dtype.kind not in "buif":
        raise DamagedFrameError
    shown = shape[::-1] if _orientation(page) >= 5 else shape
    return Page(shown, bands, str(page.bitspersample), software=str(page.software))


def _exposure(file: File, shape: tuple[int, int], xmp: bytes | str) -> Exposure:
    def tags() -> Image.Exif:
        exif = Image.Exif()
        exif.load_from_fp(file.open())
        return exif

    return read_tags(tags, shape, xmp)[1]


def _alpha_bands(page: Any) -> list[int]:
    """Those that the file calls transparency. OpenCV writes RGBA without saying so."""
    count, extra = page.samplesperpixel, page.extrasamples
    if not extra and count == 4 and page.photometric == RGB:
        return [3]
    return [band for band, kind in enumerate(extra, count - len(extra)) if kind in ALPHA]


def _mask_after(tiff: Any, number: int) -> Any:
    """The page in which GDAL keeps another's valid pixels, if there is one."""
    if number + 1 < len(tiff.pages) and (mask := tiff.pages[number + 1]).subfiletype == MASK:
        return mask if mask.shape == tiff.pages[number].shaped[2:4] else None
    return None


def _samples(page: Any, array: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """From (separate bands, depth, y, x, interleaved bands)."""
    picture = np.moveaxis(array[:, 0], 0, -1).reshape(*array.shape[2:4], -1)
    holes = [] if mask is None else [mask == 0]
    if alpha := _alpha_bands(page):
        holes.append(picture[..., alpha[0]] == 0)
        picture = np.delete(picture, alpha, axis=2)
    if nodata := page.tags.valueof("GDAL_NODATA"):
        holes.append(_is_nodata(page, picture, float(nodata.replace(",", "."))))
    if page.photometric == PALETTE:
        colours = page.colormap.T
        picture = (colours >> 8 if colours.max() > 255 else colours).astype("u1")[picture[..., 0]]
    elif page.photometric == WHITE_IS_ZERO and picture.dtype.kind in "bu":
        picture = ~picture
    if holes and (hole := np.any(holes, axis=0)).any():
        picture = np.where(hole[..., None], np.float32(np.nan), picture)
    return as_samples(upright(picture, _orientation(page)))


def _is_nodata(page: Any, picture: np.ndarray, value: float) -> np.ndarray:
    """One band without data spoils a pixel; but a colour may well be 0 or 255 in one band."""
    with np.errstate(over="ignore"):
        equal = picture == value
    is_colour = page.photometric in (RGB, YCBCR) and picture.dtype.kind == "u"
    return equal.all(axis=2) if is_colour else equal.any(axis=2)
