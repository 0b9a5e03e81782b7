"""One recording, on this machine's cores: a mosaic, a GeoTIFF and a report.

python workflows/laptop.py survey.aris results/
"""

import argparse
from pathlib import Path

import tilemosaic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recording")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()

    store = args.folder / "mosaic.zarr"
    print(tilemosaic.run(args.recording, store))
    tilemosaic.export(store, args.folder / "mosaic.tif", overwrite=True)
    tilemosaic.report(store, args.folder / "report.html", overwrite=True)


if __name__ == "__main__":
    main()
