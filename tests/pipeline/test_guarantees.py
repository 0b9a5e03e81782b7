"""Killed equals uninterrupted, and cluster, Slurm and S3 equal laptop: with real processes."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

import tilemosaic
from tests import surveys
from tests.pipeline.servers import (
    LOOPBACK,
    SECRET,
    running,
    s3_server,
    slurm,
    slurm_cluster,
    wait_until,
)
from tests.surveys import COMMAND, assert_same_store

WORKFLOWS = Path(__file__).parents[2] / "workflows"
STAGES = [
    "tracking",
    "loops",
    "alignment",
    "sampling",
    "exposure",
    "tuning",
    "accumulate",
    "refine",
]
KILLS = int(os.environ.get("TILEMOSAIC_KILLS", 4))
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")  # from the servers' clients


def has_reached(store, stage):
    return lambda: any(store.glob(f"work/receipts/{stage}/*"))


def workflow(name, *arguments, **options):
    command = [sys.executable, WORKFLOWS / f"{name}.py", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_killed_run_resumes_to_the_same_bits(recording, reference, tmp_path, seed):
    store, rng = tmp_path / "m", random.Random(seed)
    with running(*COMMAND, "run", recording, "-o", store):
        stage = rng.choice([None, *STAGES])
        wait_until(has_reached(store, stage) if stage else store.exists)
        time.sleep(rng.uniform(0, 0.1))
    done = {path: path.stat().st_mtime_ns for path in store.glob("work/receipts/*/*[!l]")}
    tilemosaic.run(recording, store)
    assert_same_store(store, reference)
    assert all(path.stat().st_mtime_ns == done[path] for path in done if path.exists())
    assert not [path for path in store.rglob("*.partial") if path.parent.name != "leases"]


def test_ctrl_c_says_how_to_resume(recording, reference, tmp_path):
    store = tmp_path / "m"
    options = {"stderr": subprocess.PIPE, "text": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with running(*COMMAND, "run", recording, "-o", store, **options) as process:
        wait_until(has_reached(store, "tracking"))
        process.send_signal(signal.SIGINT)
        message = process.communicate()[1]
    assert process.returncode == 130 and "resumes" in message and "Traceback" not in message
    assert "tasks done" in surveys.tilemosaic("info", store).stdout
    assert surveys.tilemosaic("resume", store).returncode == 0
    assert_same_store(store, reference)


def test_two_runs_at_once_do_no_harm(recording, reference, tmp_path):
    command = (*COMMAND, "run", recording, "-o", tmp_path / "m")
    with running(*command) as one, running(*command) as other:
        assert sorted([one.wait(), other.wait()]) in ([0, 0], [0, 2])
    assert_same_store(tmp_path / "m", reference)


def test_a_cluster_that_loses_a_worker_gives_the_same_bits(recording, reference, tmp_path):
    options = {"threads_per_worker": 1, "dashboard_address": f"{LOOPBACK}:0", "silence_logs": 50}
    with LocalCluster(2, **options) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(stage, done, total):
            if stage == "accumulate" and done and victims:
                psutil.Process(victims.pop()).kill()

        tilemosaic.run(
            recording, tmp_path / "m", scheduler=cluster.scheduler_address, progress=kill_one
        )
        assert not victims
        with pytest.raises(tilemosaic.InputError, match=r"worker at .* cannot reach"):
            tilemosaic.run(recording, "memory://only-here/m", client=client)
    assert_same_store(tmp_path / "m", reference)


def test_slurm_with_a_cancelled_job_gives_the_same_bits(recording, reference, tmp_path):
    store = tmp_path / "m"
    script = (sys.executable, WORKFLOWS / "slurm.py", recording, store, "--host", LOOPBACK)
    options = ("--jobs", 2, "--cores", 1, "--memory", "2GB")
    with slurm_cluster() as env, running(*script, *options, env=env, cwd=tmp_path) as process:
        wait_until(has_reached(store, "tracking"))
        job = slurm(env, "squeue", "--noheader", "--format=%i", "--states=running").split()[0]
        slurm(env, "scancel", "--signal=KILL", "--full", job)
        assert process.wait(200) == 0
    assert_same_store(store, reference)


def test_s3_gives_the_same_bits_and_holds_no_credential(recording, reference, tmp_path):
    with s3_server(tmp_path) as (s3, variables):
        s3.put(str(recording), "surveys/survey.aris")
        addresses, env = ("s3://surveys/survey.aris", "s3://surveys/m.zarr"), os.environ | variables
        with running(*COMMAND, "run", addresses[0], "-o", addresses[1], env=env):
            wait_until(lambda: s3.invalidate_cache() or s3.find("surveys/m.zarr/weight/c"))
        output = workflow("object_storage", *addresses, env=env)
        s3.invalidate_cache()
        s3.get("surveys/m.zarr", str(tmp_path / "m"), recursive=True)
        refused = surveys.tilemosaic(
            "info", addresses[1], env=env | {"AWS_SECRET_ACCESS_KEY": SECRET + "x"}
        )
    assert_same_store(tmp_path / "m", reference, moved=True)
    assert refused.returncode == 2 and SECRET not in output + refused.stderr
    assert not any(
        SECRET.encode() in p.read_bytes() for p in (tmp_path / "m").rglob("*") if p.is_file()
    )


def test_the_local_cluster_workflow(recording, reference, tmp_path):
    workflow("local_cluster", recording, tmp_path / "m")
    assert_same_store(tmp_path / "m", reference)


def test_the_laptop_and_analysis_workflows(recording, tmp_path):
    workflow("laptop", recording, tmp_path)
    assert (tmp_path / "mosaic.tif").exists() and (tmp_path / "report.html").exists()
    assert "Frames placed: 160 of 160" in workflow("analysis", tmp_path / "mosaic.zarr")


def test_kims_experiment_gains_on_a_raw_frame(tmp_path):
    lines = [line for line in workflow("kim_mosaic", tmp_path).splitlines() if "dB" in line]
    raw, paper, default = (float(line.rsplit(": ")[-1].split()[0]) for line in lines)
    assert raw < paper < default and (tmp_path / "kim_mosaic.png").exists()
