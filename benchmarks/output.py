"""What exporting and viewing a finished store cost. The browser part needs Chromium on the PATH.

python -m benchmarks.output STORE
"""

import resource
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from playwright.sync_api import sync_playwright

from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.output.export import export
from tilemosaic.output.sheets import sheets_of
from tilemosaic.output.viewer.server import serve
from tilemosaic.store.store import Store


def geotiff(store):
    """Ever larger shares of the mosaic: the time for each tile should stay the same."""
    whole = Cutout.whole(sheets_of(store, "mosaic"))
    store.frames()  # so that the first export does not pay for importing zarr
    for share in (0.25, 0.5, 1):
        part = whole.cropped(whole.window._replace(height=int(whole.shape[0] * share)))
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            export(store, Path(folder, "mosaic.tif"), window=part.box)
            seconds, tiles = time.process_time() - start, len(part.occupied)
        print(f"GeoTIFF of {tiles} tiles: {seconds:.1f} s CPU, {1e3 * seconds / tiles:.1f} ms each")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


def first_picture(server):
    """From opening the page of a fresh server, to its first painted tile."""
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        start = time.perf_counter()
        page.goto(server.url)
        page.wait_for_selector(".leaflet-tile-loaded", state="attached")
        print(f"first picture: {time.perf_counter() - start:.2f} s")


def map_tiles(server, store, layer):
    """Occupied tiles of every level, the coarsest first, as a user zooms in."""
    seconds = []
    for level, cutout in reversed([*enumerate(Cutout.whole(sheets_of(store, layer)).pyramid())]):
        for block in list(cutout.occupied)[:20]:
            start = time.perf_counter()
            place = f"{level}/{block.top // BLOCK}/{block.left // BLOCK}"
            with urlopen(f"{server.url}tile/{layer}/{place}") as reply:
                reply.read()
            seconds.append(time.perf_counter() - start)
    median, slow, worst = 1e3 * np.percentile(seconds, [50, 95, 100])
    print(f"{layer} tile: median {median:.0f} ms, 95% {slow:.0f} ms, slowest {worst:.0f} ms")


def main(address):
    store = Store.open(address)
    geotiff(store)
    with serve(store) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        first_picture(server)
        for layer in ("mosaic", "std_error"):
            map_tiles(server, store, layer)
        server.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
