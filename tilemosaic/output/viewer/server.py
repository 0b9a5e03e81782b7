"""The viewer's web server. It answers a fixed list of questions, and only on this machine."""

import json
import os
import re
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from tilemosaic.errors import InputError
from tilemosaic.output.sheets import LAYERS
from tilemosaic.output.viewer.raw_frames import frame_picture, frames_at
from tilemosaic.output.viewer.snapshot import Snapshot
from tilemosaic.store.store import Store

Reply = tuple[str, bytes]  # the media type and the body

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
PAGES = {f"/{path.relative_to(STATIC).as_posix()}": path for path in STATIC.rglob("*.*")}
PAGES["/"] = STATIC / "index.html"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
LAYER, WHOLE, REAL = f"({'|'.join(LAYERS)})", r"(\d{1,9})", r"(-?\d{1,15}(?:\.\d{1,20})?)"
ROUTES: dict[str, Callable[..., Reply]] = {
    "/state": lambda now: _json(now.state()),
    "/track": lambda now: _json(now.sketch()),
    f"/limits/{LAYER}": lambda now, layer: _json(now.limits(layer)),
    f"/tile/{LAYER}/{WHOLE}/{WHOLE}/{WHOLE}": lambda now, layer, *place: (
        "application/octet-stream",
        now.tile(layer, *map(int, place)),
    ),
    f"/spot/{REAL}/{REAL}": lambda now, x, y: _json(
        frames_at(now.track, float(x), float(y), now.crs)
    ),
    f"/frame/{WHOLE}": lambda now, row: ("image/png", frame_picture(now.track, int(row))),
}


class Viewer(ThreadingTCPServer):  # HTTPServer asks DNS for its name, which can stall offline
    """It listens from the start, and answers during `serve_forever`."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64  # a browser asks for many tiles at once

    def __init__(self, store: Store, port: int) -> None:
        self._snapshot, self._lock = Snapshot.of(store), threading.Lock()
        super().__init__(("127.0.0.1", port), _Handler)

    @property
    def port(self) -> int:
        return self.server_address[1]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/"

    def is_own_name(self, host: str | None) -> bool:
        """A page from elsewhere can point its own name at this machine, but not use ours."""
        return host in {f"{name}:{self.port}" for name in ("127.0.0.1", "localhost")}

    def answer(self, path: str) -> Reply:
        """Raises `LookupError` if there is no such thing."""
        if path in PAGES:
            return MEDIA_TYPES[PAGES[path].suffix], PAGES[path].read_bytes()
        if path == "/state":
            with self._lock:
                self._snapshot = self._snapshot.refreshed()
        for pattern, route in ROUTES.items():
            if match := re.fullmatch(pattern, path):
                return route(self._snapshot, *match.groups())
        raise LookupError(path)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # the browser has panned on
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        status, (kind, body) = self._outcome()
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": kind, "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _outcome(self) -> tuple[HTTPStatus, Reply]:
        if not self.server.is_own_name(self.headers["Host"]):
            return HTTPStatus.FORBIDDEN, _text(f"Open {self.server.url} instead.")
        try:
            return HTTPStatus.OK, self.server.answer(self.path.partition("?")[0])
        except LookupError:
            return HTTPStatus.NOT_FOUND, _text("There is no such page.")
        except InputError as error:
            return HTTPStatus.CONFLICT, _text(str(error))

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are too many to be news."""


def serve(store: Store | str | os.PathLike[str], *, port: int = 0) -> Viewer:
    """A viewer of a store, finished or not, on a port of the loopback; 0 takes any free one."""
    store = store if isinstance(store, Store) else Store.open(store)
    try:
        return Viewer(store, port)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"The viewer cannot listen on port {port} ({error}). "
            "Choose another --port, or leave it out."
        ) from error


def _json(value: Any) -> Reply:
    return "application/json", json.dumps(value).encode()


def _text(message: str) -> Reply:
    return "text/plain; charset=utf-8", message.encode()
