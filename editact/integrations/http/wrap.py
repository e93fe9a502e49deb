"""`wrap(client)`: EditAct beneath the OpenAI SDK.

It takes the place of the SDK's HTTP client. So `parse`, `stream`, raw responses and all else that
the SDK builds on top work unchanged, and the result is a real client.
"""

import asyncio
import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
import openai

from editact.config.loading import Config, load_settings
from editact.core import jsonio
from editact.core.concurrency import PerLoop, in_thread, run_sync
from editact.core.decisions import Decision
from editact.core.errors import InputError
from editact.editing.editor import Editor
from editact.integrations.http.editors import EditorFor, editors_for
from editact.integrations.http.exchange import CONVERSATION_HEADER, Exchange
from editact.integrations.http.relay import Relay
from editact.integrations.http.wire import WIRES
from editact.models.passthrough import CallerConnection

Client = TypeVar("Client", bound=openai.OpenAI | openai.AsyncOpenAI)

_ROUTES = ("/chat/completions", "/responses")
_OF_ONE_BODY = ("content-length", "content-encoding", "transfer-encoding", "idempotency-key")
# For reviews in the background, once the client is closed or its event loop is out of reach.
_spare = PerLoop(lambda: httpx2.AsyncClient(timeout=None), httpx2.AsyncClient.aclose)


def wrap(
    client: Client,
    editor: Editor | None = None,
    *,
    conversation_id: str | None = None,
    config: Config = None,
    on_decision: Callable[[Decision], object] | None = None,
    **settings: Any,
) -> Client:
    """Return a copy of an `OpenAI` or `AsyncOpenAI` client whose turns are reviewed.

    With no editor, `config`, `on_decision` and any settings make one, and the world model defaults
    to the model of each request, reached through `client`.
    """
    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise InputError(
            f"wrap() takes an OpenAI or AsyncOpenAI client, not {type(client).__name__}"
        )
    editor_for: EditorFor
    if editor is None:
        editor_for = editors_for(load_settings(config, **settings), on_decision)
        editor_for(str(client.base_url.copy_with(query=None)), "default")  # Bad settings fail here.
    elif config or on_decision or settings:
        raise InputError("give settings either to the Editor or to wrap(), not to both")
    else:
        editor_for = lambda *_: editor  # noqa: E731
    inner: Any = client._client
    inner = getattr(inner, "unwrapped", inner)
    kind = _AsyncSender if isinstance(client, openai.AsyncOpenAI) else _SyncSender
    azure = isinstance(client, openai.AzureOpenAI | openai.AsyncAzureOpenAI)
    sender = kind(inner, editor_for, conversation_id, azure)
    wrapped: Client = client.copy(http_client=sender.as_client())  # type: ignore[assignment]
    return wrapped


