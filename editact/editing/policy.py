"""Validating a revision against the tools and the settings."""

import json
import re

from editact.config.settings import ReviewSettings
from editact.core.decisions import Decision, Revision, Step, Verdict
from editact.core.jsonio import Json
from editact.core.messages import ANSWER_TOOL, Message, ToolCall
from editact.core.schemas import call_problem, find_tool
from editact.editing.compose import is_rewrite
from editact.editing.rules import Rules
from editact.editing.text_mode import TextMode
from editact.transcript import Facts
from editact.transcript.actions import matches, names_tool, plain_arguments

_MENTION_OF_REVIEW = re.compile(
    r"\bthe (?P<role>judge|reviser|world model)\b"
    r"|\b(?:judged|flagged|labell?ed|marked|deemed)(?: as)? [\"'`]?(?P<label>noisy)\b"
    r"|\b(?P<adjective>noisy) (?:action|call|turn|step|proposal|candidate)\b"
    r"|\b(?:rejected|original|dropped) (?P<draft>proposal)\b"
    r"|\b(?P<phrase>rejected (?:turn|action|call))\b"
    r"|<(?P<tag>action_type|your_role|agent_turn|failed_check)[ >]",
    re.IGNORECASE,
)


class Policy:
    """The settings that limit a revision, applied to a step."""

    def __init__(self, settings: ReviewSettings) -> None:
        self._settings = settings
        self.text, self.rules = TextMode(settings.text_actions), Rules(settings.rules)

    def facts(self, step: Step) -> Facts:
        """Return a step's facts, which are read once."""
        return step.derive(self._read_facts)

    def _read_facts(self, step: Step) -> Facts:
        return Facts.of(step, self._settings)

    def broken_rules(self, step: Step) -> dict[int | None, Verdict]:
        """Return a verdict for each call that breaks a rule, or under None for a turn of text."""
        return dict(step.derive(self._apply_rules)) if self.rules else {}

    def _apply_rules(self, step: Step) -> dict[int | None, Verdict]:
        return self.rules.verdicts(self.facts(step))

    def is_protected(self, name: str, step: Step) -> bool:
        """Whether a revision must leave calls to this tool alone."""
        if any(tool.protected and tool.name == name for tool in step.tools):
            return not matches(name, self._settings.read_only_tools, prefixed=True)
        if not (named := [n for n in self._settings.protected_tools if names_tool(name, n)]):
            return False
        is_excepted = matches(name, self._settings.read_only_tools, prefixed=True)
        return any(not is_excepted or "*" not in pattern for pattern in named)

    def is_protected_call(self, call: ToolCall, step: Step) -> bool:
        """Whether a call is to a protected tool, or fits `text_actions.protected`."""
        return self.is_protected(call.name, step) or self.text.is_protected(plain_arguments(call))

    def guards(self, step: Step) -> bool:
        """Whether the proposal is protected or breaks a rule, and so is judged in any case."""
        return self.protects(step) or bool(self.broken_rules(step))

    def protects(self, step: Step) -> bool:
        """Whether any of the proposal's actions is protected."""
        written = self.text.actions(step.proposal.text) if self.text.applies(step) else []
        calls = (self.is_protected_call(call, step) for call in step.proposal.calls)
        return any(calls) or any(map(self.text.is_protected, written))

    def is_exempt(self, call: ToolCall, step: Step) -> bool:
        """Whether a call is to one of the `exempt_tools`, and is not protected."""
        exempt = matches(call.name, self._settings.exempt_tools)
        return exempt and not self.is_protected_call(call, step)

    def may_not_end_with(self, tool: str) -> bool:
        """Whether this tool would end the run, though revisions may not."""
        return not self._settings.revise_to_finish and matches(tool, self._settings.finish_tools)

    def limits(self, step: Step) -> Json:
        """Return the limits as variables for a prompt."""
        names, patterns = [tool.name for tool in step.tools], self._settings.text_actions
        return {
            "protected": tuple(name for name in names if self.is_protected(name, step)),
            "forbidden_endings": tuple(filter(self.may_not_end_with, names)),
            "may_reply": self._settings.revise_to_reply and not step.structured,
            "action_pattern": _source(patterns.action) if self.text.applies(step) else "",
            "finish_pattern": "" if self._settings.revise_to_finish else _source(patterns.finish),
            "protected_pattern": _source(patterns.protected),
        }

    def to_hold(self, step: Step, judged: Decision) -> list[str]:
        """Describe each protected action of the proposal that was judged noisy."""
        noisy = _noisy_calls(step, judged)
        written = self.text.actions(step.proposal.text) if self.text.applies(step) else []
        answers = {tool.name for tool in step.tools if tool.chat.get("type") == ANSWER_TOOL}
        calls = [
            call
            for call in noisy
            if self.is_protected_call(call, step) and call.name not in answers
        ]
        return [
            *map(in_words, calls),
            *(json.dumps(action) for action in written if self.text.is_protected(action)),
        ]

    def problem(
        self, revision: Revision, step: Step, judged: Decision, strict: bool = True
    ) -> str | None:
        """Say why a revision is invalid, or return None.

        Unless `strict`, it may speak of the review, and repeat a call that was not itself revised.
        """
        if strict and (word := mention_of_review(f"{revision.reasoning}\n{revision.reply}", step)):
            return f"it speaks of the review ({word!r})"
        if revision.call is not None:
            return self._call_problem(revision.call, step, judged, strict)
        if judged.is_by_checks and len(_noisy_calls(step, judged)) < len(step.proposal.calls):
            return "it makes no call, and the turn's other calls must stay"
        if not revision.reply.strip():
            return "it is empty"
        if self.text.applies(step) and (actions := self.text.actions(revision.reply)):
            return self._text_problem(actions, step)
        if not self._settings.revise_to_reply:
            lack = "holds no well-formed action" if self.text.applies(step) else "makes no call"
            return f"it {lack}, and revise_to_reply is off"
        if step.structured:
            return "it is prose, and the request asks for a structured reply"
        return "it makes no call, against tool_choice" if _read_tool_choice(step)[0] else None

    def _text_problem(self, actions: list[str], step: Step) -> str | None:
        if len(actions) > 1:
            return f"it holds {len(actions)} actions"
        if self.text.finishes(actions[0]) and not self._settings.revise_to_finish:
            return "it ends the run, and revise_to_finish is off"
        if self.text.is_protected(actions[0]):
            return "its action is protected"
        earlier = (
            self.text.actions(m.text) for m in reversed(step.history) if m.role == "assistant"
        )
        return "it only repeats the last action" if actions[0] in next(earlier, []) else None

    def _call_problem(
        self, call: ToolCall, step: Step, judged: Decision, strict: bool
    ) -> str | None:
        if problem := _tool_problem(call, step):
            return problem
        if (allowed := _read_tool_choice(step)[1]) is not None and call.name not in allowed:
            return f"it calls {call.name}, against tool_choice"
        finishes = self.text.finishes(plain_arguments(call)) and not self._settings.revise_to_finish
        if finishes or self.may_not_end_with(call.name):
            return f"it ends the run with {call.name}, and revise_to_finish is off"
        approved = any(map(call.same_as, step.proposal.calls))
        approved &= not any(map(call.same_as, _noisy_calls(step, judged)))
        if self.is_protected_call(call, step) and not approved:
            return f"it calls the protected tool {call.name}"
        last = next((message for message in reversed(step.history) if message.calls), None)
        if last and (strict or is_rewrite(last)) and any(map(call.same_as, last.calls)):
            return "it only repeats the last call"
        return None


