"""The same run on a cluster of processes on this machine.

python workflows/local_cluster.py survey.aris survey.zarr --workers 4
"""

import argparse

from distributed import Client, LocalCluster

import tilemosaic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recording")
    parser.add_argument("store")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()

    cluster = LocalCluster(args.workers, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        print(tilemosaic.run(args.recording, args.store, client=client))


if __name__ == "__main__":
    main()
