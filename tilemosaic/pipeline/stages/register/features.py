"""Registration by features, as tasks: describe each frame, look for likely pairs, match them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from tilemosaic.geometry.matrices import Model
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.features.description import KEYPOINTS, Features, describe
from tilemosaic.registration.features.detail import detail_of
from tilemosaic.registration.features.linking import Linker, simplest_model
from tilemosaic.registration.features.matching import TIES, match, match_consecutive
from tilemosaic.registration.features.proposals import look_alike, sketch
from tilemosaic.registration.graph.packing import box_around
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import Fixes
from tilemosaic.registration.navigation.unlinked import at_fixes
from tilemosaic.store.receipts import Arrays, Receipt, fingerprint

CAMERA_BATCH, SONAR_BATCH = 4, 32  # frames described in one task
PAIRS = 32  # matched in one task
INDEXED = 2_000_000  # keypoints of all frames that retrieval holds at once; about 0.7 GB

Stored = tuple[Receipt, str]  # the receipt that holds a frame's features, and their name there


@dataclass(frozen=True, eq=False)
class Route:
    nodes: Nodes  # one for each frame that matches another
    links: Links
    model: Model
    quality: np.ndarray  # (frames,) the correlation of its best match; NaN if it has none
    damaged: np.ndarray  # (frames,)


def feature_route(
    work: Work,
    frames: Frames,
    model: Model | None,
    consecutive: bool,
    *,
    fixes: Fixes | None = None,
    anchors: int = 0,
) -> Route:
    """Link the frames, and choose a model if none is given.

    With `consecutive`, frames that follow one another are first tried by patch matching alone (Kim
    et al., 2008); a sonar's speckle allows nothing else. The first `anchors` frames are nodes even
    if they match nothing.
    """
    positions, logged = np.full((len(frames), 2), np.nan), np.full((len(frames), 3, 3), np.nan)
    if fixes is not None and not fixes.tripod:
        positions = np.column_stack([fixes.position.real, fixes.position.imag])
        extrinsics = Extrinsics.of(frames.sensors, frames.table["sensor"])
        sizes = extrinsics.sizes(fixes.altitude, np.empty(0))
        logged = at_fixes(fixes, extrinsics, sizes, mirror=not frames.sensors[0].y_up)
    boxes = np.array([box_around(frames.sensor(each).outline) for each in range(len(frames))])
    found = work.remember(
        "links",
        fingerprint(frames.digests(), positions, logged, consecutive),
        partial(_link, work, frames, boxes, positions, logged, consecutive),
    )
    linked = np.isfinite(found["quality"]) | (np.arange(len(frames)) < anchors)
    of_frame = np.where(linked, np.cumsum(linked) - 1, -1)
    nodes = Nodes(of_frame, np.tile(np.eye(3), (len(frames), 1, 1)), boxes[linked])
    links = Links(of_frame[found["pairs"]], found["ties"], found["error"])
    return Route(nodes, links, model or simplest_model(links), found["quality"], found["damaged"])


def _link(
    work: Work,
    frames: Frames,
    boxes: np.ndarray,
    positions: np.ndarray,
    logged: np.ndarray,
    consecutive: bool,
) -> Arrays:
    sonar, digests = frames.sensors[0].acoustic, frames.digests()
    batches = cut(frames.table["recording"], SONAR_BATCH if sonar else CAMERA_BATCH)
    receipts = work.run(
        "features",
        [fingerprint(digests[batch]) for batch in batches],
        lambda index: partial(_describe, frames.take(batches[index]), 0 if sonar else KEYPOINTS),
    )
    stored = [
        (receipt, str(place))
        for receipt, batch in zip(receipts, batches, strict=True)
        for place in range(len(batch))
    ]
    quality = np.full(len(frames), np.nan)
    linker = Linker(
        boxes, partial(_match_pairs, work, stored, consecutive or sonar, quality), logged
    )
    if sonar:
        linker.link_chain()
    else:
        alike = work.run_one("retrieval", fingerprint(*receipts), partial(_retrieve, stored))
        linker.link_all(alike["pairs"], alike["votes"], positions)
    damaged = np.concatenate([receipt.load("damaged")["damaged"] for receipt in receipts])
    return {**vars(linker.links), "quality": quality, "damaged": damaged}


def _match_pairs(
    work: Work,
    stored: list[Stored],
    consecutive: bool,
    quality: np.ndarray,
    pairs: np.ndarray,
    guesses: np.ndarray,
) -> Links:
    """Match in batches, and raise each frame's `quality` to that of its best match."""
    batches = cut(np.zeros(len(pairs)), PAIRS)
    needs = [{frame: stored[frame] for frame in pairs[batch].ravel().tolist()} for batch in batches]
    receipts = work.run(
        "matches",
        [
            fingerprint(
                pairs[batch], guesses[batch], consecutive, *(each[0] for each in need.values())
            )
            for batch, need in zip(batches, needs, strict=True)
        ],
        lambda i: partial(_match, needs[i], pairs[batches[i]], guesses[batches[i]], consecutive),
    )
    parts = [receipt.load() for receipt in receipts]
    for part in parts:
        np.fmax.at(quality, part["pairs"], part["correlation"][:, None])
    return Links.joined(Links(part["pairs"], part["ties"], part["error"]) for part in parts)


def _describe(frames: Frames, keypoints: int) -> Arrays:
    arrays: dict[str, np.ndarray] = {}
    damaged = []
    for place, frame in enumerate(frames):
        features = describe(detail_of(frame), keypoints=keypoints)
        arrays |= features.to_arrays(str(place)) | {f"{place}_sketch": sketch(features)}
        damaged.append(frame.damaged)
    return arrays | {"damaged": np.array(damaged)}


def _retrieve(stored: list[Stored]) -> Arrays:
    most = INDEXED // len(stored)
    sketches = [
        each.load(f"{name}_sketch")[f"{name}_sketch"][:most].copy() for each, name in stored
    ]
    pairs, votes = look_alike(sketches)
    return {"pairs": pairs, "votes": votes}


def _match(
    stored: Mapping[int, Stored], pairs: np.ndarray, guesses: np.ndarray, consecutive: bool
) -> Arrays:
    @cache
    def features(frame: int) -> Features:
        receipt, name = stored[frame]
        return Features.from_arrays(receipt.load(*Features.array_names(name)), name)

    found = {}
    for (first, second), guess in zip(pairs.tolist(), guesses, strict=True):
        both = features(first), features(second)
        in_order = consecutive and (second == first + 1 or not len(both[0].keypoints))
        if result := (match_consecutive(*both) if in_order else None) or match(*both, guess):
            found[first, second] = result
    return {
        "pairs": np.array(list(found), int).reshape(-1, 2),
        "ties": np.array([each.ties for each in found.values()]).reshape(-1, 2, TIES, 2),
        "error": np.array([each.error for each in found.values()]),
        "correlation": np.array([each.correlation for each in found.values()]),
    }
