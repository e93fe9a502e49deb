"""A circuit breaker, so that each step does not wait for a judge or reviser that is down."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from editact.config.sections.editing import Breaker
from editact.core.errors import ContextOverflowError, ModelError, describe

MAX_FAILING = 10_000


class _Failing(NamedTuple):
    times: int
    last_error: str
    paused_until: float


class CircuitBreaker:
    """After a pause, one call goes through. If it fails too, another pause begins."""

    def __init__(self, settings: Breaker) -> None:
        self._settings = settings
        self._failing: dict[Hashable, _Failing] = {}

    @contextmanager
    def guard(self, circuit: Hashable) -> Iterator[None]:
        """Run the block and count a failure, or raise `ModelError` if the circuit is paused."""
        failing = self._failing.get(circuit)
        if failing and failing.times >= self._settings.failures:
            if time.monotonic() < failing.paused_until:
                raise ModelError(
                    f"paused after {failing.times} failures in a row: {failing.last_error}"
                )
            self._pause(circuit, failing.times, failing.last_error)
        try:
            yield
        except ContextOverflowError:
            raise  # One conversation's length says nothing about the endpoint.
        except Exception as error:
            failing = self._failing.get(circuit)
            self._pause(circuit, failing.times + 1 if failing else 1, describe(error))
            raise
        self._failing.pop(circuit, None)

    def _pause(self, circuit: Hashable, times: int, error: str) -> None:
        if len(self._failing) >= MAX_FAILING:
            self._failing.clear()
        self._failing[circuit] = _Failing(times, error, time.monotonic() + self._settings.pause_sec)
