"""The rules of an edit, written once: judge, then revise, then validate."""

import asyncio
import logging
import time
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

from editact.config.endpoints import DEFAULT_TIMEOUT_SEC
from editact.config.settings import Settings
from editact.core import concurrency
from editact.core.decisions import Decision, FailedCheck, Revision, Step, Verdict
from editact.core.errors import ModelError, ReviewError, UnusableReplyError, describe
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall, ToolSpec
from editact.core.protocols import Request
from editact.core.usage import Usage, add_usage, metered
from editact.editing import compose
from editact.editing.breaker import CircuitBreaker
from editact.editing.checks.registry import OFF_BY_DEFAULT
from editact.editing.judges.checks import ChecksJudge
from editact.editing.parts import Parts
from editact.editing.policy import Policy
from editact.editing.restraint import Restraint
from editact.io.redaction import redact
from editact.models.passthrough import credential_id

log = logging.getLogger("editact")

T = TypeVar("T")


class Review:
    """The two stages of a review. Neither keeps anything of a conversation."""

    def __init__(self, settings: Settings, parts: Parts) -> None:
        self.settings, self.parts = settings, parts
        self._policy = Policy(settings)
        self._restraint = Restraint(settings)
        # Checks that are too strict for the actor's turns still bind a revision.
        self._checks = ChecksJudge(settings, also=tuple(OFF_BY_DEFAULT))
        self._breaker = CircuitBreaker(settings.breaker)

    async def warm(self, history: list[Message], tools: tuple[ToolSpec, ...]) -> dict[str, Usage]:
        """With `warm_cache`, have the judge's server read a history while the actor still writes.

        Returns what that used. A failure is left for the verdict to meet, and to report.
        """
        if not (self.settings.warm_cache and (model := self.parts.models.get("judge"))):
            return {}
        step = Step(history=history, proposal=Message.of("assistant", ""), tools=tools)
        step = self._policy.text.with_observations(step)

        def write(shown: list[Message]) -> Request:
            asked = self.parts.profile.judge_request(step.changed(history=shown), None)
            return asked.changed(max_tokens=1, top_logprobs=1)

        with (
            metered() as usage,
            suppress(ModelError),
            self._breaker.guard(credential_id(model.endpoint)),
        ):
            await model.ask_about(step.history, write)
        return usage

    async def label(
        self, step: Step, only: list[int | None] | None = None
    ) -> tuple[Decision, Exception | None]:
        """Return the verdicts on all calls or `only` some, and the first failure to get one."""
        decision = Decision(message=step.proposal.chat, proposal=step.proposal.chat)
        if not (subjects := only or self.parts.profile.subjects(step)):
            return decision, None
        step = self._policy.text.with_observations(step)
        verdicts: dict[int | None, Verdict] = {}
        failure: Exception | None = None
        started = time.perf_counter()
        with metered() as usage:
            try:
                with self._guard("judge"):
                    await self._collect(verdicts, step, subjects)
            except Exception as error:
                failure = error
        each = range(len(step.proposal.calls)) if None not in subjects else [None]
        return decision.changed(
            verdicts=tuple(verdicts.get(subject, Verdict(label=None)) for subject in each),
            usage=usage,
            seconds={"judge": time.perf_counter() - started},
            prompt_hash=self.parts.profile.prompts.hash,
        ), failure

    async def judge(self, step: Step) -> Decision:
        """Label the proposal, or fall back. The decision still holds the proposal."""
        decision, failure = await self.label(step)
        if failure is not None:
            reason = f"the judge failed: {describe(failure)}"
            if decision.label != "noisy" or self.settings.on_error == "raise":
                return self._fall_back(step, decision, reason, failure)
            log.warning("a call beside a noisy one is unjudged, because %s", redact(reason))
        if decision.label != "noisy" or self.settings.mode != "edit":
            return decision
        if reason := step.locked or self._restraint.reason_to_keep(step):
            log.warning("a noisy turn is only labelled, because %s", reason)
        return decision.changed(reason=reason)

    def skip(self, step: Step, reason: str) -> Decision:
        """Let a turn go ahead unjudged, as a fallback."""
        turn = step.proposal.chat
        return self._fall_back(step, Decision(message=turn, proposal=turn), reason)

    def needs_revision(self, decision: Decision) -> bool:
        """Whether a judged turn goes on to the reviser."""
        wanted = self.settings.mode == "edit" or self.settings.observe_revisions
        return wanted and decision.label == "noisy" and not decision.reason

    async def revise(self, step: Step, judged: Decision) -> Decision:
        """Replace a noisy turn with a valid revision, or fall back."""
        failed = (FailedCheck(name=v.check, evidence=v.reason) for v in judged.verdicts if v.check)
        step = self._policy.text.with_observations(step).changed(failed_checks=tuple(failed))
        failure: Exception | None = None
        started = time.perf_counter()
        with metered() as usage:
            try:
                with self._guard("reviser"):
                    message, problem = await self._first_valid_revision(step, judged)
            except Exception as error:
                failure = error
        decision = judged.changed(
            usage=add_usage(judged.usage, usage),
            seconds=judged.seconds | {"reviser": time.perf_counter() - started},
        )
        if failure is not None:
            return self._fall_back(
                step, decision, f"the reviser failed: {describe(failure)}", failure
            )
        if problem:
            return self._fall_back(step, decision, f"the revision is invalid: {problem}")
        if self.settings.mode == "observe":
            return decision.changed(suggestion=message)
        return decision.changed(message=self.marked(message, step), intervention="rewrite")

    async def _first_valid_revision(self, step: Step, judged: Decision) -> tuple[Json, str | None]:
        """Ask up to `reviser.attempts` times. Returns the last try, and its fault if it has one."""
        for attempt in range(self.settings.reviser.attempts - 1):
            with suppress(UnusableReplyError):
                message, problem = await self._revision(step.changed(attempt=attempt), judged)
                if not problem:
                    return message, None
        return await self._revision(
            step.changed(attempt=self.settings.reviser.attempts - 1), judged
        )

    async def _revision(self, step: Step, judged: Decision) -> tuple[Json, str | None]:
        assert self.parts.reviser
        revision = await self._call("reviser", Revision, self.parts.reviser.revise, step)
        noisy = _noisy_calls(step, judged)
        sound = [call for call in step.proposal.calls if not any(map(call.same_as, noisy))]
        if problem := self._policy.problem(revision, step, sound):
            return {}, problem
        message = compose.rewritten(revision, step, self.settings)
        if step.failed_checks:
            revised = step.changed(proposal=Message.from_chat(message))
            if (verdict := await self._checks.judge(revised, None)).check:
                return {}, f"it fails the check {verdict.check}: {verdict.reason}"
        return message, None

    def marked(self, message: Json, step: Step) -> Json:
        """Mark a turn that replaces the proposal, so that the caps on rewrites count it."""
        return self._restraint.marked(message, step)

    def _guard(self, role: str) -> AbstractContextManager[None]:
        """One agent's bad key or spent quota must not pause the reviews of another."""
        model = self.parts.models.get(role)
        return self._breaker.guard((role, credential_id(model.endpoint) if model else None))

    async def _collect(
        self, verdicts: dict[int | None, Verdict], step: Step, subjects: list[int | None]
    ) -> None:
        """Gather the verdicts that can be had, then raise the first failure."""

        async def one(subject: int | None) -> None:
            verdicts[subject] = await self._call(
                "judge", Verdict, self.parts.judge.judge, step, subject
            )

        asked = [subject for subject in subjects if not self._restraint.is_exempt(step, subject)]
        for outcome in await asyncio.gather(*map(one, asked), return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _call(self, role: str, expected: type[T], method: Any, *arguments: Any) -> T:
        model = self.parts.models.get(role)
        section = model.endpoint if model else getattr(self.settings, role)
        deadline = section.timeout_sec or DEFAULT_TIMEOUT_SEC[role]
        try:
            async with asyncio.timeout(deadline):
                result = await concurrency.call(method, *arguments)
        except TimeoutError:
            raise ModelError(f"it timed out after {deadline:g} s ({role}.timeout_sec)") from None
        if not isinstance(result, expected):
            raise ModelError(f"it returned {type(result).__name__}, not a {expected.__name__}")
        return result

    def _fall_back(
        self, step: Step, decision: Decision, reason: str, cause: Exception | None = None
    ) -> Decision:
        """Let the proposal go ahead, unless a protected call in it was judged noisy."""
        reason = redact(reason)
        edits = self.settings.mode == "edit"
        if edits and self.settings.on_error == "raise":
            raise ReviewError(reason) from cause
        noisy = edits and decision.label == "noisy"
        if noisy and (held := self._policy.to_hold(step, _noisy_calls(step, decision))):
            log.warning("a protected action is held for the user to confirm, because %s", reason)
            message = compose.held(held, step)
            return decision.changed(message=message, intervention="hold", reason=reason)
        log.warning("the turn goes ahead unchanged, because %s", reason)
        return decision.changed(intervention="fallback", reason=reason)


def _noisy_calls(step: Step, decision: Decision) -> list[ToolCall]:
    """A single verdict is on the whole turn."""
    calls, verdicts = step.proposal.calls, decision.verdicts
    each = verdicts if len(verdicts) == len(calls) else verdicts * len(calls)
    return [call for call, verdict in zip(calls, each, strict=True) if verdict.label == "noisy"]
