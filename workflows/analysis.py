"""Measure a mosaic with xarray alone: the area covered, and the brightest spot that can be trusted.

python workflows/analysis.py survey.zarr
"""

import argparse

import xarray as xr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store")
    tree = xr.open_datatree(parser.parse_args().store, engine="zarr", chunks={})
    ds, frames = tree.to_dataset(), tree["frames"].to_dataset()
    if not ds.attrs["complete"]:
        raise SystemExit("The mosaic is unfinished. Run `tilemosaic resume` first.")

    mosaic, error = (ds[name].mean({"band"} & set(ds.dims)) for name in ("mosaic", "std_error"))
    pixel_area = float(ds.x[1] - ds.x[0]) ** 2
    trusted = error < 2 * error.mean()
    brightest = mosaic.where(trusted).argmax(["y", "x"])
    spot = mosaic.isel({axis: int(index) for axis, index in brightest.items()})

    print(f"Frames placed: {int((frames.segment >= 0).sum())} of {frames.sizes['frame']}")
    print(f"Area seen: {pixel_area * int(mosaic.count()):.1f} square map units")
    print(f"Area seen well: {pixel_area * int(trusted.sum()):.1f}")
    print(f"Brightest spot: {float(spot):.1f} at x = {float(spot.x):.2f}, y = {float(spot.y):.2f}")


if __name__ == "__main__":
    main()