class _Sender:
    """What the blocking and the async sender share."""

    def __init__(
        self, inner: Any, editor_for: EditorFor, conversation_id: str | None, azure: bool
    ) -> None:
        self._inner, self._editor_for, self._conversation_id = inner, editor_for, conversation_id
        self._azure = azure
        # The SDK also takes clients of the older httpx, whose classes are its own.
        self._http: Any = (
            httpx2
            if isinstance(inner, httpx2.Client | httpx2.AsyncClient)
            else sys.modules["httpx"]
        )

    def _stand_in(self, client: Any, send: Any) -> Any:
        """Make a client that owns no connection, so closing it leaves the user's open."""
        client.send, client.build_request, client.unwrapped = (
            send,
            self._inner.build_request,
            self._inner,
        )
        return client

    def _begin(self, request: Any, post: Callable[[Any], Any]) -> Exchange | None:
        conversation_id = request.headers.pop(CONVERSATION_HEADER, self._conversation_id)
        route = next((route for route in _ROUTES if request.url.path.endswith(route)), None)
        if request.method != "POST" or route is None:
            return None
        root = request.url.path.removesuffix(route)

        async def post_chat(model: str, body: bytes) -> tuple[int, Mapping[str, str], bytes]:
            path = f"{self._root_for(model, root, request)}/chat/completions"
            reply = await post(self._with_body(request, body, request.url.copy_with(path=path)))
            return reply.status_code, reply.headers, reply.content

        upstream = str(request.url.copy_with(path=root or "/", query=None, userinfo=b""))
        connection = CallerConnection(post_chat, request.headers)
        return Exchange(
            WIRES[route], request.content, upstream, self._editor_for, connection, conversation_id
        )

    def _root_for(self, model: str, root: str, request: Any) -> str:
        """Azure names the model in the path, as a deployment."""
        if not self._azure or root.endswith("/v1"):
            return root
        base, deployed, _ = root.partition("/deployments/")
        if deployed and model == jsonio.decode(request.content).get("model"):
            return root
        return f"{base}/deployments/{quote(model, safe='')}"

    def _with_body(self, request: Any, body: bytes, url: Any = None) -> Any:
        if body is request.content:
            return request
        headers = _without_body_headers(request.headers)
        return self._http.Request(
            "POST", url or request.url, headers=headers, content=body, extensions=request.extensions
        )

    def _response(self, upstream: Any, content: Any) -> Any:
        response = self._http.Response(
            upstream.status_code,
            headers=_without_body_headers(upstream.headers),
            request=upstream.request,
            extensions=upstream.extensions,
            content=content,
        )
        if upstream.is_closed:
            response.elapsed = upstream.elapsed
        else:
            # Closing the client's stream early must close the upstream's.
            response.stream.close, response.stream.aclose = upstream.close, upstream.aclose
        return response


class _SyncSender(_Sender):
    def as_client(self) -> Any:
        return self._stand_in(self._http.Client(transport=self._http.BaseTransport()), self._send)

    def _send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        send = functools.partial(self._inner.send, **options)

        async def post(asked: Any) -> Any:
            return await (_on_spare(asked) if self._inner.is_closed else in_thread(send, asked))

        if (exchange := self._begin(request, post)) is None:
            return send(request, stream=stream)
        upstream = send(self._with_body(request, exchange.body), stream=stream)
        if upstream.status_code != 200:
            return upstream
        if stream and _is_stream(upstream):
            return self._response(upstream, self._relayed(upstream, Relay(exchange)))
        return self._response(upstream, run_sync(exchange.finish(upstream.read())))

    def _relayed(self, upstream: Any, relay: Relay) -> Iterator[bytes]:
        for chunk in upstream.iter_bytes():
            yield relay.feed(chunk)
        yield run_sync(relay.finish())


class _AsyncSender(_Sender):
    def as_client(self) -> Any:
        return self._stand_in(
            self._http.AsyncClient(transport=self._http.AsyncBaseTransport()), self._send
        )

    async def _send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        send, home = functools.partial(self._inner.send, **options), asyncio.get_running_loop()

        async def post(asked: Any) -> Any:
            return await (send(asked) if asyncio.get_running_loop() is home else _on_spare(asked))

        if (exchange := self._begin(request, post)) is None:
            return await send(request, stream=stream)
        upstream = await send(self._with_body(request, exchange.body), stream=stream)
        if upstream.status_code != 200:
            return upstream
        if stream and _is_stream(upstream):
            return self._response(upstream, self._relayed(upstream, Relay(exchange)))
        return self._response(upstream, await exchange.finish(await upstream.aread()))

    async def _relayed(self, upstream: Any, relay: Relay) -> AsyncIterator[bytes]:
        async for chunk in upstream.aiter_bytes():
            yield relay.feed(chunk)
        yield await relay.finish()


async def _on_spare(request: Any) -> Any:
    spare = await _spare.get()
    return await spare.post(
        str(request.url), headers=dict(request.headers), content=request.content
    )


def _is_stream(response: Any) -> bool:
    return "text/event-stream" in response.headers.get("content-type", "")


def _without_body_headers(headers: Any) -> list[tuple[bytes, bytes]]:
    return [
        (name, value) for name, value in headers.raw if name.decode().lower() not in _OF_ONE_BODY
    ]
