import json
import subprocess
import sys

import pytest

from tilemosaic import InputError
from tilemosaic.store import lease
from tilemosaic.store.storage import storage_at


@pytest.fixture(params=["disk", "object storage"])
def storage(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT", 0.05)
    monkeypatch.setattr(lease, "PATIENCE", 1.0)
    return storage_at(tmp_path if request.param == "disk" else f"memory://{tmp_path.name}")


def test_a_second_run_is_refused_until_the_first_ends(storage):
    with lease.leased(storage) as first:
        with pytest.raises(InputError, match="another run is writing"), lease.leased(storage):
            pass
        first.check()
    with lease.leased(storage) as second:
        assert second.number == first.number + 1
        with pytest.raises(InputError, match="taken the store over"):
            first.check()


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_dead_runs_lease_does_not_block(storage, elsewhere):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    holder = json.loads(lease._sign_of_life()) | {"process": dead.pid}
    holder |= {"host": "another-machine"} if elsewhere else {}
    storage.put({lease.Lease(storage, 7).key: json.dumps(holder).encode()})
    with lease.leased(storage) as taken:
        assert taken.number == 8


def test_an_address_with_a_credential_is_refused_and_not_repeated():
    with pytest.raises(InputError) as refusal:
        storage_at("s3://key:very-secret@bucket/mosaic.zarr")
    assert "very-secret" not in str(refusal.value)
