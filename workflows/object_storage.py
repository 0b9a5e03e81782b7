"""A recording in S3 becomes a mosaic in S3, and a window of it is read back.

python workflows/object_storage.py s3://bucket/survey.aris s3://bucket/survey.zarr

Credentials come from where the AWS tools keep them, such as AWS_ACCESS_KEY_ID and
AWS_SECRET_ACCESS_KEY. For a server other than Amazon's, set AWS_ENDPOINT_URL. On a cluster, the
workers need the same environment.
"""

import argparse

import xarray as xr

import tilemosaic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recording")
    parser.add_argument("store")
    args = parser.parse_args()

    # Tasks wait on the network for much of their time, so more threads than cores pay off.
    tilemosaic.run(args.recording, args.store, workers=8)

    box = xr.open_zarr(args.store, group="frames")["box"].dropna("frame")[0].values
    mosaic = xr.open_zarr(args.store, chunks=None)["mosaic"]
    rows = slice(box[3], box[1]) if mosaic.y[0] > mosaic.y[1] else slice(box[1], box[3])
    window = mosaic.sel(x=slice(box[0], box[2]), y=rows)
    print(f"The mean under the first frame is {float(window.mean()):.1f}")


if __name__ == "__main__":
    main()
