"""The console's web server. It drives lasers and stages, so it answers only its own page, on this machine.

Each page has one WebSocket. It is sent the parts of the state that have changed, and then nothing more until it has
drawn them: a slow page misses pictures, and nothing queues up behind it.
"""

import asyncio
import json
import math
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files
from typing import Any

from pydantic import ValidationError
from tornado import httpserver, ioloop, netutil, web, websocket

from gpupath.errors import Error
from gpupath.live.console.desk import Desk, Request, Visitor
from gpupath.live.console.screen import Screen

_LOOPBACK = "127.0.0.1"
_TICK_S = 0.04
_PICTURE_S = 0.1
"""The shortest time from one picture to the next."""
_FOLLOW_MS = 1000
"""How often the results' files are looked at for another program's vetoes."""
_MOST_MESSAGE_BYTES = 1 << 15
_FILES = {"page.html": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Server:
    """Runs on a thread of its own until it is closed."""

    def __init__(self, desk: Desk, port: int = 0) -> None:
        self.desk, self.screen = desk, Screen(desk)
        self.token = secrets.token_urlsafe(24)
        self.pages: set[_Page] = set()
        self.painter = ThreadPoolExecutor(1, thread_name_prefix="gpupath painter")
        self.reporter = ThreadPoolExecutor(1, thread_name_prefix="gpupath reporter")
        try:
            self._sockets = netutil.bind_sockets(port, _LOOPBACK)
        except OSError as error:
            raise Error(f"The console cannot listen on port {port}: {error.strerror}.") from error
        self.address = f"http://{_LOOPBACK}:{self._sockets[0].getsockname()[1]}/{self.token}/"
        self._closing = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="gpupath console", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._thread.join()
        for pool in (self.painter, self.reporter):
            pool.shutdown(cancel_futures=True)

    def publish(self) -> None:
        """Bring each page that is ready up to date."""
        if ready := [page for page in self.pages if page.ready]:
            desk, review = self.desk, self.desk.review
            parts = {"rig": desk.rig(), "status": desk.status(), "card": review.card, "gallery": review.gallery}
            for page in ready:
                page.send(parts | {"table": review.table(), "picture": self.screen.picture})

    async def _serve(self) -> None:
        routes = {r"socket": _Page, r"report/([^/]+)": _Report, r"crop/([^/]+)/(\d{1,9})": _Crop, r"([^/]*)": _File}
        application = web.Application(
            [(rf"/[^/]*/{route}", handler, {"server": self}) for route, handler in routes.items()],
            default_handler_class=_Guarded,
            default_handler_args={"server": self},
            websocket_max_message_size=_MOST_MESSAGE_BYTES,
            log_function=lambda _: None,  # a log would hold the token
        )
        server = httpserver.HTTPServer(application, max_body_size=_MOST_MESSAGE_BYTES)
        server.add_sockets(self._sockets)
        painting = asyncio.create_task(self._paint())
        ioloop.PeriodicCallback(self.desk.review.follow, _FOLLOW_MS).start()
        while not self._closing:
            self.desk.guard()
            self.publish()
            await asyncio.sleep(_TICK_S)
        await painting
        self.publish()
        server.stop()
        for page in list(self.pages):
            page.close(1000, "ended")
        await server.close_all_connections()
        for _ in range(round(1 / _TICK_S)):  # a page answers a closing, unless it hangs
            await asyncio.sleep(_TICK_S * bool(self.pages))

    async def _paint(self) -> None:
        while not self._closing:
            due = time.monotonic() + _TICK_S
            if any(page.ready for page in self.pages) and self.screen.is_stale():
                due = time.monotonic() + _PICTURE_S
                await asyncio.wrap_future(self.painter.submit(self.screen.refresh))
                self.publish()
            await asyncio.sleep(due - time.monotonic())


class _Guarded(web.RequestHandler):
    def initialize(self, server: Server) -> None:
        self.server = server

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        """Refuse another name for this machine, as a rebound one is; another site's page; and a wrong token."""
        request = self.request
        own, token = f"http://{request.host}", request.path.split("/")[1]
        if (
            request.host_name not in (_LOOPBACK, "localhost")
            or request.headers.get("Origin", own) != own
            or request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
            or not secrets.compare_digest(token.encode(), self.server.token.encode())
        ):
            raise web.HTTPError(403)

    def write_error(self, status_code: int, **_: Any) -> None:
        self.set_header("Content-Type", "text/plain")
        self.finish(f"{status_code}. Open the whole address that gpupath printed. It is new for each run.")

    async def answer(self, kind: str, pool: ThreadPoolExecutor, make: Callable[..., bytes], *arguments: Any) -> None:
        try:
            body = await asyncio.wrap_future(pool.submit(make, *arguments))
        except Error as error:
            body, kind = str(error).encode(errors="replace"), "text/plain; charset=utf-8"
            self.set_status(404)
        self.set_header("Content-Type", kind)
        self.write(body)


class _File(_Guarded):
    def get(self, name: str) -> None:
        if (file := name or "page.html") not in _FILES:
            raise web.HTTPError(404)
        self.set_header("Content-Type", f"{_FILES[file]}; charset=utf-8")
        self.write((files(__package__) / file).read_bytes())


class _Report(_Guarded):
    async def get(self, name: str) -> None:
        self.set_header("Content-Security-Policy", _REPORT_POLICY)
        await self.answer("text/html; charset=utf-8", self.server.reporter, self.server.desk.review.report, name)


class _Crop(_Guarded):
    async def get(self, name: str, id: str) -> None:
        await self.answer("image/jpeg", self.server.painter, self.server.screen.crop, name, int(id))


class _Page(_Guarded, websocket.WebSocketHandler):
    def open(self, *_: str, **__: str) -> None:
        self.ready, self._visitor = True, Visitor()
        self._sent: dict[str, Any] = {}
        self.set_nodelay(True)
        self.server.pages.add(self)

    def on_message(self, message: str | bytes) -> None:
        self._visitor.heard = time.monotonic()
        if message == "drawn":
            self.ready = True
        elif message != "here":
            with suppress(ValidationError):
                self.server.desk.obey(Request.model_validate_json(message), self._visitor)

    def on_close(self) -> None:
        if self in self.server.pages:
            self._visitor.heard = -math.inf
            self.server.pages.remove(self)

    def send(self, parts: dict[str, Any]) -> None:
        if changed := {name: part for name, part in parts.items() if part != self._sent.get(name)}:
            self.ready, self._sent = False, parts
            with suppress(websocket.WebSocketClosedError):
                sending = self.write_message(json.dumps(changed))
                sending.add_done_callback(lambda sent: sent.cancelled() or sent.exception())  # the page may have gone
