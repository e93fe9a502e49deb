"""Bridges between blocking and async code, so that logic is written once."""

import asyncio
import concurrent.futures
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_starting = threading.Lock()


class _DaemonThreads(concurrent.futures.ThreadPoolExecutor):
    """An executor that starts a daemon thread for each call.

    A real pool refuses work once Python starts to exit. asyncio looks up hosts through it, so the
    reviews that run at exit could not connect.
    """

    def submit(
        self, function: Callable[..., T], /, *arguments: Any, **keywords: Any
    ) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*arguments, **keywords))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future


_threads = _DaemonThreads()


@functools.cache
def _loop_of(process_id: int) -> asyncio.AbstractEventLoop:
    # Keyed by process, because a fork inherits the loop but not its thread.
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_threads)
    threading.Thread(target=loop.run_forever, name="editact", daemon=True).start()
    return loop


def in_background(coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Start a coroutine on EditAct's own event loop."""
    with _starting:
        loop = _loop_of(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from blocking code, also where a loop is running (notebooks)."""
    if threading.current_thread().name == "editact":
        coroutine.close()
        raise RuntimeError("this blocking call would wait for itself; await its async form")
    future = in_background(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, the work must not go on.


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Run blocking work on a thread of its own.

    Unlike `asyncio.to_thread`, no pool caps how many run, and a stuck one never delays exit.
    """
    run = contextvars.copy_context().run
    return await asyncio.wrap_future(_threads.submit(run, function, *arguments))


async def call(function: Callable[..., T | Awaitable[T]], *arguments: Any) -> T:
    """Call a user's function, plain or async, without blocking the loop."""
    is_async = inspect.iscoroutinefunction(function)
    result: Any = function(*arguments) if is_async else await in_thread(function, *arguments)
    value: T = await result if inspect.isawaitable(result) else result
    return value


async def gather(*work: Awaitable[T]) -> list[T]:
    """Do as `asyncio.gather` does, but with no task for work that is alone."""
    return [await work[0]] if len(work) == 1 else await asyncio.gather(*work)


class PerLoop(Generic[T]):
    """One resource for each event loop, closed when that loop shuts down.

    Connections belong to the loop that opened them, and an `Editor` may be used from several.
    """

    def __init__(self, make: Callable[[], T], close: Callable[[T], Awaitable[None]]) -> None:
        self._make, self._close = make, close
        self._held: dict[asyncio.AbstractEventLoop, tuple[T, AsyncGenerator[None, None]]] = {}

    async def get(self) -> T:
        """Return the running loop's resource."""
        loop = asyncio.get_running_loop()
        if loop not in self._held:
            resource = self._make()
            keeper = self._keep(loop, resource)
            self._held[loop] = (resource, keeper)
            await anext(keeper)
        return self._held[loop][0]

    async def release(self) -> None:
        """Close the running loop's resource now, for a loop that never shuts down."""
        if held := self._held.get(asyncio.get_running_loop()):
            await held[1].aclose()

    async def _keep(
        self, loop: asyncio.AbstractEventLoop, resource: T
    ) -> AsyncGenerator[None, None]:
        # A loop closes its suspended async generators as it shuts down: the only hook it has.
        try:
            yield
        finally:
            del self._held[loop]
            await self._close(resource)
