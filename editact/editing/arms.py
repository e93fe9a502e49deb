"""Choosing how a conversation is reviewed: by which variant, and whether it may be edited."""

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from opentelemetry.trace import Span, StatusCode

from editact.config.prices import require_prices
from editact.config.settings import Settings
from editact.core import tracing
from editact.core.concurrency import in_background
from editact.core.decisions import Assignment, Decision, Step
from editact.core.messages import Message, ToolSpec
from editact.core.usage import Usage
from editact.editing.background import Warming
from editact.editing.judges.kinds import WITHOUT_A_MODEL, stages_of
from editact.editing.review import Review
from editact.editing.unjudged import ADVICE
from editact.io.redaction import redact
from editact.io.secret_scan import scrub
from editact.records.outcomes import safe_id
from editact.rollout.assignment import Assigner
from editact.rollout.spending import Spending
from editact.rollout.switch import Guard, Switch


def describe_review(span: Span, decision: Decision) -> None:
    """Add a decision to its span. Evidence and turns are added only if they were asked for."""
    if not span.is_recording():
        return
    assignment = decision.assignment
    attributes = {
        "gen_ai.conversation.id": redact(decision.conversation_id or ""),
        "editact.label": decision.label,
        "editact.intervention": decision.intervention,
        "editact.checks": [verdict.check for verdict in decision.verdicts if verdict.check] or None,
        "editact.unjudged": decision.unjudged,
        "editact.arm": assignment and assignment.arm,
        "editact.variant": assignment and assignment.variant,
        "editact.cost_usd": decision.review_usage.cost_usd,
    }
    if tracing.captures_content(span):
        texts = {
            "editact.proposal": tracing.messages_text(Message.from_chat(decision.proposal)),
            "editact.committed": tracing.messages_text(Message.from_chat(decision.message)),
            "editact.evidence": "\n".join(verdict.reason for verdict in decision.verdicts),
            "editact.reason": decision.reason,
        }
        attributes |= {name: scrub(text) for name, text in texts.items()}
    tracing.set_attributes(span, attributes)
    if decision.intervention == "fallback":
        span.set_status(StatusCode.ERROR)


class FirstOutput:
    """Times a request until the first call of `stop`."""

    def __init__(self) -> None:
        self._started, self._seconds = time.monotonic(), 0.0

    def stop(self) -> float:
        self._seconds = self._seconds or time.monotonic() - self._started
        return self._seconds


class ReviewPlan(NamedTuple):
    """How one request of a conversation is reviewed.

    Attributes:
        unjudged: Why no judge is asked, as a key of `ADVICE`, or "" if one is.
        reason_off: Why a conversation that would be edited is only labelled, if it is.
        protector: The reviewer that still holds what must not run, where nothing is rewritten.
    """

    conversation_id: str | None
    reviewer: Review
    spending: Spending
    assignment: Assignment | None = None
    unjudged: str = ""
    reason_off: str = ""
    first_output: FirstOutput | None = None
    protector: Review | None = None

    @property
    def only_observes(self) -> bool:
        """Whether nothing that the agent gets may change."""
        return self.reviewer.settings.mode == "observe" and not self.protector

    @property
    def enforces_rules(self) -> bool:
        """Whether there are rules, which no step that the agent gets may break."""
        return bool(self.reviewer.settings.rules) and not self.only_observes

    def rules_stop(self, step: Step) -> bool:
        """Whether an action breaks a rule. Nothing else is asked of a turn that was cut off."""
        acts = self.enforces_rules and self.reviewer.policy.facts(step).proposed
        return bool(acts and self.reviewer.policy.broken_rules(step))

    def must_wait(self, step: Step) -> bool:
        """Whether this turn may be replaced, in a conversation where some may."""
        return self.protector is None or self.protector.policy.guards(step)

    @property
    def is_quick(self) -> bool:
        """Whether labelling a turn calls no model and none of the user's judges."""
        settings = self.reviewer.settings
        is_built_in = set(stages_of(settings.judge)) <= set(WITHOUT_A_MODEL)
        return bool(self.unjudged) or (is_built_in and not settings.observe_revisions)

    def may_edit(self, has_tools: bool) -> bool:
        """Return whether a request's reply could be changed, and so must be held until judged."""
        settings = self.reviewer.settings
        judged = has_tools or settings.judge_replies or settings.text_actions.action
        # A server may store the tools, so a request that lists none can still bring a call.
        return not self.only_observes and bool(judged or settings.rules)

    def streams_live(self, has_tools: Callable[[], object]) -> bool:
        """Return whether a reply's text goes out before its verdict. Text that acts never does."""
        settings = self.reviewer.settings
        is_live = settings.stream == "live" and not self.only_observes
        return is_live and bool(not settings.text_actions.action or has_tools())

    @property
    def may_write_prose(self) -> bool:
        """Whether an edit could be a turn with no call."""
        settings, patterns = self.reviewer.settings, self.reviewer.settings.text_actions
        holds = settings.protected_tools or patterns.protected or settings.rules
        return bool(holds or settings.revise_to_reply or patterns.action)

    def warm(self, messages: Iterable[Any], tools: Iterable[Any]) -> Warming:
        """With `warm_cache`, have the judge's server cache a request while the actor answers it."""
        if not self.reviewer.settings.warm_cache:
            return None
        history = [Message.from_chat(message) for message in messages]
        specs = tuple(map(ToolSpec.from_chat, tools))

        async def warm() -> dict[str, Usage]:
            with self.spending.counting():
                return await self.reviewer.calls.warm(history, specs)

        return in_background(warm())

    async def review(self, step: Step) -> Decision:
        with tracing.span("editact.review", {}) as span, self.spending.counting():
            decision = self.with_context(await self._decide(step))
            describe_review(span, decision)
        return decision

    def with_context(self, decision: Decision) -> Decision:
        """Return the decision with the conversation's id and arm, and the current trace."""
        timer = self.first_output if self.assignment else None
        return decision.changed(
            first_output_sec=timer and timer.stop(),
            conversation_id=self.conversation_id,
            assignment=self.assignment,
            trace_id=tracing.current_trace_id(),
        )

    async def _decide(self, step: Step) -> Decision:
        if self.protector and self.must_wait(step):
            reason = self.reason_off or ADVICE.get(self.unjudged) or "this arm is not edited"
            return await self.protector.run(step.changed(unrevisable=reason))
        if self.unjudged:
            return Decision.unchanged(step.proposal.chat).changed(unjudged=self.unjudged)
        decision = await self.reviewer.run(step)
        if self.reason_off and decision.label == "noisy" and not decision.reason:
            return decision.changed(reason=self.reason_off)
        return decision


