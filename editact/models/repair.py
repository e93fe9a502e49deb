"""Repairing the replies of models that EditAct itself called. A user's agent's stay as they are."""

import re
from collections.abc import Sequence

from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall, ToolSpec, reasoning_field
from editact.core.schemas import find_tool, unwrap
from editact.formats.call_ids import new_call_id
from editact.formats.recovery import recover_calls

_OPEN_FENCE = re.compile(r"```[\w.-]+\Z")


def with_prefill(message: Message, prefill: str) -> Message:
    """Put a prefill before its continuation, unless the server repeated or ignored it."""
    text, prefill = message.text, prefill.rstrip()
    if message.calls or text.split(maxsplit=1)[:1] == prefill.split(maxsplit=1)[:1]:
        return message
    whole = f"{prefill}\n{text.lstrip()}" if _OPEN_FENCE.search(prefill) else prefill + text
    return Message.from_chat(message.chat | {"content": whole})


def with_recovered_calls(message: Message, tools: Sequence[ToolSpec]) -> Message:
    """Move calls that were left in the text, or at the end of the reasoning, to `tool_calls`."""
    if message.calls or not tools:
        return message
    field = reasoning_field(message.chat)
    text, calls = recover_calls(message.text, tools)
    reasoning = message.reasoning
    ends_in_call = reasoning.rstrip().endswith(("</tool_call>", "</function>"))
    if not calls and (ends_in_call or not text.strip()):
        reasoning, calls = recover_calls(reasoning, tools)
    if not calls:
        return message
    if not field and reasoning:
        text = f"<think>{reasoning}</think>{text}"
    moved = {"content": text or None, "tool_calls": [call.to_chat() for call in calls]}
    return Message.from_chat(message.chat | moved | ({field: reasoning} if field else {}))


def with_sound_calls(
    message: Message, tools: Sequence[ToolSpec], history: Sequence[Message], id_style: str
) -> Message:
    """Give each call a unique id, and arguments of the types that its schema names."""
    calls: list[Json] = []
    for index, call in enumerate(message.calls):
        typed = unwrapped(call, tools)
        call_id = call.id
        if not call_id or any(call_id == other.id for other in message.calls[:index]):
            call_id = new_call_id(call.name, history, call.id, id_style, index)
        repaired = ToolCall(name=call.name or "unreadable", arguments=typed.arguments, id=call_id)
        calls.append(message.chat["tool_calls"][index] | repaired.to_chat())
    if calls == (message.chat.get("tool_calls") or []):
        return message
    return Message.from_chat(message.chat | {"tool_calls": calls})


def unwrapped(call: ToolCall, tools: Sequence[ToolSpec]) -> ToolCall:
    """Undo one layer of JSON-in-a-string, where the tool's schema takes no string.

    A custom tool that was offered as a function gets the text of its one argument.
    """
    tool = find_tool(call.name, tools)
    if tool is None or call.values is None:
        return call
    if tool.is_custom:
        text = call.values.get("input") if len(call.values) == 1 else None
        return call.changed(arguments=text) if isinstance(text, str) else call
    values = unwrap(call.values, tool.parameters)
    if values == call.values and call.arguments.lstrip().startswith("{"):
        return call
    return ToolCall.of(call.name, values, call.id)
