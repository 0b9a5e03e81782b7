"""Ways to drive the viewer, with a browser and without."""

import json
from contextlib import closing
from http.client import HTTPConnection

import numpy as np

from tests.pipeline.servers import wait_until

PAINTED = """() => [...document.querySelectorAll("#map canvas")]
    .flatMap((tile) => tile.getContext("2d").getImageData(0, 0, 512, 512).data)
    .reduce((sum, bytes) => sum + bytes.filter((byte, i) => i % 4 == 3 && byte).length, 0)"""


def get(server, path, method="GET", body=None, **headers):
    with closing(HTTPConnection(*server.server_address)) as connection:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()


def post(server, change, **headers):
    """As the viewer's own page does, unless `headers` say otherwise."""
    headers = {"Origin": server.url.rstrip("/")} | headers
    given = {name: value for name, value in headers.items() if value}
    return get(server, "/findings", "POST", json.dumps(change), **given)


def opened(page, url):
    page.goto(url)
    page.wait_for_selector("#map .leaflet-tile-loaded", state="attached")


def polled(page, condition):
    """Hurry the page's installed clock through its polls, until a script is true."""
    wait_until(lambda: page.clock.fast_forward(1500) or page.evaluate(f"Boolean({condition})"), 30)


def slide(page, name, value):
    script = "(slider, value) => { slider.value = value; slider.dispatchEvent(new Event('input')) }"
    page.eval_on_selector(f"#{name}", script, value)


def on_screen(page, x, y):
    """Where a map position is, from the coordinates that the page shows for two other points."""
    shown, points = [], np.array([(500, 200), (800, 600)])
    for point in points.tolist():
        page.mouse.move(*point)
        words = page.inner_text("#position").split()
        shown.append(np.array([words[1], words[4]], float))
    slope = (points[1] - points[0]) / (shown[1] - shown[0])
    return (points[0] + ((x, y) - shown[0]) * slope).tolist()
