"""Frozen dataclasses as the plain arrays that a receipt holds, so that nothing is ever pickled."""

import json
from typing import Any, TypeVar

import numpy as np

from tilemosaic.store.receipts import Arrays

Record = TypeVar("Record")
OTHER_FIELDS = "_json"


def to_arrays(record: Any) -> dict[str, np.ndarray]:
    """The fields are arrays, JSON values, or tuples of JSON values."""
    arrays = {name: value for name, value in vars(record).items() if isinstance(value, np.ndarray)}
    others = {name: value for name, value in vars(record).items() if name not in arrays}
    return arrays | {OTHER_FIELDS: np.array(json.dumps(others))}


def from_arrays(kind: type[Record], arrays: Arrays) -> Record:
    others = json.loads(str(arrays[OTHER_FIELDS]))
    fields = {name: tuple(v) if isinstance(v, list) else v for name, v in others.items()}
    return kind(**fields, **{name: v for name, v in arrays.items() if name != OTHER_FIELDS})
