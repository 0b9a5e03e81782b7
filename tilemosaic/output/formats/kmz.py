"""KMZ for Google Earth: a pyramid of ground overlays, and the findings as placemarks."""

import html
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import cv2
import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.earth import unwrapped_degrees
from tilemosaic.output.findings.finding import Finding
from tilemosaic.output.formats.picture import png_of
from tilemosaic.output.painting import Painter

OVERLAP = 2  # pixels by which neighbours overlap, so that no crack shows between them
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_kmz(
    path: Path, cutout: Cutout, painter: Painter, crs: str, title: str, findings: Sequence[Finding]
) -> None:
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = _add(root, "Document", name=title)
    overlays, pictures = _add(document, "Folder", name="Mosaic"), {}
    levels = cutout.pyramid()[::-1]
    for order, level in enumerate(levels):
        for block in level.occupied:
            name = f"tiles/{order}_{block.top}_{block.left}.png"
            pictures[name] = level, block.padded(OVERLAP)
            _add_overlay(overlays, name, order, _corners(*pictures[name], crs), block)
    folder = _add(document, "Folder", name="Findings") if findings else document
    for finding in findings:
        _add_placemark(folder, finding, crs)
    with zipfile.ZipFile(path, "w") as archive:  # readers take the first entry for the document
        archive.writestr("doc.kml", tostring(root, "UTF-8", xml_declaration=True))
        for name, (level, window) in pictures.items():
            painted = painter.paint(level.read(window))
            archive.writestr(name, png_of(_north_up(painted, _corners(level, window, crs))))


def _add(parent: Element, tag: str, **children: object) -> Element:
    element = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(element, name).text = NOT_XML.sub("", str(value))
    return element


def _corners(level: Cutout, window: Window, crs: str) -> np.ndarray:
    """The longitudes and latitudes of a window's corners, clockwise from its top left."""
    top, left, bottom, right = window.top, window.left, window.bottom, window.right
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return unwrapped_degrees(level.to_map(corners), crs)


def _north_up(painted: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Resampled to fill the corners' box of longitude and latitude: grid north is not north."""
    size = np.array(painted.shape[1::-1])
    inside = ((corners - corners.min(axis=0)) / np.ptp(corners, axis=0) - (0, 1)) * (1, -1)
    source = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size - 0.5
    larger = np.ceil(size / np.hypot(*(inside[[1, 3]] - inside[0]).T)).astype(int)
    matrix = cv2.getPerspectiveTransform(source.astype("f4"), (inside * larger - 0.5).astype("f4"))
    return cv2.warpPerspective(painted, matrix, larger.tolist(), flags=cv2.INTER_NEAREST)


def _add_overlay(
    parent: Element, name: str, order: int, corners: np.ndarray, block: Window
) -> None:
    (west, south), (east, north) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    box = {"north": north, "south": south, "east": east, "west": west}
    overlay = _add(parent, "GroundOverlay")
    if order:  # a finer level is loaded once it would be shown at half its size
        region = _add(overlay, "Region")
        _add(region, "LatLonAltBox", **box)
        _add(region, "Lod", minLodPixels=round((block.height * block.width) ** 0.5 / 2))
    SubElement(overlay, "drawOrder").text = str(order)
    _add(overlay, "Icon", href=name)
    _add(overlay, "LatLonBox", **box)


def _add_placemark(parent: Element, finding: Finding, crs: str) -> None:
    # Google Earth reads names and descriptions as HTML, so they are escaped once more.
    words = "<br>".join(map(html.escape, [finding.size_text("m"), *finding.note.splitlines()]))
    placemark = _add(parent, "Placemark", name=html.escape(finding.name, False), description=words)
    degrees = unwrapped_degrees(finding.outline, crs)
    coordinates = " ".join(f"{(x + 180) % 360 - 180:.9f},{y:.9f}" for x, y in degrees)
    if finding.kind == "area":
        _add(_add(placemark, "Style"), "PolyStyle", fill=0)
        boundary = _add(_add(placemark, "Polygon"), "outerBoundaryIs")
        _add(boundary, "LinearRing", coordinates=coordinates)
    else:
        _add(
            placemark, "Point" if finding.kind == "point" else "LineString", coordinates=coordinates
        )