def in_words(call: ToolCall) -> str:
    """Describe a call for a person who should not have to read JSON."""
    given = _spelled_out(call.values or {})
    return f"{call.name} ({' '.join(given.replace('`', '').split())[:300]})" if given else call.name


def _spelled_out(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_spelled_out(each)}" for key, each in value.items())
    return " and ".join(map(_spelled_out, value)) if isinstance(value, list) else str(value)


def _tool_problem(call: ToolCall, step: Step) -> str | None:
    tool = find_tool(call.name, step.tools)
    if tool and tool.is_custom:
        return f"its input to {call.name} is empty" if call.values == {} else None
    if tool and not tool.is_function:
        return f"{call.name} is not a tool that the agent runs"
    return call_problem(call, step.tools)


def flagged_calls(proposal: Message, judged: Decision) -> list[int]:
    """Return the positions of the noisy calls."""
    return list(flags_of(proposal, judged))


def flags_of(proposal: Message, judged: Decision) -> dict[int, Verdict]:
    """Return each noisy call's verdict, by its position. A single verdict applies to all calls."""
    calls, verdicts = proposal.calls, judged.verdicts
    each = verdicts if len(verdicts) == len(calls) else verdicts[:1] * len(calls)
    return {position: verdict for position, verdict in enumerate(each) if verdict.label == "noisy"}


def _noisy_calls(step: Step, judged: Decision) -> list[ToolCall]:
    return [step.proposal.calls[position] for position in flagged_calls(step.proposal, judged)]


def mention_of_review(text: str, step: Step) -> str | None:
    """Return any mention of the review in a revision, unless the history uses that word too."""
    for found in _MENTION_OF_REVIEW.finditer(text):
        word = re.compile(rf"(?<![a-z]){found[found.lastgroup or 0]}(?![a-z])", re.IGNORECASE)
        if not any(word.search(message.text) for message in step.history):
            return found[0]
    return None


def _source(pattern: re.Pattern[str] | None) -> str:
    return pattern.pattern if pattern else ""


def _read_tool_choice(step: Step) -> tuple[bool, set[str] | None]:
    """Read `tool_choice`: whether a call is required, and the tools allowed if not all are."""
    choice = step.tool_choice
    if not isinstance(choice, dict):
        return choice in ("required", "any"), set() if choice == "none" else None
    subset = choice.get("allowed_tools", choice)
    named = subset.get("tools", [choice])
    names = {(tool.get("function") or tool.get("custom") or tool).get("name") for tool in named}
    return subset.get("mode", "required") == "required", names
