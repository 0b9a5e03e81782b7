from dataclasses import dataclass

import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.store.records import from_arrays, to_arrays


@dataclass(frozen=True)
class Inner:
    height: np.ndarray
    window: Window
    step: float = 1.0


@dataclass(frozen=True)
class Outer:
    values: np.ndarray
    inner: Inner | None = None
    pieces: tuple[Inner, ...] = ()
    missing: np.ndarray | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class OlderOuter:
    values: np.ndarray


def test_nested_records_come_back_as_they_were():
    inner = Inner(np.eye(2), Window(1, 2, 3, 4), np.float32(0.5))
    back = from_arrays(Outer, to_arrays(Outer(np.arange(3), inner, (inner,), notes=("a",))))
    for each in (back.inner, *back.pieces):
        np.testing.assert_array_equal(each.height, np.eye(2))
        assert (each.window.left, each.step) == (2, 0.5)
    assert (len(back.pieces), back.missing, back.notes) == (1, None, ("a",))


def test_fields_that_an_older_record_lacks_take_their_defaults():
    back = from_arrays(Outer, to_arrays(OlderOuter(np.arange(3))))
    assert (back.values.tolist(), back.inner, back.pieces) == ([0, 1, 2], None, ())
