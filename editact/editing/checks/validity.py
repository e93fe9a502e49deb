"""Checks for a step that the agent's own tools would refuse."""

from editact.core.decisions import Step
from editact.core.messages import ToolCall
from editact.core.schemas import call_problem, can_check, find_tool, without_nulls
from editact.editing.checks.context import Context


def unknown_tool(context: Context) -> str | None:
    """Flag a call to a tool that is not on offer."""
    return _fault(context, of_a_known_tool=False)


def invalid_arguments(context: Context) -> str | None:
    """Flag a call whose arguments are not JSON, or break the tool's schema."""
    return _fault(context, of_a_known_tool=True)


def _fault(context: Context, of_a_known_tool: bool) -> str | None:
    action, step = context.action, context.step
    if action is None or not step.proposal.calls:
        return None
    is_known = find_tool(action.call.name, step.tools) is not None
    return cannot_run(action.call, step) if is_known == of_a_known_tool else None


def malformed_action(context: Context) -> str | None:
    """Flag a message with a number of text actions that the agent refuses."""
    step, text = context.step, context.policy.text
    if step.proposal.calls or not (
        text.applies(step) and context.settings.text_actions.exactly_one
    ):
        return None
    actions = len(text.actions(step.proposal.text))
    # With no earlier match, the pattern may be what is wrong.
    if actions == 1 or not any(text.actions(message.text) for message in step.history):
        return None
    return f"the message holds {actions} well-formed actions, and the agent takes exactly one"


def cannot_run(call: ToolCall, step: Step) -> str | None:
    """Say why a call certainly cannot run, if it cannot."""
    tool = find_tool(call.name, step.tools)
    if tool is None:
        # A log may lack its tools, and a provider's tool may stand for an MCP server's.
        complete = step.tools and all(t.is_function or t.is_custom for t in step.tools)
        return call_problem(call, step.tools) if complete else None
    problem = call_problem(call, step.tools) if tool.is_function else None
    if problem and can_check(call, tool) and call_problem(without_nulls(call), step.tools):
        return problem
    return None
