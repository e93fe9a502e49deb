"""The proxy server: its routes, its access token, start-up and shutdown."""

import hmac
import ipaddress
import os
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from editact.config.loading import load_settings
from editact.config.settings import Settings
from editact.core.concurrency import in_thread
from editact.core.errors import InputError
from editact.editing import background
from editact.integrations.http.exchange import editors_for
from editact.integrations.http.proxy.bodies import RefusalError
from editact.integrations.http.proxy.forward import Forwarder
from editact.integrations.http.proxy.metrics import Metrics
from editact.integrations.http.proxy.upstream import Upstream
from editact.io.redaction import remember_key

TOKEN_VARIABLE, TOKEN_HEADER = "EDITACT_TOKEN", "X-EditAct-Token"
SHUTDOWN_GRACE_SEC = 30
# Longer than the idle time of the SDKs and of load balancers, so that they close first.
KEEP_OPEN_SEC = 75


def create_app(
    upstream: str, settings: Settings, token: str = "", metrics: Metrics | None = None
) -> FastAPI:
    """Make the app. With a token, every route but `/health` and `/ready` asks for it."""
    try:
        url = load_settings(actor={"base_url": upstream}).actor.base_url or ""
    except InputError as error:
        raise InputError(str(error).replace("actor.base_url", "--upstream")) from None
    metrics, server = metrics or Metrics(), Upstream(url)
    editor_for = editors_for(settings, metrics.count, metrics.count_unjudged)
    editor_for(url, "default")  # Bad settings fail here.
    remember_key(token)

    def authorize(request: Request) -> None:
        sent = request.headers.get(TOKEN_HEADER, "").encode("latin-1")
        if token and not hmac.compare_digest(sent, token.encode()):
            raise RefusalError(401, f"send the proxy's token in the header {TOKEN_HEADER}")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await in_thread(background.flush, SHUTDOWN_GRACE_SEC)
        await server.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> Response:
        if metrics.judge_is_down(settings.breaker):
            return JSONResponse({"status": "the judge is failing"}, 503)
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    async def read_metrics(request: Request) -> Response:
        try:
            authorize(request)
        except RefusalError as error:
            return Response(str(error), error.status)
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app.add_route("/{path:path}", Forwarder(server, editor_for, metrics, authorize))  # type: ignore[arg-type]
    return app


def serve(
    upstream: str, host: str, port: int, settings: Settings, ready: Callable[[str], None]
) -> None:
    """Serve until a signal. Open requests and waiting reviews then get time to end."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    app = create_app(upstream, settings, token)
    with _listen(host, port, token) as listener:
        name = f"[{host}]" if ":" in host else host
        ready(f"http://{name}:{listener.getsockname()[1]}/v1")
        with suppress(KeyboardInterrupt):  # Uvicorn raises the signal again once it has shut down.
            _server(app).run([listener])


@contextmanager
def serving(upstream: str, settings: Settings, metrics: Metrics) -> Iterator[str]:
    """Serve on a free loopback port for the length of a block. Yields the address before `/v1`."""
    server = _server(create_app(upstream, settings, metrics=metrics))
    with _listen("127.0.0.1", 0, "") as listener:
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def _server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=KEEP_OPEN_SEC,
        timeout_graceful_shutdown=SHUTDOWN_GRACE_SEC,
    )
    return uvicorn.Server(config)


def _listen(host: str, port: int, token: str) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found)  # IPv4 first.
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(
                f"{host} is open to other machines: set {TOKEN_VARIABLE} to a secret, which "
                f"clients send in the header {TOKEN_HEADER}"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
