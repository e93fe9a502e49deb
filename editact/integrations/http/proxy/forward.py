"""Forwarding one request to the upstream, and its reply to the client."""

import asyncio
import gzip
import io
import logging
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError, HttpVersion11

from editact.apis import APIS
from editact.core import jsonio
from editact.core.concurrency import in_thread
from editact.core.errors import EditActError, RuleError, describe
from editact.core.progress import log
from editact.editing.borrowing import EditorFor
from editact.integrations.http.access import RefusalError, authorize
from editact.integrations.http.exchange import Exchange
from editact.integrations.http.proxy.metrics import Metrics
from editact.integrations.http.proxy.upstream import (
    Headers,
    Upstream,
    forwarded_headers,
    read_headers,
)
from editact.integrations.http.relay import Relay
from editact.integrations.http.routes import (
    api_for,
    asks_another_api,
    conversation_in,
    review_path,
    unreviewed_body,
)
from editact.io.archives import READ_ERRORS, zstd
from editact.io.redaction import redact
from editact.models.passthrough import Answer, CallerConnection

# Anthropic takes 32 MB and OpenAI 50 MB. It holds both before and after decoding.
MAX_BODY_BYTES = 64 * 2**20


# Each takes the body, and the most bytes to return.
_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "identity": lambda body, _: body,
    "gzip": lambda body, limit: gzip.open(io.BytesIO(body)).read(limit),  # noqa: SIM115
    "deflate": lambda body, limit: zlib.decompressobj().decompress(body, limit),
    "zstd": lambda body, limit: zstd.open(io.BytesIO(body)).read(limit),
}
KEEPALIVE_SEC = 5.0
HUNG_UP = 499
_CONTROL = re.compile(r"[\0-\b\n-\x1f\x7f]")


async def read_body(request: web.BaseRequest) -> bytes:
    """Return the decoded body, or raise `RefusalError`."""
    _check_size(request.content_length or 0)
    if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks, size = [], 0
    try:
        while not request.content.at_eof():
            chunks.append(await request.content.readany())
            _check_size(size := size + len(chunks[-1]))
    except (web.RequestPayloadError, HttpProcessingError):
        raise RefusalError(400, "the body is not valid HTTP") from None
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in _DECODERS:
        raise RefusalError(415, f"Content-Encoding must be one of {', '.join(_DECODERS)}")
    try:
        body = _DECODERS[encoding](b"".join(chunks), MAX_BODY_BYTES + 1)
    except READ_ERRORS:
        raise RefusalError(400, f"the body is not valid {encoding}") from None
    _check_size(len(body))
    return body


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = MAX_BODY_BYTES // 2**20
        raise RefusalError(413, f"the body is over the proxy's limit of {limit} MiB")


class Destination(NamedTuple):
    """The server that a request goes to, and whether its reply is reviewed."""

    url: str
    is_reviewed: bool


class Request:
    """The head of a client's request. `path` and `query`, with its `?`, are as written."""

    def __init__(self, received: web.BaseRequest) -> None:
        self.method, self.client = received.method, received.protocol.peername or ()
        self.path, _, query = received.raw_path.partition("?")
        self.query = query and f"?{query}"
        self.api = api_for(self.method, unquote(self.path))
        headers = read_headers(received.raw_headers)
        self.headers, self.forwarded = dict(headers), forwarded_headers(headers)


# Raises `RefusalError`, or returns a request's destination if that is not the usual one.
Admit = Callable[[Request], Destination | None]


