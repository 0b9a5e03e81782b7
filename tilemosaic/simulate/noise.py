"""Endless random fields: any square of one can be computed alone, and squares agree."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np


class Square(NamedTuple):
    """A square of lattice points."""

    column: int
    row: int
    size: int


def fractal(square: Square, weights: Sequence[float], key: int) -> np.ndarray:
    """A sum of octaves of noise, as float32 (rows, columns).

    `weights[k]` is that of the octave whose grains are 2**k lattice points wide.
    """
    column, row, size = square
    if len(weights) == 1:
        return weights[0] * _white(square, key)
    coarse = Square(column // 2 - 2, row // 2 - 2, size // 2 + 6)
    left, top = column - 2 * coarse.column, row - 2 * coarse.row
    field = cv2.pyrUp(fractal(coarse, weights[1:], key + 1))[top : top + size, left : left + size]
    return field + weights[0] * _white(square, key) if weights[0] else field


def hashed(columns: np.ndarray, rows: np.ndarray, key: int | Sequence[int]) -> np.ndarray:
    """32 random bits for each lattice point, which follow from its position and the key."""
    salt = np.random.SeedSequence(key).generate_state(2)
    across = _scramble(columns.astype(np.uint32) ^ salt[0])
    return _scramble(_scramble(rows.astype(np.uint32) ^ salt[1]) + across)


def _white(square: Square, key: int) -> np.ndarray:
    """Independent values of mean 0 and variance 1."""
    steps = np.arange(square.size)
    bits = hashed(square.column + steps, square.row + steps[:, None], key)
    return bits.view(np.int32).astype(np.float32) * np.float32(3**0.5 / 2**31)


def _scramble(bits: np.ndarray) -> np.ndarray:
    """MurmurHash3's finaliser, in place."""
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        bits ^= bits >> shift
        bits *= np.uint32(factor)
    bits ^= bits >> 16
    return bits
