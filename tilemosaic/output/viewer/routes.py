"""The fixed list of questions that the viewer's page can ask, and of changes that it can make."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.earth import degrees_text
from tilemosaic.output.formats.picture import png_of
from tilemosaic.output.masks import masks_of
from tilemosaic.output.raw_frames import MOST_FRAMES, Sighting, frame_picture, sightings_of
from tilemosaic.output.sheets import LAYERS, OF_SURFACE
from tilemosaic.output.track import Track
from tilemosaic.output.verdict import agreement_squares, worst_pairs
from tilemosaic.output.viewer.snapshot import Json, Snapshot
from tilemosaic.output.wording import time_text
from tilemosaic.store import comparison

Reply = tuple[str, bytes]  # the media type and the body

LAYER = f"({'|'.join([*LAYERS, *OF_SURFACE, *comparison.LAYERS])})"
WHOLE, REAL = r"(\d{1,9})", r"(-?\d{1,15}(?:\.\d{1,20})?)"
QUESTIONS: dict[str, Callable[..., Reply]] = {
    "/state": lambda now: _json(now.state()),
    "/track": lambda now: _json(now.sketch()),
    "/findings": lambda now: _json(_findings(now)),
    "/evidence": lambda now: _json(_evidence(now)),
    "/agreement": lambda now: _json(agreement_squares(now.store)),
    "/changes": lambda now: _json(now.store.group("changes")),
    f"/limits/{LAYER}": lambda now, layer: _json(now.limits(layer)),
    f"/tile/{LAYER}/{WHOLE}/{WHOLE}/{WHOLE}": lambda now, layer, *place: (
        "application/octet-stream",
        now.tile(layer, *map(int, place)),
    ),
    f"/value/{LAYER}/{REAL}/{REAL}": lambda now, layer, *at: _json(
        now.value(layer, *map(float, at))
    ),
    f"/spot/{REAL}/{REAL}": lambda now, x, y: _json(_spot(now, float(x), float(y))),
    f"/frame/{WHOLE}": lambda now, row: ("image/png", png_of(frame_picture(now.track, int(row)))),
    f"/mask/{WHOLE}": lambda now, n: ("image/png", png_of(masks_of(now.track)[int(n)].picture)),
}


def change(now: Snapshot, body: bytes) -> Reply:
    """Mark, reword, measure or remove a finding. The reply has its id, and all the findings."""
    notebook = now.notebook
    match json.loads(body):
        case {"action": "mark", "kind": str(kind), "points": list(points)}:
            key = notebook.mark(kind, np.array(points, float))
        case {"action": "name" | "note" as part, "id": str(key), "old": str(old), "new": str(new)}:
            notebook.reword(key, part, old, new)
        case {
            "action": "shadow",
            "id": str(key),
            "row": int(row),
            "ends": [[_, _], [_, _]] as ends,
        }:
            notebook.measure_shadow(key, row, np.array(ends, float))
        case {"action": "remove", "id": str(key)}:
            notebook.remove(key)
        case _:
            raise ValueError("no such change")
    return _json({"id": key, "findings": _findings(now)})


def _findings(now: Snapshot) -> list[Json]:
    return [
        asdict(finding)
        | {"size": finding.size_text(now.track.unit)}
        | {"centre": finding.centre if len(finding.points) else None}
        for finding in now.notebook.findings()
    ]


def _evidence(now: Snapshot) -> Json:
    pairs, count = worst_pairs(now.store)
    rows = (np.searchsorted(now.track.table["frame"], pair.frames) for pair in pairs)
    boxes = (now.track.table["box"][own] for own in rows)
    listed = [
        asdict(pair) | {"box": np.nan_to_num([*box[:, :2].min(axis=0), *box[:, 2:].max(axis=0)])}
        for pair, box in zip(pairs, boxes, strict=True)
    ]
    return {"pairs": listed, "count": count, "masks": [mask.words for mask in masks_of(now.track)]}


def _spot(now: Snapshot, x: float, y: float) -> Json:
    """The frames that saw a map position, in order; or the `problem` that keeps them away."""
    track, point = now.track, np.array([x, y])
    answer: Json = {"frames": [], "apart": track.is_apart(x, y)}
    answer["thinned"] = len(track.near(x, y)) >= MOST_FRAMES
    if now.crs and not answer["apart"]:
        answer["degrees"] = degrees_text(point, now.crs)
    try:
        answer["frames"] = [_described(track, each) for each in sightings_of(track, point)]
    except InputError as error:
        answer["problem"] = (
            f"{error}\nIf the files have moved, say where to: {now.resume} --inputs NEW_PLACE"
        )
    return answer


def _described(track: Track, sighting: Sighting) -> Json:
    table, row = track.table, sighting.row
    known = {name: table[name][row] for name in ("frame", "source", "index")}
    return known | {"row": row, "time": time_text(float(table["time"][row])), "mark": sighting.mark}


def _json(value: Any) -> Reply:
    return "application/json", json.dumps(value, default=lambda array: array.tolist()).encode()
