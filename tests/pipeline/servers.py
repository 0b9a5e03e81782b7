"""A real Slurm and a real S3 server, on loopback, for as long as a test needs them."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

LOOPBACK = "127.0.0.1"
SECRET = "not-a-real-secret-4711"


def require(*programs, root=False):
    if not all(map(shutil.which, programs)) or (root and os.geteuid()):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs {', '.join(programs)}" + " and root" * root)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@contextmanager
def running(*command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet | options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def s3_server(folder):
    """Yields the environment that leads a client to it; the bucket `surveys` exists."""
    require("weed")
    import s3fs

    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    keys = {"accessKey": "tester", "secretKey": SECRET}
    identity = {
        "name": "tester",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = ports | {
        "dir": folder, "ip": LOOPBACK, "ip.bind": LOOPBACK, "s3.ip.bind": LOOPBACK,
        "master.telemetry": "false", "master.volumeSizeLimitMB": 256, "volume.max": 30,
        "s3": "true", "s3.port.iceberg": 0, "s3.config": folder / "s3.json",
    }  # fmt: skip
    endpoint = f"http://{LOOPBACK}:{ports['s3.port']}"

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, ports["s3.port"])) == 0

    with running("weed", "server", *(f"-{name}={value}" for name, value in options.items())):
        wait_until(is_listening)
        client = s3fs.S3FileSystem(key="tester", secret=SECRET, endpoint_url=endpoint)
        client.mkdir("surveys")
        yield (
            client,
            {
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ACCESS_KEY_ID": "tester",
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_EC2_METADATA_DISABLED": "true",
            },
        )


@contextmanager
def slurm_cluster():
    """Yields the environment in which `sbatch` reaches it."""
    require("slurmctld", "slurmd", "sbatch", "munged", root=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="slurm")))
        folder.chmod(0o755)
        for name in "state", "spool":
            (folder / name).mkdir()
        host, (control_port, node_port) = socket.gethostname().split(".")[0], free_ports(2)
        settings = {
            "ClusterName": "tilemosaic", "SlurmctldHost": f"{host}({LOOPBACK})",
            "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
            "SlurmctldPort": control_port, "SlurmdPort": node_port, "SlurmUser": "root",
            "AuthType": "auth/munge", "AuthInfo": f"socket={folder}/munge.sock",
            "StateSaveLocation": folder / "state", "SlurmdSpoolDir": folder / "spool",
            "SlurmctldPidFile": folder / "control.pid", "SlurmdPidFile": folder / "node.pid",
            "ProctrackType": "proctrack/linuxproc", "TaskPlugin": "task/none", "MpiDefault": "none",
            "SelectType": "select/cons_tres", "SelectTypeParameters": "CR_CPU",
            "SlurmdParameters": "config_overrides", "ReturnToService": 2,
            "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
            "NodeName": f"{host} NodeAddr={LOOPBACK} CPUs=4 RealMemory=8000",
            "PartitionName": "all Nodes=ALL Default=YES MaxTime=INFINITE State=UP",
        }  # fmt: skip
        (folder / "slurm.conf").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        subprocess.run(["mungekey", "-c", "-k", folder / "key"], check=True)
        files = {"key-file": "key", "socket": "munge.sock", "pid-file": "pid", "seed-file": "seed"}
        stack.enter_context(
            running("munged", "-F", *(f"--{k}={folder / v}" for k, v in files.items()))
        )
        wait_until((folder / "munge.sock").exists)
        for daemon in "slurmctld", "slurmd":
            stack.enter_context(running(daemon, "-D", env=env))
        wait_until(lambda: "idle" in slurm(env, "sinfo"))
        try:
            yield env
        finally:
            slurm(env, "scancel", "--signal=KILL", "--full", "--user=root")
            slurm(env, "scancel", "--user=root")
            wait_until(lambda: not slurm(env, "squeue", "--noheader"))


def slurm(env, *command):
    return subprocess.run(command, env=env, capture_output=True, text=True).stdout
