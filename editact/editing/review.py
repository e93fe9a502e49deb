"""The method: judge a step, revise it if it is noisy, validate the revision, or fall back."""

from contextlib import suppress

from editact.config.settings import Settings
from editact.core.decisions import Decision, FailedCheck, Step, measured, with_cost
from editact.core.errors import ReviewError, UnusableReplyError, describe
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.progress import log
from editact.editing import compose
from editact.editing.calls import GuardedCalls
from editact.editing.checks.registry import OFF_BY_DEFAULT
from editact.editing.judges.checks import ChecksJudge
from editact.editing.parts import Parts
from editact.editing.policy import Policy
from editact.editing.restraint import Restraint
from editact.io.redaction import redact

REVISER_FAILED = "the reviser failed"


class Review:
    """Reviews one step at a time, and keeps no state of any conversation."""

    def __init__(self, settings: Settings, parts: Parts) -> None:
        self.settings, self.parts = settings, parts
        self.calls, self.restraint = GuardedCalls(settings, parts), Restraint(settings)
        self._policy = Policy(settings)
        # Checks that are too strict for the actor's turns still apply to a revision.
        self._checks = ChecksJudge(settings, also=tuple(OFF_BY_DEFAULT))

    async def run(self, step: Step, *, raise_judge_error: bool = False) -> Decision:
        """Judge the step, then revise it if it is noisy."""
        decision = await self.judge(step, raise_judge_error=raise_judge_error)
        if self.needs_revision(decision):
            decision = await self.revise(step, decision)
        if decision.intervention in ("rewrite", "hold"):
            return decision
        return decision.changed(message=self.restraint.unmarked(step))

    async def judge(self, step: Step, *, raise_judge_error: bool = False) -> Decision:
        """Label the proposal. If the judge fails, fall back, or raise its error on request."""
        decision, error = await self.calls.label(step)
        if error and raise_judge_error:
            raise error
        if error:
            reason = f"the judge failed: {describe(error)}"
            if decision.label != "noisy" or self.settings.on_error == "raise":
                return self._fall_back(step, decision, reason, error)
            log.warning("a call beside a noisy one is unjudged, because %s", redact(reason))
        if decision.label != "noisy" or self.settings.mode != "edit":
            return decision
        if reason := step.locked or self.restraint.reason_to_keep(step):
            log.warning("a noisy turn is only labelled, because %s", reason)
        return decision.changed(reason=reason)

    def needs_revision(self, decision: Decision) -> bool:
        """Return whether a judged turn goes on to the reviser."""
        wanted = self.settings.mode == "edit" or self.settings.observe_revisions
        return wanted and decision.label == "noisy" and not decision.reason

    async def revise(self, step: Step, judged: Decision) -> Decision:
        """Replace a noisy turn with the first valid revision, or fall back."""
        failed = (FailedCheck(name=v.check, evidence=v.reason) for v in judged.verdicts if v.check)
        step = self._policy.text.with_observations(step).changed(failed_checks=tuple(failed))
        try:
            with measured("reviser") as cost, self.calls.circuit("reviser"):
                message, problem = await self._first_valid_revision(step, judged)
        except Exception as error:
            reason = f"{REVISER_FAILED}: {describe(error)}"
            return self._fall_back(step, with_cost(judged, cost), reason, error)
        decision = with_cost(judged, cost)
        if problem:
            return self._fall_back(step, decision, f"the revision is invalid: {problem}")
        if self.settings.mode == "observe":
            return decision.changed(suggestion=message)
        message = self.restraint.marked(message, step)
        return decision.changed(message=message, intervention="rewrite")

    async def _first_valid_revision(self, step: Step, judged: Decision) -> tuple[Json, str | None]:
        """Ask up to `reviser.attempts` times. Returns the last try, and its problem if any."""
        last = self.settings.reviser.attempts - 1
        for attempt in range(last):
            with suppress(UnusableReplyError):
                message, problem = await self._try_revision(step.changed(attempt=attempt), judged)
                if not problem:
                    return message, None
        return await self._try_revision(step.changed(attempt=last), judged)

    async def _try_revision(self, step: Step, judged: Decision) -> tuple[Json, str | None]:
        revision = await self.calls.revise(step)
        if problem := self._policy.problem(revision, step, judged, self.parts.profile.is_strict):
            return {}, problem
        message = compose.rewritten(revision, step, self.settings)
        if step.failed_checks:
            revised = step.changed(proposal=Message.from_chat(message))
            if (verdict := await self._checks.judge(revised, None)).check:
                return {}, f"it fails the check {verdict.check}: {verdict.reason}"
        return message, None

    def _fall_back(
        self, step: Step, decision: Decision, reason: str, cause: Exception | None = None
    ) -> Decision:
        """Let the proposal go ahead, unless a protected call in it was judged noisy."""
        edits, reason = self.settings.mode == "edit", redact(reason)
        if edits and self.settings.on_error == "raise":
            raise ReviewError(reason) from cause
        if edits and decision.label == "noisy" and (held := self._policy.to_hold(step, decision)):
            log.warning("a protected action is held for the user to confirm, because %s", reason)
            message = compose.held(held, step)
            return decision.changed(message=message, intervention="hold", reason=reason)
        return fallback(decision, reason)


def fallback(decision: Decision, reason: str) -> Decision:
    """Return the decision as a fallback, and log why."""
    log.warning("the turn goes ahead unchanged, because %s", reason)
    return decision.changed(intervention="fallback", reason=reason)
