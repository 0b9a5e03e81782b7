from types import SimpleNamespace

import numpy as np
import pytest

from tilemosaic.geometry.sensor import Raster
from tilemosaic.readers.frames import Frames
from tilemosaic.simulate import hover, sonar_survey


@pytest.fixture(scope="session")
def sonar():
    """Four sonar frames from 2025-06-15 15:06:40 UTC."""
    return sonar_survey(hover(4)).frames


@pytest.fixture(scope="session")
def pictures():
    def named(*names):
        sources, count = [SimpleNamespace(name=name) for name in names], len(names)
        sensors = [Raster(shape=(60, 80))]
        return Frames.of(sources, sensors, count, format="PNG", source=np.arange(count), index=0)

    return named


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("relevé (2)") / "table.csv"

    def save(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return save
