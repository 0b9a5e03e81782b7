"""Frozen dataclasses as the plain arrays that a receipt holds, so that nothing is ever pickled."""

import json
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from tilemosaic.store.receipts import Arrays

Record = TypeVar("Record")
OTHER_FIELDS = "_json"


def to_arrays(record: Any) -> dict[str, np.ndarray]:
    """Flatten a dataclass whose fields are arrays, JSON values, dataclasses or tuples of these.

    An array inside a nested record is named by its path, such as ``surface.height``.
    """
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return None
        if is_dataclass(value):
            own = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
            found = {name: plain(each, _joined(path, name)) for name, each in own.items()}
            return {name: found[name] for name in own if _joined(path, name) not in arrays}
        if isinstance(value, tuple):
            return [plain(each, _joined(path, str(i))) for i, each in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    others = json.dumps(plain(record, ""))
    return arrays | {OTHER_FIELDS: np.array(others)}


def from_arrays(kind: type[Record], arrays: Arrays) -> Record:
    """The inverse of `to_arrays`. A field that an older record lacks takes its default."""

    def built(hint: Any, value: Any, path: str) -> Any:
        if path in arrays:
            return arrays[path]
        kinds: tuple[Any, ...] = (hint, *get_args(hint))  # a field may be optional
        if isinstance(value, dict) and (
            nested := next((each for each in kinds if hasattr(each, "__dataclass_fields__")), None)
        ):
            held = {
                name: built(own, value.get(name), _joined(path, name))
                for name, own in get_type_hints(nested).items()
                if name in value or _joined(path, name) in arrays
            }
            return nested(**held)
        if isinstance(value, list):
            item = next(iter(get_args(hint)), None)
            items = [built(item, each, _joined(path, str(i))) for i, each in enumerate(value)]
            optional = kinds if type(None) in kinds else kinds[:1]
            named = next((each for each in optional if hasattr(each, "_make")), None)
            return named._make(items) if named else tuple(items)
        return value

    return built(kind, json.loads(str(arrays[OTHER_FIELDS])), "")


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
