import shutil

import pytest

import tilemosaic
from tests.surveys import small_sonar
from tilemosaic.simulate import meander, write_aris


@pytest.fixture(scope="session")
def survey():
    return small_sonar(meander(160, step=0.15))


@pytest.fixture(scope="session")
def recording(survey, tmp_path_factory):
    return write_aris(survey, tmp_path_factory.mktemp("survey") / "survey.aris")


@pytest.fixture(scope="session")
def reference(recording):
    """The recording's store, with the default options. Tests must not change it."""
    tilemosaic.run(recording, recording.with_name("reference.zarr"))
    return recording.with_name("reference.zarr")


@pytest.fixture
def store(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "mosaic.zarr")
