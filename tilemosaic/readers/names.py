"""Which file a name means, as a person or another program wrote it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

Likeness = tuple[int, bool, bool]  # folders in common; the same extension; the same letter case


class NameIndex:
    """Folders, letter case and the extension count only where they tell two files apart."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._by_stem = defaultdict(list)
        for position, path in enumerate(map(_parts, self.names)):
            self._by_stem[_stem(path[0])].append((path, position))

    def best(self, name: str) -> tuple[Likeness, list[int]]:
        """The positions of the names that are most like `name`, if any are, and how like it."""
        written = _parts(name)
        alike = self._by_stem.get(written[0].casefold()) or self._by_stem.get(_stem(written[0]), [])
        ranked = [(_likeness(written, path), position) for path, position in alike]
        most = max(ranked)[0] if ranked else (0, False, False)
        return most, [position for likeness, position in ranked if likeness == most]


def _parts(path: str) -> list[str]:
    """The file's name, then its folders from the innermost."""
    return re.split(r"[/\\]+", unicodedata.normalize("NFC", path))[::-1]


def _stem(name: str) -> str:
    return re.sub(r"\.[a-z]\w{1,3}$", "", name.casefold())


def _likeness(written: list[str], path: list[str]) -> Likeness:
    pairs = zip(written[1:], path[1:], strict=False)
    folders = len(list(takewhile(lambda pair: pair[0].casefold() == pair[1].casefold(), pairs)))
    return folders, written[0].casefold() == path[0].casefold(), written[0] == path[0]
