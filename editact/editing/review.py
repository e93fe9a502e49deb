"""The method: judge a step, revise it if it is noisy, validate the revision, or fall back."""

from contextlib import suppress
from typing import Protocol

from editact.config.settings import Settings
from editact.core.decisions import Decision, FailedCheck, FailedTry, Step, measured, with_cost
from editact.core.errors import ReviewError, UnusableReplyError, describe
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.progress import log
from editact.editing import compose
from editact.editing.calls import GuardedCalls
from editact.editing.judges.checks import ChecksJudge
from editact.editing.limits import RewriteLimits
from editact.editing.parts import Parts
from editact.editing.policy import flagged_calls
from editact.io.redaction import redact

DECLINED = "the reviser found the check's flag wrong"
# These would flag too many of the actor's turns, but a revision has no excuse for failing them.
_ALSO_FOR_A_REVISION = ("invalid_arguments", "malformed_action", "untested_change")

# A revision, or None if there is none; and what is wrong with it, if anything is.
_Try = tuple[Json | None, str | None]


class Trial(Protocol):
    """Runs revisions before they are committed, where that is safe."""

    failed: list[FailedTry]

    async def problem(self, revised: Step) -> str | None:
        """Run the step's proposal if it may be, and say how it failed, if it did."""


class Review:
    """Reviews one step at a time, and keeps no state of any conversation."""

    def __init__(self, settings: Settings, parts: Parts) -> None:
        self.settings, self.parts, self.policy = settings, parts, parts.profile.policy
        self.calls, self.limits = (
            GuardedCalls(settings, parts),
            RewriteLimits(settings, self.policy),
        )
        self._checks = ChecksJudge(settings, _ALSO_FOR_A_REVISION)

    async def run(self, step: Step, *, raise_judge_error: bool = False) -> Decision:
        """Judge the step, then revise it if it is noisy."""
        decision = await self.judge(step, raise_judge_error=raise_judge_error)
        if self.needs_revision(decision):
            decision = await self.revise(step, decision)
        if decision.intervention in ("rewrite", "hold"):
            return decision
        return decision.changed(message=self.limits.unmarked(step))

    async def judge(self, step: Step, *, raise_judge_error: bool = False) -> Decision:
        """Label the proposal. If the judge fails, fall back, or raise its error on request."""
        decision, error = await self.calls.label(step)
        if error and raise_judge_error and not decision.broken_rules:
            raise error
        if error:
            reason = f"the judge failed: {describe(error)}"
            if decision.label != "noisy" or self.settings.on_error == "raise":
                return self.fall_back(step, decision.changed(failed_role="judge"), reason, error)
            log.warning("a call beside a noisy one is unjudged, because %s", redact(reason))
        if decision.label != "noisy" or self.settings.mode != "edit":
            return decision
        if reason := step.locked or step.unrevisable or self.limits.reason_to_keep(step, decision):
            return self._keep(step, decision, reason)
        return decision

    def needs_revision(self, decision: Decision) -> bool:
        """Return whether a judged turn goes on to the reviser."""
        wanted = self.settings.mode == "edit" or self.settings.observe_revisions
        return wanted and decision.label == "noisy" and not decision.reason

    async def revise(self, step: Step, judged: Decision, trial: Trial | None = None) -> Decision:
        """Replace a noisy turn with the first valid revision, or fall back."""
        shown = (each for each in judged.verdicts if each.check or each.quote)
        failed = (FailedCheck(name=each.check or "quote", evidence=each.reason) for each in shown)
        step = self.policy.text.with_observations(step).changed(
            failed_checks=tuple(failed), most_effect=self.limits.most_allowed(step, judged)
        )
        error = None
        try:
            with measured("reviser") as cost, self.calls.circuit("reviser"):
                async with self.calls.time_left(judged):
                    message, problem = await self._first_valid_revision(step, judged, trial)
        except Exception as raised:
            error = raised
        decision = with_cost(judged, cost).changed(failed_tries=(*trial.failed,) if trial else ())
        if error:
            failure = decision.changed(failed_role="reviser")
            return self.fall_back(step, failure, f"the reviser failed: {describe(error)}", error)
        if problem:
            return self.fall_back(step, decision, f"the revision is invalid: {problem}")
        if message is None:
            return self._keep(step, decision, DECLINED)
        if self.settings.mode == "observe":
            return decision.changed(suggestion=message)
        return decision.changed(message=message, intervention="rewrite")

    async def _first_valid_revision(
        self, step: Step, judged: Decision, trial: Trial | None
    ) -> _Try:
        """Ask up to `reviser.attempts` times, and return the last try."""
        last = self.settings.reviser.attempts - 1
        for attempt in range(last):
            with suppress(UnusableReplyError):
                again = step.changed(attempt=attempt)
                message, problem = await self._try_revision(again, judged, trial)
                if not problem:
                    return message, None
        return await self._try_revision(step.changed(attempt=last), judged, trial)

    async def _try_revision(self, step: Step, judged: Decision, trial: Trial | None) -> _Try:
        revision = await self.calls.revise(step)
        if revision.declined and judged.broken_rules:
            return None, "it declines, and a rule cannot be declined"
        if revision.declined:
            return None, None if judged.has_evidence else "it declines, and no check was at fault"
        if problem := self.policy.problem(revision, step, judged, self.parts.profile.is_strict):
            return None, problem
        alone = Message.from_chat(compose.rewritten(revision, step, self.settings))
        if problem := self.limits.overreach(alone, step, judged):
            return None, problem
        flagged = flagged_calls(step.proposal, judged) if judged.is_by_checks else []
        message = compose.rewritten(revision, step, self.settings, flagged)
        revised = step.changed(proposal=Message.from_chat(message))
        for verdict in self.policy.broken_rules(revised).values():
            return None, verdict.reason
        if step.failed_checks and (verdict := await self._checks.judge(revised, None)).check:
            return None, f"it fails the check {verdict.check}: {verdict.reason}"
        if self.settings.mode == "observe":
            return message, None
        if trial and (problem := await trial.problem(revised)):
            return None, problem
        message = self.limits.marked(message, step, [call.id for call in step.proposal.calls])
        return step.fit(message) if step.fit else message, None

    def _keep(self, step: Step, decision: Decision, reason: str) -> Decision:
        """Only label a noisy turn, unless it must be held."""
        if held := self._held(step, decision, reason):
            return held
        log.warning("a noisy turn is only labelled, because %s", reason)
        return decision.changed(reason=reason)

    def fall_back(
        self, step: Step, decision: Decision, reason: str, cause: Exception | None = None
    ) -> Decision:
        """Let the proposal go ahead, unless it breaks a rule or holds a noisy protected call."""
        edits, reason = self.settings.mode == "edit", redact(reason)
        if edits and self.settings.on_error == "raise":
            broken = "".join(f"; {each}" for each in decision.broken_rules)
            raise ReviewError(reason + redact(broken)) from cause
        return self._held(step, decision, reason) or fallback(decision, reason)

    def _held(self, step: Step, decision: Decision, reason: str) -> Decision | None:
        """A broken rule is held even in a turn that the provider has locked, at any cost to it."""
        if self.settings.mode != "edit" or decision.label != "noisy":
            return None
        protected = [] if step.locked else self.policy.to_hold(step, decision)
        if not (decision.broken_rules or protected):
            return None
        log.warning("a step is held, because %s", reason)
        message = compose.held(decision.broken_rules, protected, step)
        return decision.changed(message=message, intervention="hold", reason=reason)


def fallback(decision: Decision, reason: str) -> Decision:
    """Return the decision as a fallback, and log why."""
    log.warning("the turn goes ahead unchanged, because %s", reason)
    return decision.changed(intervention="fallback", reason=reason)
