"""A figure for a client: the map on an A4 page, with its title, grid, scale, north and findings."""

import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from tilemosaic.output.cutout import Cutout
from tilemosaic.output.earth import crs_name, true_north
from tilemosaic.output.findings.finding import Finding
from tilemosaic.output.formats.picture import SOFTWARE
from tilemosaic.output.painting import Painter, palette
from tilemosaic.output.wording import round_length, rounded

A4, DOTS_PER_INCH = (8.27, 11.69), 300
MARGIN, HEAD, FOOT, LINE = 0.6, 0.95, 1.25, 0.16  # inches
TICK_LABELS = 0.45  # inches to the left of the map
MOST_LISTED = 16  # findings, in two columns; the rest are only numbered on the map
SLENDEREST = 4  # the frame is widened around a map whose sides differ more than this
WIDE = 1.3  # width over height, from which a map is larger on a page that lies on its side
MARK = "#00b7ff"
STYLE: Any = {
    "font.size": 8,
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "savefig.bbox": "standard",
}


@dataclass(frozen=True)
class Caption:
    title: str
    subtitle: str
    quantity: str  # what the colours stand for
    unit: str  # of the map
    crs: str | None
    navigated: bool  # y points north, even without a CRS


def write_figure(
    path: Path,
    kind: str,
    cutout: Cutout,
    painter: Painter,
    caption: Caption,
    findings: Sequence[Finding],
) -> list[str]:
    """`kind` is "pdf" or "png". Returns notes for the user."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        figure = _drawn(cutout, painter, caption, findings)
        marks = {"Creator" if kind == "pdf" else "Software": SOFTWARE, "Title": caption.title}
        figure.savefig(path, format=kind, dpi=DOTS_PER_INCH, metadata=marks)
    if any("missing from font" in str(each.message) for each in complaints):
        return ["The figure's font lacks some of the letters. Name another in a matplotlibrc file."]
    return []


def _drawn(
    cutout: Cutout, painter: Painter, caption: Caption, findings: Sequence[Finding]
) -> Figure:
    rows, columns = cutout.shape
    width, height = A4[::-1] if columns > WIDE * rows else A4
    figure, listed = Figure((width, height)), findings[:MOST_LISTED]
    foot = MARGIN + FOOT + LINE * -(-(len(listed) + (len(findings) > len(listed))) // 2)
    room = np.array([width - 2 * MARGIN - TICK_LABELS, height - HEAD - MARGIN - foot + 0.3])
    low, high = np.reshape(cutout.box, (2, 2))
    extent = np.maximum(high - low, (high - low).max() / SLENDEREST) * 1.04
    per_inch = (extent / room).max()
    size = extent / per_inch
    corner = np.array([MARGIN + TICK_LABELS, foot]) + (room - size) / 2

    def axes_at(*inches: float) -> Axes:
        left, bottom, wide, tall = np.divide(inches, (width, height) * 2).tolist()
        return figure.add_axes((left, bottom, wide, tall))

    def write(x: float, y: float, text: str, letters: int, **style: str | int) -> None:
        line = " ".join(text.split())
        line = line if len(line) <= letters else f"{line[: letters - 1]}…"
        figure.text(x / width, y / height, line, fontdict=style)

    axes = axes_at(*corner, *size)
    _draw_map(axes, cutout.fitted(int(size.max() * DOTS_PER_INCH * 1.5)), painter, caption, extent)
    _draw_findings(axes, findings)
    title = textwrap.shorten(caption.title, 200) or caption.title
    points = int(np.clip(105 * (width - 2 * MARGIN) / max(len(title), 1), 8, 16))
    write(MARGIN, height - MARGIN - 0.15, title, int(width * 11), size=points, weight="bold")
    write(MARGIN, height - MARGIN - 0.4, caption.subtitle, int(width * 14), color="#444444")
    keys = foot - 0.8
    _draw_scale(axes_at(MARGIN, keys, 2.4, 0.07), 2.4 * per_inch, caption.unit)
    if caption.crs or caption.navigated:
        _draw_north(axes_at(width / 2 - 0.25, keys - 0.25, 0.5, 0.5), cutout, caption.crs)
    if cutout.bands == 1:
        colours = ListedColormap(palette(painter.colour_map) / 255)
        bar = axes_at(width - MARGIN - 2.4, keys, 2.4, 0.1)
        shades = ScalarMappable(Normalize(painter.low, painter.high), colours)
        figure.colorbar(shades, bar, orientation="horizontal")
        bar.set_title(caption.quantity, size=8)
    lines = [f"{f.number}. {f.name}: {f.size_text(caption.unit) or f.kind}" for f in listed]
    lines += [f"and {len(findings) - len(listed)} more"] * (len(findings) > len(listed))
    for number, line in enumerate(lines):
        column, row = divmod(number, -(-len(lines) // 2))
        write(MARGIN + column * (width / 2 - MARGIN), keys - 0.5 - LINE * row, line, int(width * 7))
    system = "In the log's own grid" if caption.navigated else "Not georeferenced: north is unknown"
    system = crs_name(caption.crs) if caption.crs else system
    scale = f"1:{per_inch / 0.0254:,.0f} on A4 · " if caption.unit == "m" else ""
    write(MARGIN, MARGIN - 0.15, scale + system, int(width * 14), color="#444444")
    return figure


def _draw_map(
    axes: Axes, cutout: Cutout, painter: Painter, caption: Caption, extent: np.ndarray
) -> None:
    painted = painter.picture(cutout)
    (left, top), (right, bottom) = cutout.to_map(np.array([(0, 0), cutout.shape[::-1]]))
    colours = painted if painted.shape[-1] == 4 else painted[..., [0, 0, 0, 1]]
    axes.imshow(colours, extent=(left, right, bottom, top), aspect="auto")
    half = extent / 2 * (1, np.sign(top - bottom))
    x, y = (left + right) / 2, (top + bottom) / 2
    axes.set(xlim=(x - half[0], x + half[0]), ylim=(y - half[1], y + half[1]))
    names = ("Easting", "Northing") if caption.crs else "xy"
    for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=True):
        axis.set_major_locator(matplotlib.ticker.MultipleLocator(round_length(extent.max() / 3)))
        axis.set_major_formatter(lambda value, _: f"{value:.10g}")
        axis.set_label_text(f"{name} ({caption.unit})")
    axes.tick_params("y", labelrotation=90, labelsize=7)
    axes.tick_params("x", labelsize=7)
    for label in axes.get_yticklabels():
        label.set_verticalalignment("center")
    axes.grid(color="#808080", alpha=0.6, linewidth=0.4)
    axes.set_autoscale_on(False)


def _draw_findings(axes: Axes, findings: Sequence[Finding]) -> None:
    for finding in findings:
        x, y = finding.outline.T
        ring = {"marker": "o", "fillstyle": "none", "ms": 10} if finding.kind == "point" else {}
        outlined = [withStroke(linewidth=2.2, foreground="black")]
        axes.plot(x, y, color=MARK, linewidth=1.1, path_effects=outlined)[0].set(**ring)
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 0.5}
        at = x[x.argmax()], y[x.argmax()]
        axes.annotate(str(finding.number), at, (7, 5), textcoords="offset points", bbox=box)


def _draw_scale(axes: Axes, span: float, unit: str) -> None:
    length = round_length(span)
    edges = np.linspace(0, length, 5)
    axes.barh(0, length / 4, left=edges[:-1], color=["black", "white"], edgecolor="black", lw=0.6)
    axes.set(xlim=(0, span), ylim=(-0.4, 0.4), yticks=[], frame_on=False)
    axes.set_xticks(edges[::2], ["0", rounded(length / 2), f"{rounded(length)} {unit}"])


def _draw_north(axes: Axes, cutout: Cutout, crs: str | None) -> None:
    x, y = true_north(np.reshape(cutout.box, (2, 2)).mean(axis=0), crs) if crs else (0, 1)
    arrow = np.array([(0, 0.6), (0.3, -0.7), (0, -0.4), (-0.3, -0.7)]) @ [(y, -x), (x, y)]
    axes.fill(*arrow.T, color="black")
    axes.text(0.95 * x, 0.95 * y, "N", ha="center", va="center", weight="bold", size=10)
    axes.set(xlim=(-1, 1), ylim=(-1, 1))
    axes.set_axis_off()
