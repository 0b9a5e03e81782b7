"""How tasks are run: on threads, on a cluster, or as lazy Dask graphs."""
