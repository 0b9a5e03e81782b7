"""The rows of the report's tables."""

from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np

from tilemosaic.output.track import Track
from tilemosaic.output.wording import ranges_text, time_text


class Segment(NamedTuple):
    number: int
    size: int
    frames: str
    pieces: int  # that matches hold together; only the log joins one to another
    navigated: bool


class LeftOut(NamedTuple):
    reason: str
    size: int
    frames: str  # numbered across all inputs, as --frames and --exclude take them
    source: str
    indices: str  # numbered within that file
    times: str


def segments(track: Track) -> list[Segment]:
    table = track.table
    return [
        Segment(
            int(table["segment"][rows[0]]),
            len(rows),
            ranges_text(table["frame"][rows]),
            _pieces(track, rows) if table["georeferenced"][rows[0]] else 1,
            bool(table["georeferenced"][rows[0]]),
        )
        for rows in _groups(np.flatnonzero(track.placed), table["segment"])
    ]


def left_out(track: Track) -> list[LeftOut]:
    table = track.table
    return [
        LeftOut(
            str(table["reason"][rows[0]]),
            len(rows),
            ranges_text(table["frame"][rows]),
            str(table["source"][rows[0]]),
            ranges_text(table["index"][rows]),
            " to ".join(dict.fromkeys(filter(None, map(time_text, table["time"][rows[[0, -1]]])))),
        )
        for alike in _groups(np.flatnonzero(~track.placed), table["reason"])
        for rows in _groups(alike, table["source"])
    ]


def frame_text(track: Track, row: int) -> str:
    table = track.table
    within = f", index {table['index'][row]}" if table["index"][row] else ""
    parts = f"Frame {table['frame'][row]}", PureWindowsPath(table["source"][row]).name + within
    return " · ".join(filter(None, [*parts, time_text(table["time"][row])]))


def _pieces(track: Track, rows: np.ndarray) -> int:
    table = track.table
    if "piece" in table:
        return max(len(np.setdiff1d(table["piece"][rows], [-1])), 1)
    from scipy.sparse import coo_array, csgraph

    links = table["links"][np.isin(table["links"], table["frame"][rows]).all(axis=1)]
    if not len(links):
        return 1
    nodes, ends = np.unique(links, return_inverse=True)
    graph = coo_array((np.ones(len(links)), ends.reshape(-1, 2).T), shape=(len(nodes),) * 2)
    return int(csgraph.connected_components(graph, directed=False)[0])


def _groups(rows: np.ndarray, column: np.ndarray) -> list[np.ndarray]:
    """Split rows by their value in a column."""
    rows = rows[np.argsort(column[rows], kind="stable")]
    changes = np.flatnonzero(column[rows[1:]] != column[rows[:-1]]) + 1
    return np.split(rows, changes) if len(rows) else []
