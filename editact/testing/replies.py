"""The replies that a `ScriptedServer`'s scripts are made of."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall


@dataclass(frozen=True)
class Raw:
    """An HTTP reply that is sent as it is, for errors, odd servers and other protocols.

    Attributes:
        body: JSON data, or bytes.
        status: The HTTP status.
        headers: More response headers.
        events: A stream to send in place of `body`. Each item is one event's JSON data or bytes.
    """

    body: Any = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    events: Iterable[Any] | None = None


def say(text: str, **fields: Any) -> Json:
    """Make an assistant turn with no tool call.

    Args:
        text: Its content.
        **fields: More fields of the message, such as `reasoning_content`.

    Returns:
        The message, as an OpenAI chat dict.
    """
    return Message.of("assistant", text, **fields).chat


def call(
    tool: str, arguments: Mapping[str, Any] | None = None, thought: str = "", **fields: Any
) -> Json:
    """Make an assistant turn that calls one tool.

    Args:
        tool: The tool's name.
        arguments: The call's arguments.
        thought: The turn's content.
        **fields: More fields of the message, such as `reasoning_content`.

    Returns:
        The message, as an OpenAI chat dict. Its call has a random id.
    """
    tool_call = ToolCall.of(tool, arguments or {}, id=f"call_{secrets.token_hex(6)}")
    return Message.of("assistant", thought, [tool_call], **fields).chat


def verdict(label: str, reason: str = "") -> Json:
    """Make the reply of an `llm` judge.

    Args:
        label: `critical`, `exploratory` or `noisy`.
        reason: The text before the label.

    Returns:
        The message, as an OpenAI chat dict.
    """
    return say(f"{reason}\n<action_type>{label}</action_type>".strip())