class Reply:
    """The response to the client, as it is being sent.

    A write to a client that has gone raises nothing, since the server then cancels the request.
    """

    def __init__(self, request: web.BaseRequest, is_last: Callable[[], bool]) -> None:
        self._request, self._is_last = request, is_last
        self.response: web.StreamResponse | None = None

    async def start(self, status: int, headers: Headers) -> None:
        await self._prepare(web.StreamResponse(status=status, headers=headers))

    async def write(self, data: bytes, *, last: bool = False) -> None:
        assert self.response is not None
        if data or last:
            with suppress(ConnectionError):
                await (self.response.write_eof(data) if last else self.response.write(data))

    async def send_all(self, status: int, headers: Headers, body: bytes) -> None:
        await self._prepare(web.Response(status=status, headers=headers, body=body))
        await self.write(b"", last=True)

    async def _prepare(self, response: web.StreamResponse) -> None:
        self.response = response
        if self._is_last() or self._request.version < HttpVersion11:  # Closing ends its streams.
            response.force_close()
        with suppress(ConnectionError):
            await response.prepare(self._request)

    def break_off(self) -> None:
        """Leave the body unfinished, which tells the client."""
        if self._request.transport:
            self._request.transport.close()


class Forwarder:
    """Serves everything under `/v1`. A route of no `Api` passes through unreviewed.

    Attributes:
        is_closing: Whether each reply ends its connection, as the server is shutting down.
    """

    def __init__(
        self,
        upstream: str,
        editor_for: EditorFor,
        metrics: Metrics,
        token: str,
        admit: Admit | None,
    ) -> None:
        self._usual, self._editor_for = Destination(upstream, is_reviewed=True), editor_for
        self._metrics, self._token, self._admit = metrics, token, admit
        self.upstream, self.is_closing = Upstream(), False

    async def answer(self, received: web.BaseRequest) -> web.StreamResponse:
        """Answer one request, with errors in the client's own protocol."""
        request, to = Request(received), self._usual
        reply = Reply(received, lambda: self.is_closing)
        self._metrics.in_flight.inc()
        try:
            authorize(received, self._token)
            to = (self._admit and await in_thread(self._admit, request)) or to
            await self._forward(request, await read_body(received), to, reply)
        except asyncio.CancelledError:
            if received.transport is None:  # The client has hung up.
                raise
            await _fail(reply, request, to, RefusalError(503, "the proxy is shutting down"))
        except (RefusalError, EditActError, aiohttp.ClientError, TimeoutError) as error:
            await _fail(reply, request, to, error)
        finally:
            self._metrics.in_flight.dec()
            route = request.api.route if request.api else "other"
            unsent = 500 if received.transport else HUNG_UP
            status = unsent if reply.response is None else reply.response.status
            self._metrics.requests(route, status).inc()
        assert reply.response is not None
        return reply.response

    async def _forward(self, request: Request, body: bytes, to: Destination, reply: Reply) -> None:
        api, headers, query = request.api, request.forwarded, request.query
        url, conversation_id = to.url, conversation_in(request.headers)
        path = _below_root(request.path, url)
        send = partial(self.upstream.send, request.method, url + path + query, headers)
        if "sec-websocket-key" in request.headers:  # At this status, Codex turns to HTTP at once.
            plain = [("content-type", "text/plain")]
            return await reply.send_all(426, plain, b"editact: WebSockets are not supported")
        if api is None or not to.is_reviewed:
            if to.is_reviewed and asks_another_api(request.method, path):
                editor = self._editor_for(url, "default")
                editor.pass_unjudged("unknown_route", conversation_id, path)
            async with await send(unreviewed_body(path, body, dict(headers), url)) as answer:
                return await _stream_through(answer, reply)

        async def post_review(model: str, route: str, body: bytes) -> Answer:
            root = urlsplit(url).path  # It may name a deployment, which is not the review's.
            own = review_path(api, root + path, query, route, model, agents_model)
            return await self.upstream.post_as(headers, url.removesuffix(root) + own + query, body)

        connection = CallerConnection(post_review, dict(headers))
        exchange = Exchange(api, body, url, self._editor_for, connection, conversation_id)
        agents_model = exchange.model  # To name `exchange` above would keep its bodies in a cycle.
        answer = await send(exchange.body)
        if answer.status == 400 and (retry := exchange.retry_body(await answer.read())):
            answer = await send(retry)
        async with answer:
            return await _return_reviewed(answer, exchange, reply)


