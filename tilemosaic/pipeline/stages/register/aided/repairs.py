"""The links that a user forbids or adds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import Model, project
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.register.aided.sparse import match_frames
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.graph.packing import box_around
from tilemosaic.registration.links import Links, Nodes


@dataclass(frozen=True, eq=False)
class Repairs:
    """Both kinds name frames, and so hold for whichever nodes those frames fall into."""

    forbidden: np.ndarray  # (pairs, 2) positions of frames
    added: Links  # between frames

    @classmethod
    def of(cls, work: Work, frames: Frames, settings: Settings) -> Self:
        """Those of the settings' pairs that lie among `frames`. The added ones are matched here."""
        numbers = frames.table["number"]
        forbidden, wanted = (
            _among(each, numbers) for each in (settings.forbid_link, settings.add_link)
        )
        added = Links.joined([])
        if len(wanted):
            model: Model = "rigid" if frames.sensors[0].acoustic else "homography"
            added = match_frames(work, frames, model, wanted)[0]
        for pair in wanted.tolist():
            if pair not in added.pairs.tolist():
                raise InputError(
                    "--add-link {}:{}: these frames do not match at any place or heading. Choose "
                    "two that show much of the same ground, from a like direction.".format(
                        *numbers[pair]
                    )
                )
        return cls(forbidden, added)

    def with_nodes(self, nodes: Nodes, frames: Frames) -> Nodes:
        """With a node of its own for each frame of an added link that is in none."""
        new = np.unique(self.added.pairs[nodes.of_frame[self.added.pairs] < 0])
        of_frame, local = nodes.of_frame.copy(), nodes.local.copy()
        of_frame[new], local[new] = len(nodes) + np.arange(len(new)), np.eye(3)
        boxes = [box_around(frames.sensor(each).outline) for each in new]
        return Nodes(of_frame, local, np.vstack([nodes.boxes, *boxes]))

    def idle(self, nodes: Nodes, links: Links, numbers: np.ndarray) -> tuple[str, ...]:
        """A note for each repair that changes nothing. `numbers` are those of the frames."""
        linked, notes = {frozenset(pair) for pair in links.pairs.tolist()}, []
        for option, pairs in ("--forbid-link", self.forbidden), ("--add-link", self.added.pairs):
            for pair, own in zip(
                pairs, map(frozenset, nodes.of_frame[pairs].tolist()), strict=True
            ):
                name = "{} {}:{} has no effect".format(option, *numbers[pair])
                if -1 in own:
                    notes.append(f"{name}: one of these frames could not be tracked.")
                elif len(own) == 1:
                    notes.append(f"{name}: these frames were tracked together. Use --exclude.")
                elif pairs is self.forbidden and own not in linked:
                    notes.append(f"{name}: these frames were not linked.")
        return tuple(notes)

    def applied(self, nodes: Nodes, links: Links) -> Links:
        keys = np.sort(nodes.of_frame[self.forbidden]) @ (len(nodes), 1)
        links = links.take(~np.isin(np.sort(links.pairs) @ (len(nodes), 1), keys))
        pairs = nodes.of_frame[self.added.pairs]
        usable = (pairs >= 0).all(axis=1) & (pairs[:, 0] != pairs[:, 1])
        if not usable.any():
            return links
        added = self.added.take(usable)
        ties = project(nodes.local[added.pairs], added.ties)
        if len(links):  # all links have as many ties
            ties = ties[:, :, np.arange(links.ties.shape[2]) % ties.shape[2]]
        return Links.joined([links, replace(added, pairs=pairs[usable], ties=ties)])


def refuse_unknown_frames(settings: Settings, numbers: np.ndarray) -> None:
    """`numbers` are those of all the frames of the mosaic."""
    for option, pairs in ("--forbid-link", settings.forbid_link), ("--add-link", settings.add_link):
        for first, second in pairs:
            if first == second or not np.isin([first, second], numbers).all():
                raise InputError(
                    f"{option} {first}:{second} must name two different frames of this mosaic, "
                    f"which has {numbers.min()} to {numbers.max()}, less any that were left out."
                )


def _among(pairs: tuple[tuple[int, int], ...], numbers: np.ndarray) -> np.ndarray:
    named = np.unique(np.sort(np.array(pairs, int).reshape(-1, 2)), axis=0)
    return np.searchsorted(numbers, named[np.isin(named, numbers).all(axis=1)])
