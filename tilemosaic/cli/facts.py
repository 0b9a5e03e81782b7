"""What `info` and the closing summary say."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import project
from tilemosaic.store.storage import storage_at
from tilemosaic.store.store import Store

MOST_NAMES = 5
REQUESTED = ("settings", "inputs", "generation")
VERDICTS = {
    "good": "no check found a fault",
    "doubtful": "do not rely on this mosaic before you have looked into these",
    "unchecked": "there was too little evidence to judge it by",
}


def about(path: str, *, sensor: str | None, verify: bool) -> dict[str, Any]:
    if Store(storage_at(path)).exists:
        return _about_store(Store.open(path), verify=verify)
    if verify:
        raise InputError(f"{path} is not a tilemosaic store, and --verify checks only those.")
    from tilemosaic.readers.opening import describe

    return asdict(describe(path, sensor=sensor))


def _about_store(store: Store, *, verify: bool) -> dict[str, Any]:
    attributes, layout = store.attributes, store.layout
    facts = _verdict(attributes) | {"store": store.address, "complete": store.complete}
    # An unfinished store is described by what was asked of it, a finished one by what it holds.
    asked = store.read_note("request") or attributes
    request = attributes if store.complete else asked
    if "comparison" in attributes:
        facts = {"store": store.address, "complete": store.complete} | attributes["comparison"]
    elif not store.complete or any(asked.get(n) != attributes.get(n) for n in REQUESTED):
        facts["unfinished"] = store.progress()
    if store.complete and "unfinished" in facts:
        facts["asked_next"] = _changes(attributes, asked)
    if layout:
        lattice, window = layout.grid.lattice, layout.grid.window
        corners = np.array([(window.left, window.top), (window.right, window.bottom)]) - 0.5
        facts |= attributes.get("summary", {}) | {
            "width": window.width,
            "height": window.height,
            "bands": layout.bands,
            "pixel": lattice.pixel,
            "units": "m" if lattice.metric else "frame pixels",
            "extent": np.sort(project(lattice.to_map, corners), axis=0).ravel().round(6).tolist(),
            "crs": layout.crs,
        }
    facts["inputs"] = _paths(request)
    facts["settings"] = request.get("settings", {})
    others = "tilemosaic_version", "timings", "notes"
    facts |= {name: attributes[name] for name in others if name in attributes}
    if verify:
        from tilemosaic.store import comparison, damage

        is_mosaic = "comparison" not in attributes  # a comparison's chunks have no checksums
        facts["damaged"] = damage.verify(store) if is_mosaic else comparison.missing_chunks(store)
    return facts


def _verdict(attributes: dict[str, Any]) -> dict[str, Any]:
    """A store of format 1, and an unfinished one, has none."""
    judged = attributes if attributes.get("complete") else {}
    return {"verdict": judged.get("verdict", "unchecked"), "checks": judged.get("checks", [])}


def _paths(request: dict[str, Any]) -> list[str]:
    return [path for entry in request.get("inputs", []) for path in entry["paths"]]


def _changes(held: dict[str, Any], asked: dict[str, Any]) -> dict[str, Any]:
    changes = {k: v for k, v in asked["settings"].items() if v != held["settings"].get(k)}
    return changes | ({"inputs": _paths(asked)} if asked["inputs"] != held["inputs"] else {})


def _verdict_lines(verdict: str, checks: list[dict[str, Any]]) -> list[str]:
    """The verdict, then the checks that failed, and those that could not be made."""
    lines = [f"Verdict: {verdict} ({VERDICTS[verdict] if checks else 'no checks have run'})."]
    for result, label in ("failed", "Failed"), ("unchecked", "Not checked"):
        lines += [
            f"  {label}, {check['name']}: {check['words']} {check['advice']}".rstrip()
            for check in checks
            if check["result"] == result
        ]
    return lines


def as_text(facts: dict[str, Any]) -> str:
    rows = {name: value for name, value in facts.items() if value not in (None, (), [], {})}
    notes, checks = list(rows.pop("notes", ())), rows.pop("checks", [])
    lead = _verdict_lines(rows.pop("verdict"), checks) if "verdict" in rows else []
    if progress := rows.get("unfinished"):
        rows["unfinished"] = "at {stage}, with {done} of {total} tasks done".format(**progress)
        resume = f"`tilemosaic resume {facts['store']}`"
        notes.append(
            f"This mosaic is whole. Another was begun to take its place, and {resume} does that."
            if facts["complete"]
            else f"{resume} finishes it."
        )
    if "damaged" in facts:
        sound, remedy = "nothing: every checksum matches", f"resume {facts['store']}"
        if "patches" in facts:
            sound, remedy = "no chunk is missing; their content is not checked", "compare"
        rows["damaged"] = facts["damaged"] or sound
        notes += [f"`tilemosaic {remedy}` mends it."] * bool(facts["damaged"])
    lines = [f"{name.replace('_', ' ') + ':':<19} {_text(value)}" for name, value in rows.items()]
    return "\n".join(lead + lines + notes)


def closing_words(store: Store, seconds: float) -> str:
    facts = _about_store(store, verify=False)
    placed = f"Placed {facts['placed']:,} of {facts['frames']:,} frames"
    if facts["segments"] > 1:
        placed += (
            f", in {facts['segments']} segments that nothing joins. They lie apart in the mosaic; "
            f"the largest has {facts['largest_segment']:,} frames"
        )
    lines = [*_verdict_lines(facts["verdict"], facts["checks"]), f"{placed}."]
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
        return ", ".join(f"{name} {_text(v)}" for name, v in value.items() if v not in (None, []))
    if isinstance(value, list | tuple):
        more = f" and {len(value) - MOST_NAMES} more" if len(value) > MOST_NAMES else ""
        return ", ".join(map(_text, value[:MOST_NAMES])) + more
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
