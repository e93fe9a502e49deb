"""Running the proxy: in this process, in a thread, or in several worker processes."""

import asyncio
import gc
import importlib
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from aiohttp import web
from prometheus_client.multiprocess import mark_process_dead

from editact.config.settings import Settings
from editact.core.progress import log
from editact.editing.calls import stop_reviews
from editact.integrations.http.access import (
    BACKLOG,
    SERVER_OPTIONS,
    listen,
    token_in_environment,
    url_of,
)
from editact.integrations.http.proxy.app import SHUTDOWN_GRACE_SEC, App
from editact.integrations.http.proxy.metrics import SHARED_FOLDER_VARIABLE
from editact.reports.activity import showing_warnings

# Within the 10 seconds that `docker stop` allows.
REVIEW_GRACE_SEC = 5
# Longer than the idle time of the SDKs and of load balancers, so that they close first.
KEEP_OPEN_SEC = 75
RESTART_PAUSE_SEC = 1


class _Server:
    """Runs an app on a socket. A client that hangs up cancels its request, and any model's call."""

    def __init__(self, app: App, listener: socket.socket) -> None:
        self._app, self._listener = app, listener
        self._stopping = Future[None]()
        self._open: dict[web.RequestHandler, asyncio.Task[Any]] = {}

    def run(self) -> None:
        """Serve until `stop`."""
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(self._serve())

    def run_as_the_process(self) -> None:
        """Serve until a signal. A second Ctrl-C waits for nothing."""

        def on_signal(number: int, _: object) -> None:
            if number == signal.SIGINT and self._stopping.done():
                raise KeyboardInterrupt
            stop_reviews(REVIEW_GRACE_SEC)  # So that the replies already paid for go out.
            self.stop()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, on_signal)
        gc.freeze()  # A collection then skips all that the libraries have loaded.
        gc.set_threshold(5000)  # A long history makes many objects, and no cycles.
        self.run()

    def stop(self) -> None:
        """Begin to shut down. Any thread may call it."""
        with suppress(InvalidStateError):
            self._stopping.set_result(None)

    async def _serve(self) -> None:
        server = web.Server(
            self._answer,
            handler_cancellation=True,
            auto_decompress=False,
            keepalive_timeout=KEEP_OPEN_SEC,
            **SERVER_OPTIONS,
        )
        await (runner := web.ServerRunner(server, shutdown_timeout=1)).setup()
        await (site := web.SockSite(runner, self._listener, backlog=BACKLOG)).start()
        await asyncio.wrap_future(self._stopping)
        await site.stop()
        await self._end_requests(server)
        await runner.cleanup()
        await self._app.close()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task
        self._open[request.protocol] = task
        try:
            return await self._app.answer(request)
        finally:
            del self._open[request.protocol]

    async def _end_requests(self, server: web.Server) -> None:
        """aiohttp's own shutdown would read no more of a body that is still arriving."""
        self._app.forwarder.is_closing = True
        for idle in set(server.connections) - self._open.keys():
            idle.force_close()
        with suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_GRACE_SEC):
                while self._open:
                    await asyncio.wait(self._open.values())
        for task in self._open.values():
            task.cancel()


def _new_loop() -> asyncio.AbstractEventLoop:
    """Make an event loop, which is uvloop's if that is installed."""
    try:
        loop: asyncio.AbstractEventLoop = importlib.import_module("uvloop").new_event_loop()
    except ImportError:
        return asyncio.new_event_loop()
    return loop


def serve(
    upstream: str,
    host: str,
    port: int,
    settings: Settings,
    workers: int,
    ready: Callable[[str], None],
) -> None:
    """Serve until a signal. Open requests and waiting reviews then get time to end."""
    token = token_in_environment()
    app = App(upstream, settings, token)  # Bad settings fail here, before any worker starts.
    with listen(host, port, token) as listener, suppress(KeyboardInterrupt):
        ready(f"{url_of(host, listener)}/v1")
        if workers == 1:
            _Server(app, listener).run_as_the_process()
        else:
            _supervise(workers, listener, upstream, settings)


@contextmanager
def serving(app: App, listener: socket.socket) -> Iterator[None]:
    """Serve in a thread for the length of a block."""
    server = _Server(app, listener)
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    try:
        yield
    finally:
        server.stop()
        thread.join()


def _supervise(count: int, listener: socket.socket, upstream: str, settings: Settings) -> None:
    """Keep `count` workers running on one socket, with their metrics added up."""
    workers: list[BaseProcess] = []
    spawning = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(prefix="editact-metrics-") as folder:
        os.environ[SHARED_FOLDER_VARIABLE] = folder
        try:
            while True:
                while len(workers) < count:
                    worker = spawning.Process(target=_work, args=(listener, upstream, settings))
                    worker.start()
                    workers.append(worker)
                wait([each.sentinel for each in workers])
                time.sleep(RESTART_PAUSE_SEC)
                for ended in [each for each in workers if not each.is_alive()]:
                    log.warning("a worker ended with status %s, and is replaced", ended.exitcode)
                    mark_process_dead(ended.pid)  # type: ignore[no-untyped-call]
                    workers.remove(ended)
        finally:
            listener.close()
            for each in workers:
                each.terminate()
            for each in workers:
                each.join()


def _work(listener: socket.socket, upstream: str, settings: Settings) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            server.stop()

    with showing_warnings(), suppress(KeyboardInterrupt):
        server = _Server(App(upstream, settings, token_in_environment()), listener)
        threading.Thread(target=end_with_parent, daemon=True).start()
        server.run_as_the_process()
