"""Numbers and times as people read them."""

import math
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np

from tilemosaic.geometry.navigation import is_date

MOST_RANGES = 8


def rounded(value: float, digits: int = 3) -> str:
    """To a few significant digits, and never with an exponent."""
    return f"{Decimal(f'{value:.{digits}g}'):,f}"


def round_length(most: float) -> float:
    """The greatest of 1, 2 and 5 times a power of ten that is no more than `most`."""
    decade = 10.0 ** math.floor(math.log10(most))
    return decade * max(digit for digit in (1, 2, 5) if digit == 1 or digit * decade <= most)


def time_text(seconds: float) -> str:
    if is_date(seconds):
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S.%f}"[:-4]
    return f"{seconds:.2f} s" if np.isfinite(seconds) else ""


def dates_text(seconds: np.ndarray) -> str:
    """When a survey began and ended; empty if its frames carry no date."""
    if not (dated := seconds[is_date(seconds)]).size:
        return ""
    first, last = (
        f"{datetime.fromtimestamp(end, UTC):%Y-%m-%d %H:%M}" for end in (dated.min(), dated.max())
    )
    return first if first == last else f"{first} to {last.removeprefix(first[:11])}"


def ranges_text(numbers: np.ndarray) -> str:
    """Rising frame numbers as "3, 7 to 12"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    texts = [f"{run[0]} to {run[-1]}" if run[1:].size else f"{run[0]}" for run in runs]
    rest = sum(map(len, runs[MOST_RANGES:]))
    return ", ".join(texts[:MOST_RANGES]) + (f" and {rest:,} more" if rest else "")
