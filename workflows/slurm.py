"""A run on Slurm that outlasts the wall-time limit of its jobs.

python workflows/slurm.py /shared/survey.aris /shared/survey.zarr --jobs 8 --cores 16 --memory 32GB

A job that ends is replaced, and only its unfinished tasks are done again. If this script is itself
stopped, start it again: it resumes. The recording and the store must be on a disk that all nodes
share.
"""

import argparse
import sys
import threading

from dask_jobqueue import SLURMCluster
from distributed import Client

import tilemosaic


def keep_jobs(cluster: SLURMCluster, jobs: int, finished: threading.Event) -> None:
    while not finished.wait(2):
        cluster.scale(jobs=jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recording")
    parser.add_argument("store")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cores", type=int, default=4, help="for each job")
    parser.add_argument("--memory", default="8GB", help="for each job")
    parser.add_argument("--walltime", default="01:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--host", help="the address on which scheduler and workers listen")
    args = parser.parse_args()

    cluster = SLURMCluster(
        cores=args.cores,
        processes=1,  # the kernels free the GIL, so threads share one process well
        memory=args.memory,
        walltime=args.walltime,
        queue=args.queue,
        scheduler_options={"host": args.host, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", *(["--host", args.host] if args.host else [])],
    )
    finished = threading.Event()
    with cluster, Client(cluster) as client:
        keeper = threading.Thread(target=keep_jobs, args=(cluster, args.jobs, finished))
        keeper.start()
        try:
            mosaic = tilemosaic.run(
                args.recording,
                args.store,
                client=client,
                progress=lambda *state: print("{}: {} of {}".format(*state), file=sys.stderr),
            )
        finally:
            finished.set()
            keeper.join()
    print(mosaic)


if __name__ == "__main__":
    main()
