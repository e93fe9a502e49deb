"""Checks for an action that cannot succeed."""

import re
from collections.abc import Sequence

from editact.core.messages import Message, ToolCall, ToolSpec
from editact.core.schemas import call_problem, can_check, find_tool, without_nulls
from editact.editing.checks import error_of, quoted, siblings_before
from editact.transcript import Action, Facts
from editact.transcript.actions import calls_in
from editact.transcript.facts import LATEST_ACTIONS

_NOT_FOUND = re.compile(r"command not found: ([\w.+-]+)|([\w.+-]+): (?:command )?not found")
_FIRST_WORD = re.compile(r"\s*([\w.+-]+)")
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smh]?)")


def unknown_tool(facts: Facts, action: Action | None) -> str | None:
    """Flag a call to a tool that is not on offer."""
    if action and facts.proposal.calls and not find_tool(action.call.name, facts.tools):
        return cannot_run(action.call, facts.tools)
    return None


def invalid_arguments(facts: Facts, action: Action | None) -> str | None:
    """Flag a call whose arguments are not JSON, or break the tool's schema."""
    if action and facts.proposal.calls and find_tool(action.call.name, facts.tools):
        return cannot_run(action.call, facts.tools)
    return None


def malformed_action(facts: Facts, action: Action | None) -> str | None:
    """Flag a message with a number of text actions that the agent refuses."""
    patterns, number = facts.text_actions, len(facts.proposed)
    if facts.proposal.calls or facts.tools or not patterns.exactly_one or number == 1:
        return None
    # With no earlier match, the pattern may be what is wrong.
    if not any(calls_in(message, patterns.action) for message in facts.history):
        return None
    return f"the message holds {number} well-formed actions, and the agent takes exactly one"


def missing_program(facts: Facts, action: Action | None) -> str | None:
    """Flag a command that starts with a program which was not found, with nothing changed since."""
    if not (action and (word := _FIRST_WORD.match(action.command or ""))):
        return None
    latest = facts.history[-2 * LATEST_ACTIONS :]
    if word[1] not in "".join([message.derive(_lines_with_not_found) for message in latest]):
        return None  # Quicker than parsing it, and reading each action.
    if not action.commands or siblings_before(facts, action):
        return None
    first, *others = action.commands
    is_probe = any(each.is_conditional for each in others) or ";" in str(action)
    starts = first.program and str(action).lstrip().startswith(first.program)
    if not starts or (is_probe and not first.sets_status):
        return None
    for earlier in facts.recent:
        found = _NOT_FOUND.search(error_of(earlier))
        if _may_have_installed(earlier):
            return None
        if found and first.program in found.groups():
            return (
                f"{quoted(earlier)} failed with {quoted(found[0])}, and nothing was installed since"
            )
    return None


def wait_past_timeout(facts: Facts, action: Action | None) -> str | None:
    """Flag a sleep as long as its own time limit, or one that stopped another."""
    if not (action and "sleep" in (action.command or "")):
        return None  # Quicker than parsing it.
    if action.in_background or not (seconds := _sleeps(action)):
        return None
    if action.timeout_sec and seconds >= action.timeout_sec:
        return (
            f"{quoted(action)} sleeps for {seconds:g} s, and its limit is {action.timeout_sec:g} s"
        )
    for earlier in facts.actions:
        if _options(earlier) != _options(action) or not earlier.result:
            continue
        if limit := earlier.result.timeout_sec:
            stopped = f"{quoted(earlier)} was stopped after {limit:g} s"
            return f"{stopped}, and this sleeps for {seconds:g} s" if seconds >= limit else None
        if _sleeps(earlier) >= seconds:
            return None
    return None


def cannot_run(call: ToolCall, tools: Sequence[ToolSpec]) -> str | None:
    """Say why a call certainly cannot run, if it cannot."""
    tool = find_tool(call.name, tools)
    if tool is None:
        # A log may lack its tools, and a provider's tool may stand for an MCP server's.
        complete = tools and all(t.is_function or t.is_custom for t in tools)
        return call_problem(call, tools) if complete else None
    problem = call_problem(call, tools) if tool.is_function else None
    if problem and can_check(call, tool) and call_problem(without_nulls(call), tools):
        return problem
    return None


def _lines_with_not_found(message: Message) -> str:
    if message.role == "assistant" or "not found" not in message.text:
        return ""
    return "\n".join(line for line in message.text.split("\n") if "not found" in line)


def _may_have_installed(action: Action) -> bool:
    """Whether it may have put a program on the path. One command that failed has not."""
    acting = [c for c in action.commands if c.effect != "read" and c.program != "sudo"]
    is_failure = action.outcome == "failed" and len({each.program for each in acting}) <= 1
    return action.effect != "read" and not is_failure


def _sleeps(action: Action) -> float:
    """Return the seconds for which a command is sure to sleep."""
    sure = (c for c in action.commands if not (c.is_conditional or c.in_background))
    given = (_DURATION.fullmatch(a) for c in sure if c.program == "sleep" for a in c.arguments)
    return sum(float(each[1]) * {"m": 60, "h": 3600}.get(each[2], 1) for each in given if each)


def _options(action: Action) -> object:
    """Return the tool and all that it was given beside the command, such as a time limit."""
    given = action.arguments if isinstance(action.arguments, dict) else {"": action.call.arguments}
    return action.call.name, {k: v for k, v in given.items() if k not in ("command", "cmd")}
