"""Reviews that the agent does not wait for."""

import asyncio
import atexit
import concurrent.futures
import os
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from editact.core.concurrency import in_background
from editact.core.errors import ReviewError
from editact.core.usage import Usage

# A request that fills the judge's cache, if one was sent.
Warming = concurrent.futures.Future[dict[str, Usage]] | None

# Each holds a whole history, so a slow judge must not let them pile up without end.
MAX_WAITING = 1000
EXIT_WAIT_SEC = 60
FALLBACK_WAIT_SEC = 5

_waiting: set[concurrent.futures.Future[None]] = set()
_deadlines: set[asyncio.Timeout] = set()
os.register_at_fork(after_in_child=_waiting.clear)
os.register_at_fork(after_in_child=_deadlines.clear)


def start(review: Coroutine[Any, Any, None]) -> concurrent.futures.Future[None]:
    """Run a review on EditAct's own event loop, which outlives the caller's."""
    future = in_background(review)
    _waiting.add(future)
    future.add_done_callback(_waiting.discard)
    return future


@asynccontextmanager
async def slot() -> AsyncIterator[None]:
    """Run the block, or raise `ReviewError` if too many are running or `flush` times out."""
    if len(_deadlines) >= MAX_WAITING:
        raise ReviewError(f"{MAX_WAITING} reviews are waiting")
    try:
        async with asyncio.timeout(None) as deadline:
            _deadlines.add(deadline)
            try:
                yield
            finally:
                _deadlines.discard(deadline)
    except TimeoutError:
        raise ReviewError("the review had not finished when flush timed out") from None


def flush(timeout_sec: float | None = None) -> None:
    """Wait for the reviews that `mode: observe` runs in the background.

    It is also called when the program exits, with a timeout of 60 seconds.

    Args:
        timeout_sec: How long to wait, or None to wait for all. A review that takes longer is
            stopped, and logged as a fallback.
    """
    if unfinished := concurrent.futures.wait(_waiting.copy(), timeout_sec).not_done:
        in_background(_stop_all())
        concurrent.futures.wait(unfinished, FALLBACK_WAIT_SEC)


async def _stop_all() -> None:
    for deadline in _deadlines:
        if not deadline.expired():
            deadline.reschedule(0)


atexit.register(flush, EXIT_WAIT_SEC)
