"""What a store was asked to hold. It is kept in the store, so that `resume` needs nothing else."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from tilemosaic.pipeline.execution.versions import VERSIONS
from tilemosaic.pipeline.settings import Settings
from tilemosaic.store.receipts import fingerprint
from tilemosaic.store.store import Store


@dataclass(frozen=True)
class Entry:
    """The inputs of one `run` or `add`, as plain values."""

    paths: list[str]  # empty if the frames were in memory
    read: dict[str, Any]  # options of `open_frames`
    frames: int
    content: list[str]  # a fingerprint of each recording
    selection: str  # one of which frames are taken
    geometry: str  # and one of all that is known of them, which the sensor file has a say in
    poses: str | None = None  # a fingerprint of the poses given, of which the store has a copy
    nav: str | None = None  # the same for a navigation log
    control: str | None = None  # and for ground control
    excluded: str | None = None  # a fingerprint of which frames are excluded
    nav_offset: float | None = None
    stamps: list[str] = field(default_factory=list)  # of each recording's sizes and dates
    poses_path: str | None = None
    nav_path: str | None = None
    control_path: str | None = None

    @property
    def fingerprint(self) -> str:
        """Of all that was read, but not of where and when, nor of how it was spelt."""
        read = {
            name: value for name, value in self.read.items() if name not in ("sensor", "exclude")
        }
        places: dict[str, Any] = dict.fromkeys(("poses_path", "nav_path", "control_path"))
        return fingerprint(replace(self, paths=[], stamps=[], read=read, **places))

    def difference_from(self, stored: "Entry", *, same_release: bool) -> str | None:
        """How a store that holds `stored` was made from something else, if it was.

        Another release may have read the same table differently, so its content is not compared.
        """
        was, now = (", ".join(entry.paths) or "arrays" for entry in (stored, self))
        if self.read.get("frames") != stored.read.get("frames"):
            return f"--frames {stored.read.get('frames', ':')} of {was}"
        if self.content != stored.content:
            return f"{was}, and not from {now}" if was != now else f"other content of {was}"
        if self.selection != stored.selection:
            return f"other frames of {was}"
        for name in ("poses", "nav"):
            ours, theirs = getattr(self, name), getattr(stored, name)
            if bool(ours) != bool(theirs):
                return f"{was} with {'a' if theirs else 'no'} --{name} file"
            if ours != theirs and same_release:
                return f"{was} with another --{name} file"
        return None


@dataclass(frozen=True)
class Request:
    settings: Settings
    entries: list[Entry]
    generation: str = ""  # is in every receipt's name, so a new one has everything computed again
    versions: Mapping[str, int] = field(default_factory=lambda: dict(VERSIONS))

    @classmethod
    def first(cls, settings: Settings, entries: list[Entry]) -> Self:
        """It may find receipts of a refused run, which hold only if no file was edited since."""
        return cls(settings, entries, fingerprint([entry.stamps for entry in entries]))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any] | None) -> Self | None:
        if not fields or "inputs" not in fields:
            return None
        return cls(
            Settings(**fields["settings"]),
            [Entry(**entry) for entry in fields["inputs"]],
            fields.get("generation", ""),
            fields.get("stage_versions", dict.fromkeys(VERSIONS, 1)),
        )

    @classmethod
    def held_by(cls, store: Store) -> Self | None:
        """The request whose arrays the store has, finished or not."""
        return cls.from_json(store.attributes)

    @classmethod
    def latest(cls, store: Store) -> Self | None:
        """The latest request, whether it was met or not."""
        return cls.from_json(store.read_note("request")) or cls.held_by(store)

    def to_json(self) -> dict[str, Any]:
        fields = {"settings": asdict(self.settings), "inputs": [asdict(e) for e in self.entries]}
        ours = {"generation": self.generation, "stage_versions": dict(self.versions)}
        return json.loads(json.dumps(fields | ours))

    def is_laid_out_in(self, store: Store) -> bool:
        held = self.held_by(store)
        return held is not None and held.to_json() == self.to_json()

    @property
    def is_of_this_release(self) -> bool:
        """Whether its inputs were read as they would be now."""
        return self.versions.get("register") == VERSIONS["register"]

    def renewed(self, settings: Settings, entries: list[Entry]) -> "Request":
        """The request that follows this one. If a file was edited, no receipt is trusted."""
        edited = [entry.stamps for entry in self.edited_among(entries)]
        generation = fingerprint(self.generation, edited) if edited else self.generation
        return Request(settings, entries, generation)

    def edited_among(self, entries: list[Entry]) -> list[Entry]:
        return [
            new
            for old, new in zip(self.entries, entries, strict=False)
            if old.stamps and old.paths == new.paths and old.stamps != new.stamps
        ]
