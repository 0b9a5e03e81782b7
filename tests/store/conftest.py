import os

import pytest

from tilemosaic.readers import stamps
from tilemosaic.readers.files import File


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def sampled_files(monkeypatch):
    """Small files are treated as large ones are: their fingerprint misses most of their bytes."""
    monkeypatch.setattr(File, "fingerprint", lambda file, *_: file.read(0, 256).hex())
    monkeypatch.setattr(stamps, "HASHED", 0)
