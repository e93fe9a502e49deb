"""Calls to the judge and the reviser, each with a timeout and a circuit breaker."""

import asyncio
import contextvars
import math
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from typing import Any, NamedTuple, TypeVar

from editact.config.endpoints import DEFAULT_TIMEOUT_SEC
from editact.config.sections.editing import Breaker
from editact.config.settings import ReviewSettings
from editact.core import concurrency, tracing
from editact.core.decisions import Decision, Revision, Step, Verdict, measured
from editact.core.errors import ContextOverflowError, ModelError, describe
from editact.core.messages import Message, ToolSpec
from editact.core.protocols import Request
from editact.core.usage import Usage, metered
from editact.editing.judges.checks import is_built_in
from editact.editing.judges.kinds import without_models
from editact.editing.parts import Parts
from editact.editing.unjudged import cause_of, set_aside
from editact.models.passthrough import PassthroughModel, credential_id
from editact.transcript.speakers import is_side_request

MAX_FAILING = 10_000


class PausedError(ModelError):
    """A call was not made, because too many before it failed."""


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
        """Run the block and count a failure, or raise `PausedError` if the circuit is paused."""
        failing = self._failing.get(circuit)
        if failing and failing.times >= self._settings.failures:
            if time.monotonic() < failing.paused_until:
                raise PausedError(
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


_open: dict[asyncio.Timeout, asyncio.AbstractEventLoop] = {}
_stop_at = math.inf


@asynccontextmanager
async def deadline(role: str, seconds: float, spent: float = 0) -> AsyncIterator[None]:
    """Run a block, or raise `ModelError` after `seconds` or when the process stops reviewing."""
    try:
        async with asyncio.timeout(None) as timeout:
            _open[timeout] = loop = asyncio.get_running_loop()
            try:
                # A loop keeps up to 100 cancelled timers, and a context holds the agent's request.
                contextvars.Context().run(timeout.reschedule, loop.time() + seconds - spent)
                _shorten(timeout)
                yield
            finally:
                del _open[timeout]
    except TimeoutError:
        if time.monotonic() >= _stop_at:
            raise ModelError("the process is shutting down") from None
        raise ModelError(f"it timed out after {seconds:g} s ({role}.timeout_sec)") from None


def stop_reviews(after_sec: float) -> None:
    """Make every call in this process fail from `after_sec` on, so that its turn falls back."""
    global _stop_at
    _stop_at = min(_stop_at, time.monotonic() + after_sec)
    for timeout, loop in _open.copy().items():
        loop.call_soon_threadsafe(_shorten, timeout)


def _shorten(timeout: asyncio.Timeout) -> None:
    if _stop_at < math.inf and timeout in _open and not timeout.expired():
        # Some loops count in whole milliseconds, and must not wake before `_stop_at`.
        stop = asyncio.get_running_loop().time() + _stop_at - time.monotonic() + 0.01
        timeout.reschedule(min(stop, timeout.when() or stop))


T = TypeVar("T")
_SPAN_NAMES = {"judge": "editact.judge", "reviser": "editact.revise"}


class GuardedCalls:
    """Calls a review's judge and reviser, which may be a user's own, plain or async."""

    def __init__(self, settings: ReviewSettings, parts: Parts) -> None:
        self._settings, self._parts = settings, parts
        self._policy = parts.profile.policy
        self._text = self._policy.text
        self._breaker = CircuitBreaker(settings.breaker)
        # The built-in checks wait for nothing, so they need no deadline and no pause.
        self._only_checks = is_built_in(parts.judge)

    async def label(
        self, step: Step, only: list[int | None] | None = None
    ) -> tuple[Decision, Exception | None]:
        """Judge the proposal's calls, or `only` some, concurrently.

        Returns:
            A decision with the verdicts that were given, and the first error if one was not.
        """
        proposal = step.proposal.chat
        subjects = only or self._parts.profile.subjects(step)
        verdicts = {} if self.is_side_request(step) else self._policy.broken_rules(step)
        if not verdicts and (cause := self.why_unjudged(step, subjects)):
            return Decision(message=proposal, proposal=proposal, unjudged=cause), None
        if verdicts:  # A model is asked only about the other calls.
            others = (each for each in subjects if each is not None and each not in verdicts)
            subjects = [None] if None in verdicts else list(others)
        step = self._with_facts(self._text.with_observations(step))
        judge, calls, failure = self._parts.judge.judge, step.proposal.calls, None

        async def ask(subject: int | None) -> Exception | None:
            is_exempt = subject is not None and self._policy.is_exempt(calls[subject], step)
            try:
                if not (is_exempt or subject in verdicts):
                    async with self._judges_deadline():
                        verdicts[subject] = await self._call("judge", Verdict, judge, step, subject)
            except Exception as error:
                return error
            return None

        # A pause after other failures must not let a protected call go by unjudged.
        is_guarded = verdicts or self._policy.protects(step)
        circuit = nullcontext() if is_guarded or self._only_checks else self.circuit("judge")
        try:
            with measured("judge") as cost, circuit:
                for error in filter(None, await concurrency.gather(*map(ask, subjects))):
                    raise error
        except Exception as error:
            failure = error
        if isinstance(failure, PausedError) and (cheap := without_models(self._parts.judge)):
            judge = cheap.judge  # The model's pause is no reason to skip a cascade's checks.
            await concurrency.gather(*map(ask, subjects))
            verdicts = {n: v for n, v in verdicts.items() if v.confidence >= cheap.confidence}
            failure = None if verdicts.keys() >= set(subjects) else failure
        each = [None] if None in subjects else range(len(calls))
        return Decision(
            message=proposal,
            proposal=proposal,
            usage=cost.usage,
            seconds=cost.seconds,
            verdicts=tuple(verdicts.get(subject) or Verdict(label=None) for subject in each),
            unjudged=set_aside(verdicts.values()),
            prompt_hash=self._parts.prompt_hash,
        ), failure

    def why_unjudged(self, step: Step, subjects: list[int | None]) -> str:
        """Return the key in `ADVICE` for which no judge is asked, or "" if one is."""
        if self.is_side_request(step):
            return "side_request"
        return "" if subjects else cause_of(step, self._text.applies(step))

    def is_side_request(self, step: Step) -> bool:
        """Whether the step is not the agent's own turn. No wording hides a guarded call."""
        return step.derive(self._is_side_request)

    def _is_side_request(self, step: Step) -> bool:
        is_bare = self._settings.skip_side_requests and self._text.is_side_request(step)
        if not (is_bare or is_side_request(step.history)):
            return False
        return not (self._policy.facts(step).proposed and self._policy.guards(step))

    async def revise(self, step: Step) -> Revision:
        """Ask the reviser once."""
        assert self._parts.reviser
        return await self._call(
            "reviser", Revision, self._parts.reviser.revise, self._with_facts(step)
        )

    def time_left(self, judged: Decision) -> AbstractAsyncContextManager[None]:
        """Limit the reviser's tries together. `judge.timeout_sec` limits the whole review."""
        whole, seconds = self._settings.judge.timeout_sec, self._seconds("reviser")
        if whole is None or whole > seconds + judged.seconds.get("judge", 0):
            return deadline("reviser", seconds)
        return deadline("judge", whole, spent=judged.seconds.get("judge", 0))

    async def warm(self, history: list[Message], tools: tuple[ToolSpec, ...]) -> dict[str, Usage]:
        """Have the judge's server cache a history, and return the usage of that request.

        An error is ignored, since the request for the verdict will meet and report it.
        """
        if not (model := self._parts.models.get("judge")):
            return {}
        step = Step(history=history, proposal=Message.of("assistant", ""), tools=tools)
        step = self._text.with_observations(step)

        def request_for(folded: list[Message]) -> Request:
            request = self._parts.profile.judge_request(step.changed(history=folded), None)
            return request.changed(max_tokens=1, top_logprobs=1)

        if isinstance(model.model, PassthroughModel) and model.model.extended(request_for([])):
            return {}  # The agent's own request fills the cache.
        circuit = self._breaker.guard(credential_id(model.endpoint))
        with metered() as usage, suppress(ModelError), circuit:
            await model.ask_about(step.history, request_for)
        return usage

    def circuit(self, role: str) -> AbstractContextManager[None]:
        """Guard a block with the breaker of this role and API key. A bad key pauses no other."""
        model = self._parts.models.get(role)
        return self._breaker.guard((role, credential_id(model.endpoint) if model else None))

    def _judges_deadline(self) -> AbstractAsyncContextManager[None]:
        return nullcontext() if self._only_checks else deadline("judge", self._seconds("judge"))

    def _seconds(self, role: str) -> float:
        model = self._parts.models.get(role)
        section = model.endpoint if model else getattr(self._settings, role)
        return section.timeout_sec or DEFAULT_TIMEOUT_SEC[role]

    def _with_facts(self, step: Step) -> Step:
        return step.changed(facts=self._policy.facts(step))

    async def _call(
        self, role: str, expected: type[T], method: Callable[..., Any], *arguments: Any
    ) -> T:
        with tracing.span(_SPAN_NAMES[role], {"editact.role": role}) as span:
            result = await concurrency.call(method, *arguments)
            if isinstance(result, Verdict):
                found = {"editact.label": result.label, "editact.check": result.check}
                tracing.set_attributes(span, found)
        if not isinstance(result, expected):
            raise ModelError(f"it returned {type(result).__name__}, not a {expected.__name__}")
        return result
