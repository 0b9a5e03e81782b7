"""The stages, the plan and resuming. The only code that knows Dask."""
