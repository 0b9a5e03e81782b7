"""The findings of one store: reading them on to today's mosaic, and changing them."""

import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from tilemosaic.errors import InputError
from tilemosaic.output.earth import converted
from tilemosaic.output.findings.finding import FEWEST_POINTS, Anchor, Finding
from tilemosaic.output.findings.shadows import height_from_shadow
from tilemosaic.output.findings.ties import FrameName, Tie, Ties
from tilemosaic.output.raw_frames import from_fractions
from tilemosaic.output.sheets import layout_of
from tilemosaic.output.track import Track
from tilemosaic.store.findings import Revision, read_finding, revisions_in, write_finding
from tilemosaic.store.store import Store

Fields = dict[str, Any]  # a finding as it is stored
MOST_POINTS = 500
LONGEST = {"name": 200, "note": 10_000}  # letters


@dataclass(frozen=True, eq=False)
class Notebook:
    store: Store
    track: Track
    _read: dict[tuple[str, int], Finding] = field(default_factory=dict)

    def findings(self) -> list[Finding]:
        """All that the store has now, in the order in which they were marked."""
        listed = revisions_in(self.store.storage)
        for name, numbers in listed.items():
            if (name, numbers[0]) not in self._read:
                revision = read_finding(self.store.storage, name, numbers)
                if revision.fields:
                    self._read[name, numbers[0]] = self._placed(
                        name, revision.number, revision.fields
                    )
        found = filter(None, (self._read.get((name, own[0])) for name, own in listed.items()))
        ordered = sorted(found, key=lambda finding: (finding.marked, finding.id))
        return [replace(finding, number=number) for number, finding in enumerate(ordered, 1)]

    def mark(self, kind: str, points: np.ndarray, name: str = "", note: str = "") -> str:
        """Keep a new finding at map positions (n, 2). Returns its id."""
        _check_shape(kind, points)
        georeferenced = self._crs and not self.track.is_apart(*points[0])
        fields = {
            "name": _text("name", name)
            or f"{kind.title()} {len(revisions_in(self.store.storage)) + 1}",
            "note": _text("note", note),
            "kind": kind,
            "marked": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "crs": self._crs if georeferenced else None,
            "points": points.tolist(),
            "ties": [[asdict(tie) for tie in self._ties.tie(point)] for point in points],
        }
        while not write_finding(
            self.store.storage, key := secrets.token_hex(6), Revision(1, fields)
        ):
            pass
        return key

    def reword(self, key: str, part: str, old: str, new: str) -> None:
        """Change the name or the note from `old`, which another page may have done first."""
        new = _text(part, new)
        number, fields = self._latest(key)
        if fields[part] not in (old, new):
            raise InputError(
                f"Another page has changed this {part} to “{fields[part]}”. "
                "Yours is not saved: save it again to replace that."
            )
        if not write_finding(self.store.storage, key, Revision(number + 1, {part: new})):
            self.reword(key, part, old, new)

    def measure_shadow(self, key: str, row: int, fractions: np.ndarray) -> None:
        """Give it a height, from the two ends (2, 2) of its shadow in a frame's picture."""
        ends = from_fractions(self.track.frames.sensor(row), fractions)
        height, frame = height_from_shadow(self.track, row, ends), asdict(self._ties.name_of(row))
        if not height > 0:
            raise InputError(
                "This gives no height. Click where the shadow begins and where it ends."
            )
        self._change(key, {"shadow": {"frame": frame, "ends": ends.tolist(), "height": height}})

    def remove(self, key: str) -> None:
        self._change(key, None)

    def _change(self, key: str, changes: Fields | None) -> None:
        revision = Revision(self._latest(key)[0] + 1, changes)
        if not write_finding(self.store.storage, key, revision):
            self._change(key, changes)

    def _latest(self, key: str) -> tuple[int, Fields]:
        numbers = revisions_in(self.store.storage).get(key, [])
        number, fields = read_finding(self.store.storage, key, numbers)
        if not fields:
            raise InputError("Another page has removed this finding.")
        return number, fields

    def _placed(self, key: str, revision: int, fields: Fields) -> Finding:
        words = {name: fields[name] for name in ("name", "note", "kind", "marked")}
        points, anchor = self._points(fields)
        height = self._height(fields["shadow"]) if "shadow" in fields else None
        return Finding(
            key, 0, points=points, anchor=anchor, height=height, revision=revision, **words
        )

    def _points(self, fields: Fields) -> tuple[np.ndarray, Anchor]:
        marked = np.array(fields["points"], float)
        places = [
            self._ties.follow(point, [Tie(**t | {"frame": FrameName(**t["frame"])}) for t in ties])
            for point, ties in zip(marked, fields["ties"], strict=True)
        ]
        if all(place is not None for place in places):
            return np.array(places), "frames"
        if fields["crs"] and self._crs:
            return converted(marked, fields["crs"], self._crs), "coordinates"
        if not any(fields["ties"]):  # marked on a comparison, whose map is its first mosaic's
            return marked, "coordinates"
        return np.empty((0, 2)), "lost"

    def _height(self, shadow: Fields) -> float:
        """By today's altitude and surface, if the frame is at hand."""
        if (row := self._ties.row_of(FrameName(**shadow["frame"]))) is not None:
            with suppress(InputError):
                return height_from_shadow(self.track, row, np.array(shadow["ends"]))
        return float(shadow["height"])

    @cached_property
    def _ties(self) -> Ties:
        return Ties(self.track)

    @cached_property
    def _crs(self) -> str | None:
        return layout_of(self.store).crs


def _check_shape(kind: str, points: np.ndarray) -> None:
    if kind not in FEWEST_POINTS or points.shape[1:] != (2,) or not np.isfinite(points).all():
        raise InputError("A finding is a point, a line or an area, given by its x and y.")
    fewest, most = FEWEST_POINTS[kind], 1 if kind == "point" else MOST_POINTS
    if not fewest <= len(np.unique(points, axis=0)) <= len(points) <= most:
        raise InputError(f"This {kind} has {len(points)} points, and needs {fewest} to {most}.")
    if kind == "area" and not shapely.make_valid(shapely.Polygon(points)).area:
        raise InputError("These points enclose nothing. Mark them as a line.")


def _text(part: str, text: str) -> str:
    if not isinstance(text, str) or len(text) > LONGEST[part]:
        raise InputError(f"A {part} is text of up to {LONGEST[part]:,} letters. Shorten it.")
    return text.encode(errors="replace").decode().strip()
