"""The tasks that look at pictures: finding tie points, and placing frames between keyframes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.stages.register.cameras.keyframes import Keyframes
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.bundle.adjustment import TOLERANCE, Bundle
from tilemosaic.registration.bundle.cameras import Cameras
from tilemosaic.registration.bundle.flow import GRID, Host, assumed, follow, mesh_over
from tilemosaic.registration.bundle.pairs import Guesser
from tilemosaic.registration.bundle.reconstruction import resect
from tilemosaic.registration.bundle.ties import Ties
from tilemosaic.registration.features.detail import Detail, detail_of
from tilemosaic.store.receipts import Arrays, Receipt, fingerprint

KEYFRAMES, PAIRS, FOLLOWERS = 4, 64, 32  # in one task
WITNESSED = 30  # points of a keyframe from which the others are not needed

Stored = tuple[Receipt, int]  # a keyframe's detail image: its receipt, and its place there


@dataclass(frozen=True, eq=False)
class TieFinder:
    """Matches keyframes, whose detail images it has stored."""

    work: Work
    stored: list[Stored]
    points: np.ndarray  # (keyframes, GRID * GRID, 2)

    @classmethod
    def of(cls, work: Work, frames: Frames) -> Self:
        batches, digests = cut(frames.table["recording"], KEYFRAMES), frames.digests()
        receipts = work.run(
            "keyframes",
            [fingerprint(digests[batch]) for batch in batches],
            lambda index: partial(_describe, frames.take(batches[index])),
        )
        pairs = zip(receipts, batches, strict=True)
        stored = [(receipt, place) for receipt, batch in pairs for place in range(len(batch))]
        return cls(work, stored, np.concatenate([r.load("points")["points"] for r in receipts]))

    def among(self, keys: np.ndarray) -> Self:
        return type(self)(self.work, [self.stored[key] for key in keys], self.points[keys])

    def match(self, pairs: np.ndarray, guess: Guesser, flat: np.ndarray | None = None) -> Ties:
        """The ties of sorted pairs. A finite `flat` matrix stands in for a match that fails."""
        matrices = np.full((len(pairs), 3, 3), np.nan) if flat is None else flat
        batches = cut(np.zeros(len(pairs)), PAIRS) or [np.empty(0, int)]

        def inputs(
            batch: np.ndarray,
        ) -> tuple[dict[int, Stored], np.ndarray, np.ndarray, np.ndarray]:
            needed = {key: self.stored[key] for key in pairs[batch].ravel().tolist()}
            return needed, pairs[batch], guess(pairs[batch]).astype(np.float32), matrices[batch]

        def name(batch: np.ndarray) -> str:
            needed, *arrays = inputs(batch)
            return fingerprint(*arrays, *(part for each in needed.values() for part in each))

        receipts = self.work.run(
            "ties", list(map(name, batches)), lambda i: partial(_match, *inputs(batches[i]))
        )
        parts = [receipt.load() for receipt in receipts]
        return Ties(self.points, **{n: np.concatenate([p[n] for p in parts]) for n in parts[0]})


def _describe(frames: Frames) -> Arrays:
    hosts = [Host.of(detail_of(frame)) for frame in frames]
    arrays = {"points": np.array([host.points for host in hosts])}
    for place, host in enumerate(hosts):
        parts = host.detail.image, host.detail.to_plane, host.pixels, host.spread
        arrays |= dict(zip(_names(place), parts, strict=True))
    return arrays


def _names(place: int) -> list[str]:
    return [f"{place}_{part}" for part in ("image", "to_plane", "pixels", "spread")]


def _load(stored: Stored) -> Host:
    image, to_plane, *others = stored[0].load(*_names(stored[1])).values()
    return Host(Detail(image, to_plane), *others)


def _match(
    stored: Mapping[int, Stored], pairs: np.ndarray, guesses: np.ndarray, flat: np.ndarray
) -> Arrays:
    load, rows = cache(_load), []
    for pair, guess, matrix in zip(pairs.tolist(), guesses, flat, strict=True):
        host, target = (load(stored[key]) for key in pair)
        if found := follow(host, target.detail, guess):
            rows.append((pair, *found, True))
        elif np.isfinite(matrix).all():
            rows.append((pair, *assumed(host, matrix, target.detail), False))
    pair, seen, whitening, measured = zip(*rows, strict=True) if rows else [()] * 4
    return {
        "pairs": np.array(pair, int).reshape(-1, 2),
        "seen": np.array(seen, np.float32).reshape(-1, GRID**2, 2),
        "whitening": np.array(whitening, np.float32).reshape(-1, GRID**2, 2, 2),
        "measured": np.array(measured, bool),
    }


def with_followers(
    finder: TieFinder, keyframes: Keyframes, keys: np.ndarray, bundle: Bundle
) -> tuple[np.ndarray, Cameras]:
    """The new frames among `keys` and those that follow them, and the camera of each."""
    members = np.flatnonzero(np.isin(keyframes.key_of, keys))
    members = members[members >= keyframes.first]
    key_of, transform = keyframes.key_of[members], keyframes.flat.transform
    host = np.searchsorted(keys, key_of)
    cameras, between = bundle.cameras.take(host), np.flatnonzero(key_of != members)
    from_key = np.linalg.solve(transform[members], transform[key_of])
    enough = (bundle.witnesses > 0).sum(axis=1, keepdims=True) >= WITNESSED
    nearness = np.where(enough & (bundle.witnesses == 0), np.nan, bundle.inverse_depth)
    tolerance, digests = TOLERANCE * bundle.typical_error, keyframes.frames.digests()
    batches = [between[batch] for batch in cut(np.zeros(len(between)), FOLLOWERS)]

    def task_of(index: int) -> Task:
        batch = batches[index]
        hosts = {key: (finder.stored[key], nearness[key]) for key in host[batch].tolist()}
        frames, starts = keyframes.frames.take(members[batch]), cameras.take(batch)
        return partial(_resect, frames, starts, host[batch], hosts, from_key[batch], tolerance)

    solved = fingerprint(bundle.cameras.position, bundle.cameras.rotation, nearness)
    names = [fingerprint(digests[members[batch]], from_key[batch], solved) for batch in batches]
    for batch, receipt in zip(batches, finder.work.run("resection", names, task_of), strict=True):
        found = receipt.load()
        cameras.position[batch], cameras.rotation[batch] = found["position"], found["rotation"]
    return members, cameras


def _resect(
    frames: Frames,
    starts: Cameras,
    host_of: np.ndarray,
    hosts: Mapping[int, tuple[Stored, np.ndarray]],
    from_host: np.ndarray,
    tolerance: float,
) -> Arrays:
    load, position, rotation = cache(_load), starts.position.copy(), starts.rotation.copy()
    for index, frame in enumerate(frames):
        (stored, nearness), detail = hosts[host_of[index]], detail_of(frame)
        host, guess = load(stored), project(from_host[index], mesh_over(frame.sensor.shape))
        seen, whitening = follow(host, detail, guess) or assumed(host, from_host[index], detail)
        seen[np.isnan(nearness)] = np.nan
        pair = resect(
            starts.take(np.full(2, index)), host.points, nearness, (seen, whitening), tolerance
        )
        position[index], rotation[index] = pair.position[1], pair.rotation[1]
    return {"position": position, "rotation": rotation}
