"""Serves the page from a thread of its own. Browsers ask and nothing is pushed, so none can build a backlog."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from aiohttp import web
from pydantic import ValidationError
from pydantic_core import to_json

from corruption_injector.durations import SECOND
from corruption_injector.errors import InputError
from corruption_injector.validation import explain_error

from ..pictures import drawing
from ..pictures.board import Board, Dated
from ..telemetry import prometheus
from ..topics import HEALTH_TOPIC, WEIGHTS_TOPIC
from .address import Address
from .controls import ClearFault, Client, Controls, SetFault, catalogue
from .digest import digest

# However many browsers ask, and however fast, a view is drawn no more often than this, nor for a
# greater share of the time. So on a busy machine, it is the pictures that slow down.
DRAW_PERIOD, DRAW_SHARE = 0.2, 0.1
MAX_VIEWS, MAX_REQUEST_BYTES, STOP_SECONDS = 8, 65536, 0.5
METRICS_PATH = "/metrics"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextmanager
def serving(address: Address, board: Board, connect: Callable[[], Client]) -> Iterator[None]:
    drawing.warm_up()
    loop, controls = asyncio.new_event_loop(), Controls(board, connect)
    application = _Routes(address, board, controls).application()
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=STOP_SECONDS)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, address.socket).start())
    following = loop.create_task(controls.follow())
    thread = threading.Thread(target=loop.run_forever, name="dashboard", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(following.cancel)
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        controls.close()
        loop.close()


class _Routes:
    def __init__(self, address: Address, board: Board, controls: Controls) -> None:
        self._address, self._board, self._controls = address, board, controls
        self._catalogue = catalogue()
        page = (files(__package__) / "page").iterdir()
        self._files = {each.name: each.read_bytes() for each in page if PurePath(each.name).suffix in _TYPES}
        self._moment, self._next_draw = board.moment, 0.0
        self._drawn = lru_cache(MAX_VIEWS)(self._draw)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=MAX_REQUEST_BYTES)
        application.add_routes(
            [
                web.get("/api/catalogue", self._get_catalogue),
                web.get("/api/state", self._get_state),
                web.get("/api/scene", self._get_scene),
                web.post("/api/preview", self._preview),
                web.post("/api/set", self._set),
                web.post("/api/clear", self._clear),
                web.get(METRICS_PATH, self._get_metrics),
                web.get("/{name:[^/]*}", self._get_file),
            ]
        )
        return application

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        is_data = request.path.startswith("/api/") or request.path == METRICS_PATH
        if refusal := self._address.refusal(request.headers, is_data=is_data):
            return _json({"error": refusal[1]}, refusal[0])
        # A form on another page cannot send this type, even from a browser too old to say where it is from.
        if request.method == "POST" and request.content_type != "application/json":
            return _json({"error": "Send application/json."}, 415)
        try:
            return await handler(request)
        except ValidationError as error:
            return _json({"error": explain_error(error)}, 400)
        except InputError as error:
            return _json({"error": str(error)}, 400)

    async def _get_file(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in self._files:
            raise web.HTTPNotFound
        kind = _TYPES[PurePath(name).suffix]
        return web.Response(body=self._files[name], content_type=kind, charset="utf-8", headers=_HEADERS)

    async def _get_metrics(self, _: web.Request) -> web.Response:
        """A scrape is no visit: it starts no drawing, and no subscription to a sensor."""
        body = prometheus.exposition(self._board.numbers, time.monotonic_ns())
        return web.Response(body=body, headers={**_HEADERS, "Content-Type": prometheus.CONTENT_TYPE})

    async def _get_catalogue(self, _: web.Request) -> web.Response:
        return _json(self._catalogue)

    async def _get_state(self, request: web.Request) -> web.Response:
        """A browser that names this run gets only the samples that it lacks."""
        board, settings, query = self._board, self._board.settings, request.query
        try:
            after = float(query.get("after", 0)) if query.get("run") == board.run else 0
        except ValueError as error:
            raise InputError("'after' should be a number of seconds.") from error
        board.visit = Dated.now(None)
        return _json(
            {
                "run": board.run,
                "playback": board.playback.tell(),
                "detectors": settings.detections,
                "reference": {"topic": settings.reference, "is_labels": bool(settings.labels)},
                "has_clean": bool(settings.clean_source),
                "classes": settings.rules.classes,
                "window": settings.window / SECOND,
                "report": board.report.value and {"age": board.report.age, **digest(board.report.value)},
                "samples": board.samples_after(after),
                "sensors": [{"topic": pair.clean, "kind": pair.kind} for pair in board.pairs],
                "injector": self._controls.state(),
                "health": board.bulletin(HEALTH_TOPIC),
                "fusion": board.bulletin(WEIGHTS_TOPIC),
                "drive": board.drive.value and {"age": board.drive.age, **board.drive.value},
            }
        )

    async def _get_scene(self, request: web.Request) -> web.Response:
        detectors = self._board.settings.detections
        detector = request.query.get("detector") or next(iter(detectors), "")
        if detectors and detector not in detectors:
            raise InputError(f"'{detector}' is not scored here.")
        scan, camera = (request.query.get(kind, "") for kind in ("scan", "camera"))
        self._board.visit = Dated.now(None)
        self._board.ask_for((scan, camera))
        if time.monotonic() >= self._next_draw and self._moment is not self._board.moment:
            self._moment, self._next_draw = self._board.moment, time.monotonic() + DRAW_PERIOD
            self._drawn.cache_clear()
        moment = self._moment
        ages = {"age": moment.age, "newest_age": self._board.moment.age}
        return _json(moment.value and {**ages, **self._drawn(detector, scan, camera)})

    def _draw(self, detector: str, scan: str, camera: str) -> dict[str, Any]:
        started = time.monotonic()
        drawn = drawing.draw(self._moment.value, self._board.settings, detector, scan, camera)
        self._next_draw = max(self._next_draw, started + (time.monotonic() - started) / DRAW_SHARE)
        return drawn

    async def _preview(self, request: web.Request) -> web.Response:
        return _json(self._controls.preview(SetFault.model_validate_json(await request.read())))

    async def _set(self, request: web.Request) -> web.Response:
        await self._controls.set(SetFault.model_validate_json(await request.read()))
        return _json(self._controls.state())

    async def _clear(self, request: web.Request) -> web.Response:
        await self._controls.clear(ClearFault.model_validate_json(await request.read()))
        return _json(self._controls.state())


def _json(content: Any, status: int = 200) -> web.Response:
    body = to_json(content, inf_nan_mode="null")
    return web.Response(body=body, status=status, content_type="application/json", headers=_HEADERS)
