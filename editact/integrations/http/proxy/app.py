"""The proxy's own routes: health, readiness, metrics and outcomes. The rest is forwarded."""

import asyncio
import math
import time
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from editact.config.endpoints import checked_url
from editact.config.settings import Settings
from editact.core import jsonio, tracing
from editact.core.concurrency import in_thread
from editact.core.errors import EditActError, InputError, describe
from editact.core.jsonio import Json
from editact.core.progress import log
from editact.editing import background
from editact.editing.borrowing import editors_for
from editact.editing.editor import Editor
from editact.integrations.http.access import RefusalError, authorize
from editact.integrations.http.proxy.forward import Admit, Forwarder, read_body
from editact.integrations.http.proxy.metrics import Metrics
from editact.io.files import make_folder
from editact.io.redaction import redact, remember_key
from editact.records.outcomes import record_outcome

SHUTDOWN_GRACE_SEC = 30
# Anyone may ask, so the judge's server is asked no more often than this.
PROBE_PAUSE_SEC = 2


class _Readiness:
    """Whether the proxy can do its work: the judge answers, and the log can be written.

    A judge on the agent's own server has no key but a client's, so only its reviews tell.
    """

    def __init__(self, editor: Editor, metrics: Metrics) -> None:
        self._settings, self._log, self._metrics = editor.settings, editor.decision_log, metrics
        judges = (review.parts.models.get("judge") for review in editor.arms.reviewers)
        self._judges = [j for j in judges if j and not j.endpoint.borrows_key]
        self._lock, self._probed_at, self._found = asyncio.Lock(), -math.inf, ""

    async def problem(self) -> str:
        """Say what is wrong, in words that anyone may read, or return ""."""
        if self._metrics.judge_is_down(self._settings.breaker):
            return "the judge is failing"
        async with self._lock:
            if self._log and not await in_thread(self._log.is_writable):
                return "the log cannot be written"
            if time.monotonic() - self._probed_at >= PROBE_PAUSE_SEC:
                self._found, self._probed_at = await self._probe(), time.monotonic()
        return self._found

    async def _probe(self) -> str:
        try:
            for judge in self._judges:
                await judge.prepare()
        except EditActError as error:
            if not self._found:
                log.warning("the proxy is not ready, because %s", redact(describe(error)))
            return "the judge is failing"
        return ""


async def _accept_outcome(request: web.BaseRequest, log: Path | None) -> Json:
    """Store the outcome in a request before answering, or raise `RefusalError`."""
    if log is None:
        raise RefusalError(409, "outcomes are kept in the decision log; start with --log")
    try:
        sent = jsonio.decode(await read_body(request))
        conversation_id, reward = sent["conversation_id"], sent["reward"]
    except (ValueError, LookupError, TypeError):
        raise RefusalError(400, "send a JSON object with conversation_id and reward") from None
    try:
        make_folder(log)  # It may just have been moved away.
        return {"result": await in_thread(record_outcome, log, conversation_id, reward)}
    except InputError as error:
        raise RefusalError(400, str(error)) from None
    except OSError as error:
        raise RefusalError(503, f"the log cannot be written: {error.strerror}") from None


class App:
    """Answers requests. With a token, every route but `/health` and `/ready` asks for it.

    With `admit`, it only forwards, and only the requests which that lets in.
    """

    def __init__(
        self,
        upstream: str,
        settings: Settings,
        token: str = "",
        metrics: Metrics | None = None,
        admit: Admit | None = None,
    ) -> None:
        url = checked_url(upstream, "--upstream")
        self._log, self._token = settings.log, token
        self._metrics = metrics = metrics or Metrics()
        editor_for = editors_for(settings, metrics.count, metrics.count_unjudged)
        editor = editor_for(url, "default")  # Bad settings fail here.
        if editor.decision_log:
            editor.decision_log.on_lost = metrics.lost.inc
        self._readiness = _Readiness(editor, metrics)
        self.forwarder = Forwarder(url, editor_for, metrics, token, admit)
        remember_key(token)
        pages = {"/health": _health, "/ready": self._ready, "/metrics": self._read_metrics}
        routes = {(method, path): pages[path] for method in ("GET", "HEAD") for path in pages}
        routes["POST", "/editact/outcomes"] = self._report_outcome
        self._routes = {} if admit else routes

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        route = self._routes.get((request.method, request.raw_path.partition("?")[0]))
        try:
            return await (route or self.forwarder.answer)(request)
        except RefusalError as error:
            return _json({"error": {"message": redact(f"editact: {error}")}}, error.status)

    async def close(self) -> None:
        """Finish the reviews in the background, and close the connections to the upstream."""
        await in_thread(background.flush, SHUTDOWN_GRACE_SEC)
        await in_thread(tracing.flush)
        await self.forwarder.upstream.close()

    async def _ready(self, _: web.BaseRequest) -> web.Response:
        # A probe outlasts a client that gives up, so that the next one gets its result.
        problem = await asyncio.shield(self._readiness.problem())
        return _json({"status": problem or "ok"}, 503 if problem else 200)

    async def _read_metrics(self, request: web.BaseRequest) -> web.Response:
        authorize(request, self._token)
        headers = {"content-type": CONTENT_TYPE_LATEST}
        return web.Response(body=self._metrics.exposition(), headers=headers)

    async def _report_outcome(self, request: web.BaseRequest) -> web.Response:
        authorize(request, self._token)
        answer = await _accept_outcome(request, self._log)
        self._metrics.outcomes.labels(answer["result"]).inc()
        return _json(answer)


async def _health(_: web.BaseRequest) -> web.Response:
    return _json({"status": "ok"})


def _json(value: Json, status: int = 200) -> web.Response:
    return web.Response(body=jsonio.encode(value), status=status, content_type="application/json")
