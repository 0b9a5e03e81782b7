"""The viewer's web server. It answers a fixed list of questions, and only on this machine."""

import os
import re
import socket
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from tilemosaic.errors import InputError
from tilemosaic.output.viewer.routes import QUESTIONS, Reply, change
from tilemosaic.output.viewer.snapshot import Snapshot
from tilemosaic.store.store import Store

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
LONGEST_CHANGE = 2**18  # bytes


class Viewer(ThreadingTCPServer):  # HTTPServer asks DNS for its name, which can stall offline
    """It listens from the start, and answers during `serve_forever`."""

    daemon_threads = True
    request_queue_size = 64  # a browser asks for many tiles at once

    def __init__(self, store: Store, port: int) -> None:
        self._snapshot, self._lock = Snapshot.of(store), threading.Lock()
        super().__init__(("127.0.0.1", port), _Handler)

    def server_bind(self) -> None:
        # On Windows, SO_REUSEADDR would let a second viewer listen on the first one's port.
        option = getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR)
        self.socket.setsockopt(socket.SOL_SOCKET, option, 1)
        super().server_bind()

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
        for pattern, route in QUESTIONS.items():
            if match := re.fullmatch(pattern, path):
                return route(self._snapshot, *match.groups())
        raise LookupError(path)

    def accept(self, path: str, body: bytes) -> Reply:
        """Make a change to the findings."""
        if path != "/findings":
            raise LookupError(path)
        try:
            return change(self._snapshot, body)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError("This is no change that the viewer knows. Reload the page.") from None
        except OSError as error:
            raise InputError(
                f"The finding is not saved: the store cannot be written ({error.strerror}). "
                "Check its permissions and its free space."
            ) from error

    def handle_error(self, request: socket.socket | tuple, client_address: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # the browser has panned on
            super().handle_error(request, self.server_address)


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        self._reply_with(lambda: self.server.answer(self.path.partition("?")[0]))

    def do_POST(self) -> None:
        size = self.headers["Content-Length"] or ""
        if not size.isdecimal() or int(size) > LONGEST_CHANGE:
            return self._send(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _text("This is too long."))
        body = self.rfile.read(int(size))
        # A browser names the page that sends a POST, and no page can make it name another.
        if self.headers["Origin"] != f"http://{self.headers['Host']}":
            return self._send(HTTPStatus.FORBIDDEN, _text("Only the viewer's page may write."))
        return self._reply_with(lambda: self.server.accept(self.path, body))

    def _reply_with(self, reply: Callable[[], Reply]) -> None:
        if not self.server.is_own_name(self.headers["Host"]):
            return self._send(HTTPStatus.FORBIDDEN, _text(f"Open {self.server.url} instead."))
        try:
            outcome = HTTPStatus.OK, reply()
        except LookupError:
            outcome = HTTPStatus.NOT_FOUND, _text("There is no such page.")
        except InputError as error:
            outcome = HTTPStatus.CONFLICT, _text(str(error))
        return self._send(*outcome)

    def _send(self, status: HTTPStatus, reply: Reply) -> None:
        kind, body = reply
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": kind, "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are too many to be news."""


def serve(store: Store | str | os.PathLike[str], *, port: int = 0) -> Viewer:
    """Make a viewer of a mosaic or a comparison, finished or not, on this machine's loopback.

    Parameters
    ----------
    store : path or address
    port : int
        0 takes any that is free.

    Returns
    -------
    Viewer
        A `socketserver.TCPServer` with a ``url``. It answers once ``serve_forever`` is called.

    Raises
    ------
    InputError
        If there is no store, or the port is taken.

    Examples
    --------
    >>> import tilemosaic
    >>> from tilemosaic import simulate
    >>> survey = simulate.camera_survey(frames=2, lines=1, shape=(48, 64))
    >>> _ = tilemosaic.run(survey.frames, "survey.zarr", poses=survey.poses, refine="none")
    >>> with tilemosaic.serve("survey.zarr") as server:
    ...     server.url.startswith("http://127.0.0.1:")  # then: server.serve_forever()
    True
    """
    store = store if isinstance(store, Store) else Store.open(store)
    try:
        return Viewer(store, port)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"The viewer cannot listen on port {port} ({error}). "
            "Choose another --port, or leave it out."
        ) from error


def _text(message: str) -> Reply:
    return "text/plain; charset=utf-8", message.encode(errors="replace")
