"""Folders and lists of picture files."""

import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, pairwise

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Raster
from tilemosaic.readers.files import File, natural_order
from tilemosaic.readers.frames import DamagedFrameError, Frames, Source
from tilemosaic.readers.images import stills, tiff
from tilemosaic.readers.images.exif import Exposure, corrected_times
from tilemosaic.readers.images.stills import Page, Still
from tilemosaic.readers.reader import ReadRequest, counted
from tilemosaic.readers.telemetry.dji import Flight

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".pgm", ".ppm", ".pnm", *tiff.SUFFIXES}
SIGNATURES = stills.PNG, *tiff.SIGNATURES


def is_picture(file: File) -> bool:
    """By its name, so that a broken picture keeps its frame number. `._*` is macOS metadata."""
    return not file.is_folder and file.suffix in SUFFIXES and not file.basename.startswith(".")


def recognises(file: File) -> bool:
    return file.is_folder or is_picture(file) or file.starts_with(*SIGNATURES)


def read(file: File, request: ReadRequest) -> Frames:
    if not file.is_folder:
        return read_files(file.name, [file], [], request)
    children = file.children()
    pictures = [child for child in children if is_picture(child)]
    strays = [child for child in children if not is_picture(child)]
    if not pictures:
        raise InputError(
            f"{file.name}: the folder holds no PNG, JPEG, TIFF or BMP pictures"
            f"{', only ' + _some(strays) if strays else ''}. Name the folder that holds the "
            "pictures, or the recordings themselves."
        )
    return read_files(file.name, pictures, strays, request)


def read_files(name: str, files: list[File], strays: list[File], request: ReadRequest) -> Frames:
    """One recording of pictures, in the order given."""
    listed = [files[index] for index in request.indices(len(files))]
    with stills.quiet_headers(), ThreadPoolExecutor(16) as pool:
        probed = list((pool.map if files[0].is_remote else map)(_probe, listed))
    exported = [any(page.is_export for page in pages) for _, pages, _ in probed]
    exports = [] if all(exported) else list(compress(listed, exported))
    if exports:
        probed = [each for file, each in zip(listed, probed, strict=True) if file not in exports]
        files, listed = ([file for file in each if file not in exports] for each in (files, listed))
    sources, contents, faults = zip(*probed, strict=True)
    broken = [file for file, fault in zip(listed, faults, strict=True) if fault]
    if len(broken) == len(listed):
        raise faults[0]
    usual = Counter(pages[0][:3] for pages in contents if pages).most_common(1)[0][0]
    contents = tuple(pages or [Page(*usual)] for pages in contents)
    pages = [page for pages in contents for page in pages]
    kinds: dict[tuple, int] = {}
    sensor = [kinds.setdefault(_kind(page), len(kinds)) for page in pages]
    columns, remarks = _columns(name, [page.exposure for page in pages])
    return Frames.of(
        sources,
        [Raster(shape=shape, bands=bands, focal_length=focal) for shape, bands, _, focal in kinds],
        len(pages),
        format="pictures",
        notes=_notes(name, files, broken, strays, exports) + remarks,
        total=len(pages) + len(files) - len(listed),
        source=np.repeat(np.arange(len(sources)), [len(pages) for pages in contents]),
        index=[index for pages in contents for index in range(len(pages))],
        sensor=sensor,
        **columns,
    )


def is_export(file: File) -> bool:
    """Whether this is a picture that tilemosaic exported."""
    with stills.quiet_headers():
        return not file.is_folder and any(page.is_export for page in _probe(file)[1])


def _columns(name: str, exposures: list[Exposure]) -> tuple[dict[str, np.ndarray], list[str]]:
    camera, gps, _, flights, unsigned = map(np.array, zip(*exposures, strict=True))
    (time, offset), notes = corrected_times(camera, gps), []
    if offset:
        notes.append(f"{name}: added {offset:+.0f} s to the camera's clock, to match its GPS time.")
    if unsigned.any():
        notes.append(
            f"{name}: the position in {counted(unsigned.sum(), 'picture')} has no hemisphere "
            "(N or S, E or W), and is not used. Mend the EXIF, or give positions with --nav."
        )
    return dict(zip(Flight._fields, flights.T, strict=True)) | {"time": time}, notes


def _probe(file: File) -> tuple[Source, list[Page], InputError | None]:
    """A picture that cannot be opened is a damaged frame, unless none can."""
    try:
        source, pages = (tiff if file.starts_with(*tiff.SIGNATURES) else stills).probe(file)
        return source, pages, None
    except InputError as error:
        fault = error
    except DamagedFrameError:
        fault = InputError(
            f"{file.name}: it is damaged, or not the picture that its name says. Copy it again."
        )
    return Still(file, f"broken {file.size}"), [], fault


def _kind(page: Page) -> tuple:
    focal = page.exposure.focal_length
    return *page[:3], round(focal, 1) if 0 < focal < math.inf else None


def _notes(
    name: str, files: list[File], broken: list[File], strays: list[File], exports: list[File]
) -> list[str]:
    notes = []
    if exports:
        notes.append(
            f"{name}: skipped {counted(len(exports), 'exported mosaic')} ({_some(exports)})."
        )
    if strays:
        notes.append(f"{name}: skipped {counted(len(strays), 'other file')} ({_some(strays)}).")
    if broken:
        notes.append(f"{name}: cannot open {counted(len(broken), 'picture')} ({_some(broken)}).")
    by_alphabet = all(one.name < other.name for one, other in pairwise(files))
    if by_alphabet and sorted(files, key=natural_order) != files:
        notes.append(
            f"{name}: the pictures are taken as given, with 10 before 9. "
            "Name their folder to have them in the order of their numbers."
        )
    return notes


def _some(files: Sequence[File]) -> str:
    return ", ".join([file.basename for file in files[:3]] + ["..."] * (len(files) > 3))
