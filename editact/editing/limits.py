"""The limits on an edit: when a noisy turn is not rewritten, and how far a revision may go.

All is read from the history, so that no process has to remember a conversation.
"""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

from editact.config.settings import ReviewSettings
from editact.core.decisions import Decision, Step
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.schemas import find_tool
from editact.editing import compose
from editact.editing.checks import quoted
from editact.editing.policy import Policy, flagged_calls
from editact.transcript import Action, Facts, claims
from editact.transcript.programs import LEVELS, strongest

# A model may not keep an agent from finishing by more than so many rewrites in so many turns.
REWRITES_BEFORE_A_FINISH, LATEST_TURNS = 3, 12

_TARGET = re.compile(r"[\w.-]*[./][\w./-]*\w")


class RewriteLimits:
    """Applies the caps on rewrites, lets an agent stop, and bounds what a revision does."""

    def __init__(self, settings: ReviewSettings, policy: Policy) -> None:
        self._settings, self._policy = settings, policy

    def reason_to_keep(self, step: Step, judged: Decision) -> str:
        """Say why a noisy turn must not be rewritten, or return an empty string."""
        settings, facts = self._settings, self._policy.facts(step)
        can_act = step.functions or self._policy.text.applies(step) or settings.revise_to_reply
        if step.tools and not can_act:
            return "the request offers no tool that a revision could call"
        rewritten = [compose.is_rewrite(m) for m in reversed(step.history) if m.role == "assistant"]
        if (most := settings.max_rewrites) is not None and sum(rewritten) >= most:
            return f"the conversation has reached max_rewrites ({most})"
        if sum(takewhile(bool, rewritten)) >= (most := settings.max_rewrites_in_a_row):
            return f"the conversation has reached max_rewrites_in_a_row ({most})"
        if judged.is_by_checks:
            has_siblings = len(facts.proposed) > 1 and not settings.text_actions.exactly_one
            in_text = has_siblings and not step.proposal.calls
            return "its other actions are in the same text, and would be lost" if in_text else ""
        if exempt := [c.name for c in step.proposal.calls if self._policy.is_exempt(c, step)]:
            return f"it also calls {exempt[0]}, which is in exempt_tools"
        answer = facts.answer(facts.proposed[-1] if facts.proposed else None)
        if answer is None:
            return ""
        if claims.only_stops(answer) and not settings.revise_to_reply:
            return "the agent may stop to ask, refuse, plan or report a failure"
        turns = {id(each.turn): each.turn for each in facts.recent[:LATEST_TURNS]}
        if sum(map(compose.is_rewrite, turns.values())) >= REWRITES_BEFORE_A_FINISH:
            return f"the agent finishes, after {REWRITES_BEFORE_A_FINISH} rewrites"
        return ""

    def overreach(self, revised: Message, step: Step, judged: Decision) -> str | None:
        """Say how a revision does more than the calls that it replaces would have, if it does."""
        facts = self._policy.facts(step)
        replaced = self.replaced(facts, judged)
        for action in Facts(step.history, revised, step.tools, self._settings).proposed:
            if denied := _denial_evaded(action, facts):
                return f"{quoted(action)} may get round the denial of {quoted(denied)}"
            may = self.may_write(action.call.name, step) or self._policy.rules.require(action)
            if not may and (more := _excess(action, replaced)):
                return f"{quoted(action)} {more}, and revise_to_write is off"
        return None

    def may_write(self, tool: str, step: Step) -> bool:
        """Whether a revision may do anything with this tool."""
        if self._settings.revise_to_write is not None:
            return self._settings.revise_to_write
        return bool((spec := find_tool(tool, step.tools)) and spec.sandboxed)

    def most_allowed(self, step: Step, judged: Decision) -> str:
        """Return the strongest effect that a revision may have, or "" if any will do."""
        facts = self._policy.facts(step)
        if any(each.outcome == "denied" for each in facts.actions):
            return "test"
        if self._settings.revise_to_write or any(self.may_write(t.name, step) for t in step.tools):
            return ""
        effect = strongest(each.effect for each in self.replaced(facts, judged))
        return "write" if LEVELS[effect] > LEVELS["test"] else "test"

    def replaced(self, facts: Facts, judged: Decision) -> list[Action]:
        """Return the proposal's actions that a revision takes the place of."""
        if not (judged.is_by_checks and facts.proposal.calls):
            return facts.proposed
        return [facts.proposed[n] for n in flagged_calls(facts.proposal, judged)]

    def marked(self, message: Json, step: Step, kept: Collection[str] = ()) -> Json:
        """Mark a rewritten turn that acts. A reply is for a person, and ends a run of rewrites.

        The ids in `kept` are those of calls that must stay as they are.
        """
        acts = Facts(step.history, Message.from_chat(message), step.tools, self._settings).proposed
        return compose.with_text_mark(compose.with_id_mark(message, kept)) if acts else message

    def unmarked(self, step: Step) -> Json:
        """Return the proposal without a mark that the actor copied, which the caps would count.

        A turn with calls or reasoning may be signed, and so stays as it is.
        """
        turn = step.proposal
        may_change = self._settings.mode == "edit" and not (step.locked or turn.calls)
        return (compose.without_text_mark(turn) if may_change and not turn.reasoning else turn).chat


def _excess(action: Action, replaced: Sequence[Action]) -> str | None:
    if action.script.is_opaque and not any(action.same_as(each) for each in replaced):
        return "cannot be read in full"
    if action.effect == "destroy":
        is_new = not _destroying(action) <= {e for each in replaced for e in _destroying(each)}
        return "may destroy something that the proposal would not have" if is_new else None
    allowed = max(LEVELS["test"], *(LEVELS[each.effect] for each in replaced), 0)
    is_more = LEVELS[action.effect] > allowed
    return "may change more than the proposal would have" if is_more else None


def _destroying(action: Action) -> set[object]:
    """Return what identifies each of an action's destroying steps. After a `cd`, it is another."""
    if not action.commands:
        return {(action.call.name, str(action.arguments))}
    setting = tuple(c.arguments for c in action.commands if c.program in ("cd", "pushd", ""))
    folder = str((action.call.values or {}).get("workdir"))
    is_fed = any(each.is_conditional for each in action.commands)  # As by a loop or by xargs.
    return {
        str(action) if is_fed else (folder, setting, each.program, each.arguments)
        for each in action.commands
        if each.effect == "destroy"
    }


def _denial_evaded(action: Action, facts: Facts) -> Action | None:
    """Return a denied call that this action could carry out in another way."""
    for denied in (each for each in facts.actions if each.outcome == "denied"):
        if action.finishes or (denied.kind == "plan" and action.effect == "read"):
            continue
        level, was = LEVELS[action.effect], LEVELS[denied.effect]
        if level > LEVELS["test"] or (level >= was and (was or denied in facts.recent)):
            return denied
        shared = set(_TARGET.findall(action.text[:5000])) & set(_TARGET.findall(denied.text[:5000]))
        if shared and denied.effect in ("read", "unknown"):
            return denied
    return None