async def _return_reviewed(
    answer: aiohttp.ClientResponse, exchange: Exchange, reply: Reply
) -> None:
    returned = _headers_of(answer)
    if assignment := exchange.plan.assignment:
        returned.append(("x-editact-arm", assignment.arm))
    if answer.status != 200:
        await reply.send_all(answer.status, returned, await answer.read())
    elif exchange.answers_in_events(content_type := answer.headers.get("content-type", "")):
        returned += [] if content_type else [("content-type", "text/event-stream")]
        await reply.start(200, [*returned, ("x-accel-buffering", "no")])
        await _relay(answer, exchange, reply)
    else:
        content = await exchange.finish(await answer.read())
        await exchange.wait_if_quick()
        for decision in exchange.decisions[:1]:
            returned.append(("x-editact-label", decision.label or "unjudged"))
            returned.append(("x-editact-intervention", decision.intervention))
        await reply.send_all(200, returned, content)


async def _fail(reply: Reply, request: Request, to: Destination, error: Exception) -> None:
    usual = APIS["messages" if "anthropic-version" in request.headers else "chat"]
    api = next((api for api in APIS.values() if api.route in request.path), usual)
    headers = [("content-type", "application/json")]
    status, message = 502, f"no answer from {to.url}: {describe(error)}"
    if isinstance(error, RefusalError):
        status, message = error.status, str(error)
    elif isinstance(error, RuleError):
        status, message = 400, str(error)
    elif isinstance(error, EditActError):
        message = describe(error)
        headers.append(("x-should-retry", "false"))  # Each retry would pay the actor again.
    message = redact(f"editact: {message}")
    # Clients probe for routes, and those outside `/v1` are nothing to warn of.
    log.log(logging.INFO if status == 404 else logging.WARNING, "%d, %s", status, message)
    if reply.response is None:
        await reply.send_all(status, headers, jsonio.encode(api.error(status, message)))
    else:
        reply.break_off()


def _below_root(path: str, upstream: str) -> str:
    """Return the path after `/v1` or the upstream's own path, as written."""
    roots = (root for root in (urlsplit(upstream).path, "/v1") if root)
    root = next((root for root in roots if path.startswith(f"{root}/")), None)
    if root is None or ".." in unquote(path).replace("\\", "/").split("/"):
        raise RefusalError(404, "only paths under /v1 are served")
    return path.removeprefix(root)


def _headers_of(answer: aiohttp.ClientResponse) -> Headers:
    """Leave out a header with a control character, which would cost the client its reply."""
    headers = forwarded_headers(read_headers(answer.raw_headers))
    return [(name, value) for name, value in headers if not _CONTROL.search(value)]


async def _stream_through(answer: aiohttp.ClientResponse, reply: Reply) -> None:
    await reply.start(answer.status, _headers_of(answer))
    async for chunk in answer.content.iter_any():
        await reply.write(chunk)
    await reply.write(b"", last=True)


async def _relay(answer: aiohttp.ClientResponse, exchange: Exchange, reply: Reply) -> None:
    relay = Relay(exchange)

    async def keep_alive() -> None:
        while True:
            await asyncio.sleep(KEEPALIVE_SEC)
            await reply.write(relay.keepalive())

    pinging = asyncio.ensure_future(keep_alive())
    try:
        async for chunk in answer.content.iter_any():
            ready = relay.feed(chunk)
            await exchange.wait_if_quick()
            await reply.write(ready)
        ending = await relay.finish()
    except (EditActError, aiohttp.ClientError) as error:
        if isinstance(error, aiohttp.ClientError):
            relay.count_broken()
            if exchange.only_observes:
                raise  # The client's connection drops too, as it would with no proxy.
        ending = relay.fail(redact(f"editact: {describe(error)}"))
    finally:
        pinging.cancel()
    await reply.write(ending, last=True)
