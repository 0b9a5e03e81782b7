"""What `info` and the closing summary say."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import project
from tilemosaic.store.storage import storage_at
from tilemosaic.store.store import Store

MOST_NAMES = 5


def about(path: str, *, sensor: str | None, verify: bool) -> dict[str, Any]:
    if Store(storage_at(path)).exists:
        return _about_store(Store.open(path), verify=verify)
    if verify:
        raise InputError(f"{path} is not a tilemosaic store, and --verify checks only those.")
    from tilemosaic.readers.opening import describe

    return asdict(describe(path, sensor=sensor))


def _about_store(store: Store, *, verify: bool) -> dict[str, Any]:
    attributes, layout = store.attributes, store.layout
    request = store.read_note("request") or attributes
    facts = {"store": store.address, "complete": store.complete}
    asked, held = ([each.get(n) for n in ("settings", "inputs")] for each in (request, attributes))
    if not store.complete or asked != held:
        facts["unfinished"] = store.progress()
    if layout:
        lattice, window = layout.grid.lattice, layout.grid.window
        corners = np.array([(window.left, window.top), (window.right, window.bottom)]) - 0.5
        facts |= attributes["summary"] | {
            "width": window.width,
            "height": window.height,
            "bands": layout.bands,
            "pixel": lattice.pixel,
            "units": "m" if lattice.metric else "frame pixels",
            "extent": np.sort(project(lattice.to_map, corners), axis=0).ravel().round(6).tolist(),
            "crs": layout.crs,
        }
    facts["inputs"] = [path for entry in request.get("inputs", []) for path in entry["paths"]]
    facts["settings"] = request.get("settings", {})
    facts |= {name: attributes[name] for name in ("timings", "notes") if name in attributes}
    if verify:
        from tilemosaic.store import damage

        facts["damaged"] = damage.verify(store)
    return facts


def as_text(facts: dict[str, Any]) -> str:
    rows = {name: value for name, value in facts.items() if value not in (None, (), [], {})}
    notes = list(rows.pop("notes", ()))
    if progress := rows.get("unfinished"):
        rows["unfinished"] = "at {stage}, with {done} of {total} tasks done".format(**progress)
        notes.append(f"`tilemosaic resume {facts['store']}` finishes it.")
    if "damaged" in facts:
        rows["damaged"] = facts["damaged"] or "nothing: every checksum matches"
        notes += [f"`tilemosaic resume {facts['store']}` mends it."] * bool(facts["damaged"])
    lines = [f"{name.replace('_', ' ') + ':':<17}{_text(value)}" for name, value in rows.items()]
    return "\n".join(lines + notes)


def closing_words(store: Store, seconds: float) -> str:
    facts = _about_store(store, verify=False)
    placed = f"Placed {facts['placed']:,} of {facts['frames']:,} frames"
    if facts["segments"] > 1:
        placed += (
            f", in {facts['segments']} segments that nothing joins. They lie apart in the mosaic; "
            f"the largest has {facts['largest_segment']:,} frames"
        )
    lines = [f"{placed}."]
    lines += [f"Left out: {count:,} ({reason})." for reason, count in facts["unplaced"].items()]
    lines += facts["notes"]
    crs = f", in {facts['crs']}" if facts["crs"] else ""
    lines.append(
        f"The mosaic has {facts['width']:,} x {facts['height']:,} pixels of {facts['pixel']:g} "
        f"{facts['units']}{crs}."
    )
    return "\n".join([*lines, f"Done in {duration(seconds)}: {store.address}"])


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(v)}" for name, v in value.items() if v is not None)
    if isinstance(value, list | tuple):
        more = f" and {len(value) - MOST_NAMES} more" if len(value) > MOST_NAMES else ""
        return ", ".join(map(_text, value[:MOST_NAMES])) + more
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
