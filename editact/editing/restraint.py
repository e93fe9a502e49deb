"""When a noisy turn is labelled but not rewritten. All counts are read from the history."""

from itertools import takewhile

from editact.config.settings import Settings
from editact.core.decisions import Step
from editact.core.jsonio import Json
from editact.editing import marks
from editact.editing.checks.context import contexts_of
from editact.editing.policy import Policy, matches

REWRITES_BEFORE_GIVING_UP = 3


class Restraint:
    """Applies the caps on rewrites and `exempt_tools`, and lets an agent give up."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._policy = settings, Policy(settings)
        self._capped = (settings.max_rewrites, settings.max_rewrites_in_a_row) != (None, None)

    def is_exempt(self, step: Step, call: int | None) -> bool:
        """Return whether this call of the proposal is to one of the `exempt_tools`."""
        exempt = self._settings.exempt_tools
        return call is not None and matches(step.proposal.calls[call].name, exempt)

    def reason_to_keep(self, step: Step) -> str:
        """Say why a noisy turn must not be rewritten, or return an empty string."""
        settings, calls = self._settings, step.proposal.calls
        if exempt := [call.name for n, call in enumerate(calls) if self.is_exempt(step, n)]:
            return f"it also calls {exempt[0]}, which is in exempt_tools"
        can_act = step.functions or self._policy.text.applies(step) or settings.revise_to_reply
        if step.tools and not can_act:
            return "the request offers no tool that a revision could call"
        step = self._policy.text.with_observations(step)
        rewritten = [marks.is_rewrite(m) for m in reversed(step.history) if m.role == "assistant"]
        if (most := settings.max_rewrites) is not None and sum(rewritten) >= most:
            return f"the conversation has reached max_rewrites ({most})"
        in_a_row = sum(takewhile(bool, rewritten))
        if (most := settings.max_rewrites_in_a_row) is not None and in_a_row >= most:
            return f"the conversation has reached max_rewrites_in_a_row ({most})"
        latest = takewhile(lambda message: message.role != "user", reversed(step.history))
        since_user = sum(m.role == "assistant" and marks.is_rewrite(m) for m in latest)
        if since_user >= REWRITES_BEFORE_GIVING_UP and self._gives_up(step):
            return f"the agent gives up, after {since_user} rewrites"
        return ""

    def marked(self, message: Json, step: Step) -> Json:
        """Mark the turn that replaces the proposal. Its text is marked only if a count needs it."""
        step, message = self._policy.text.with_observations(step), marks.with_id_mark(message)
        return marks.with_text_mark(message) if self._capped or self._gives_up(step) else message

    def unmarked(self, step: Step) -> Json:
        """Return the proposal without a mark that the actor copied, which the caps would count.

        A turn with calls or reasoning may be signed, and so stays as it is.
        """
        turn = step.proposal
        may_change = self._settings.mode == "edit" and not (step.locked or turn.calls)
        return (marks.without_text_mark(turn) if may_change and not turn.reasoning else turn).chat

    def _gives_up(self, step: Step) -> bool:
        return any(each.gives_up for each in contexts_of(step, None, self._settings, self._policy))
