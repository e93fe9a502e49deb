"""The routes of `editact view`."""

import asyncio
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler
from aiohttp.web import Request, Response
from pydantic import ValidationError

from editact.config.settings import Settings
from editact.core.concurrency import in_thread
from editact.core.errors import InputError
from editact.core.messages import Frozen
from editact.integrations.http import access
from editact.integrations.http.access import RefusalError
from editact.reports import effect as wording
from editact.reports.page import page_text
from editact.reports.run_page import RunPage, room_for
from editact.reports.text import printable
from editact.rollout.switch import read_switch
from editact.view.source import Filters, WatchedRuns, edit_in_context, mark_edit

TEMPLATES = Path(__file__).with_name("templates")
CONVERSATIONS_A_PAGE, EDITS_A_PAGE = 50, 20
MAX_MARK_BYTES = 10_000
SHUTDOWN_GRACE_SEC = 2
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class _MarkRequest(Frozen):
    run: str
    event: int
    mark: Literal["good", "bad"] | None


class Pages:
    """Each method answers one route. A run is opened only under a name that the index holds."""

    def __init__(self, source: WatchedRuns, settings: Settings) -> None:
        self._source, self._settings = source, settings

    def home(self, request: Request) -> Response:
        if self._source.is_comparison:
            return _redirect("report")
        if run := self._source.only_run:
            return _redirect(f"conversation?{urlencode({'run': run})}")
        return self.conversations(request)

    def conversations(self, request: Request) -> Response:
        snapshot, filters = self._source.snapshot(), _filters_in(request)
        listed = filters.conversations(snapshot, CONVERSATIONS_A_PAGE)
        switch = read_switch(self._source.folder)
        values = {"snapshot": snapshot, "filters": filters, "listed": listed, "switch": switch}
        return self._page("conversations.html", **values)

    def edits(self, request: Request) -> Response:
        snapshot, filters = self._source.snapshot(), _filters_in(request)
        listed = filters.edits(snapshot, EDITS_A_PAGE)
        shown = [edit_in_context(self._source.folder / f.source, f.event) for f in listed.items]
        values = {"snapshot": snapshot, "filters": filters, "listed": listed, "shown": shown}
        return self._page("edits.html", **values)

    def conversation(self, request: Request) -> Response:
        snapshot = self._source.snapshot()
        if not (found := snapshot.by_run.get(request.query.get("run", ""))):
            cause = snapshot.contents.errors if self._source.only_run else []
            raise RefusalError(404, cause[0] if cause else "there is no such conversation")
        folder = self._source.folder
        runs = [RunPage(folder / r.source, room_for(r.steps), with_marks=True) for r in found.runs]
        return self._page("conversation.html", conversation=found, shown_runs=runs)

    def report(self, _: Request) -> Response:
        from editact.compare.report import Comparison

        if not self._source.is_comparison:
            raise RefusalError(404, "this is not a comparison")
        return _html(Comparison(self._source.path).page_text(home="conversations"))

    async def mark(self, request: Request) -> Response:
        if int(request.headers.get("content-length", MAX_MARK_BYTES + 1)) > MAX_MARK_BYTES:
            raise RefusalError(413, f"send a body of at most {MAX_MARK_BYTES:,} bytes")
        await in_thread(self._mark, _MarkRequest.model_validate_json(await request.read()))
        return Response(status=204)

    def _mark(self, sent: _MarkRequest) -> None:
        if sent.run not in self._source.snapshot().by_run:
            raise RefusalError(404, "there is no such conversation")
        mark_edit(self._source.folder / sent.run, sent.event, sent.mark, self._settings)

    def _page(self, template: str, **values: Any) -> Response:
        values |= {"source": self._source, "wording": wording, "clock": _clock}
        return _html(page_text(TEMPLATES / template, **values))


def create_app(path: Path, settings: Settings, token: str = "") -> web.Application:
    """Make the app. With a token, a browser asks for it as the password."""

    @web.middleware
    async def guarded(request: Request, handler: Handler) -> web.StreamResponse:
        try:
            access.authorize(request, token, as_password=True)
            response = await handler(request)
        except web.HTTPError as error:
            response = _refusal(error.status, error.reason)
        except RefusalError as error:
            response = _refusal(error.status, str(error))
        except ValidationError as error:
            problem = error.errors()[0]
            response = _refusal(400, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}")
        except (InputError, OSError) as error:
            response = _refusal(500 if isinstance(error, OSError) else 400, str(error))
        response.headers.update(_HEADERS)
        return response

    pages, app = Pages(WatchedRuns(path), settings), web.Application(middlewares=[guarded])
    blocking: dict[str, Callable[[Request], Response]] = {
        "/": pages.home,
        "/conversations": pages.conversations,
        "/conversation": pages.conversation,
        "/edits": pages.edits,
        "/report": pages.report,
        "/view.js": _script,
    }
    app.add_routes(web.get(route, partial(in_thread, page)) for route, page in blocking.items())
    app.router.add_post("/marks", pages.mark)
    return app


def serve(
    path: Path, host: str, port: int, settings: Settings, ready: Callable[[str], None]
) -> None:
    """Serve until a signal."""
    token = access.token_in_environment()
    with access.listen(host, port, token) as listener, suppress(KeyboardInterrupt):
        app, url = create_app(path, settings, token), f"{access.url_of(host, listener)}/"
        asyncio.run(_serve(app, listener, partial(ready, url)))


async def _serve(app: web.Application, listener: socket.socket, ready: Callable[[], None]) -> None:
    """A signal only sets an event. As an exception, it would land in whichever task is running."""
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As SIGHUP is under nohup.
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    runner = web.AppRunner(app, shutdown_timeout=SHUTDOWN_GRACE_SEC, **access.SERVER_OPTIONS)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        ready()
        await stopping.wait()
    finally:
        await runner.cleanup()


def _script(_: Request) -> Response:
    return Response(body=(TEMPLATES / "view.js").read_bytes(), content_type="text/javascript")


def _html(text: str) -> Response:
    return Response(text=text, content_type="text/html")


def _redirect(address: str) -> Response:
    return Response(status=307, headers={"location": address})


def _filters_in(request: Request) -> Filters:
    given = request.query.items()
    return Filters.model_validate({k: v for k, v in given if v and k in Filters.model_fields})


def _refusal(status: int, cause: str) -> Response:
    if status == 401:
        asked = {"www-authenticate": 'Basic realm="EditAct", charset="UTF-8"'}
        text = f"Give {access.TOKEN_VARIABLE} as the password."
        return Response(text=text, status=401, headers=asked)
    return Response(text=printable(cause), status=status)


def _clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