class Arms:
    """An editor's reviewers: for each variant, one that edits and one that only labels."""

    def __init__(
        self, default: Review, variants: dict[str, Review], spending: Spending | None
    ) -> None:
        settings = default.settings
        self._editing = variants | {"": default}
        self._labelling = {name: _labelling(review) for name, review in self._editing.items()}
        self._switch = Switch(settings.log)
        self._assigner = Assigner(settings, self._switch) if settings.assigns_arms else None
        self._guard = Guard.at(settings.log) if settings.guard and settings.log else None
        self.spending = spending or Spending(settings.review_budget, settings.log)
        if settings.review_budget.cost_usd:
            # The agent's own model is known only once a request names it.
            models = (m for review in self.reviewers for m in review.parts.models.values())
            agents = (True, settings.actor.model)
            named = [m for m in models if (m.endpoint.borrows_key, m.endpoint.model) != agents]
            require_prices("review_budget.cost_usd", named)

    @property
    def reviewers(self) -> list[Review]:
        """The reviewer of each variant, or the default one if there is no variant."""
        named = [review for name, review in self._editing.items() if name]
        return named or [self._editing[""]]

    def settings_of(self, assignment: Assignment | None) -> Settings:
        """Return the settings of a conversation's variant."""
        variant = assignment.variant if assignment else ""
        return self._editing.get(variant, self._editing[""]).settings

    def assign(self, conversation_id: str | None, history: Iterable[Message]) -> ReviewPlan:
        """Say how to review the next turn. `history` is read only if there is no id."""
        conversation_id = None if conversation_id in (None, "") else safe_id(str(conversation_id))
        assignment = self._assigner.assign(conversation_id, history) if self._assigner else None
        arm, variant = (assignment.arm, assignment.variant) if assignment else ("edit", "")
        if self._guard:
            self._guard.look_if_due()
        labelling = self._labelling.get(variant, self._labelling[""])
        protector = _if_protective(self._editing.get(variant, self._editing[""]))
        labelled = ReviewPlan(
            conversation_id, labelling, self.spending, assignment, protector=protector
        )
        if arm == "skipped":
            return labelled._replace(unjudged="not_sampled")
        if cause := self.spending.obstacle(labelling.parts.models.values()):
            return labelled._replace(unjudged=cause)
        if arm == "control":
            return labelled
        if variant not in self._editing:
            return labelled._replace(reason_off=f"the variant {variant} is no longer configured")
        if reason := self._switch.reason_off(variant):
            return labelled._replace(reason_off=reason)
        return ReviewPlan(conversation_id, self._editing[variant], self.spending, assignment)


def _if_protective(review: Review) -> Review | None:
    settings = review.settings
    protects = settings.protected_tools or settings.text_actions.protected or settings.rules
    return review if protects and settings.mode == "edit" else None


def _labelling(review: Review) -> Review:
    if review.settings.mode == "observe":
        return review
    return Review(review.settings.model_copy(update={"mode": "observe"}), review.parts)
