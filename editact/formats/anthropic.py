"""Anthropic's messages, converted to OpenAI chat dicts."""

from typing import Any

from editact.core.jsonio import Json
from editact.core.messages import ToolCall
from editact.formats.parts import text_part, thinking, tool_message


def blocks_of(content: Any) -> list[Json]:
    """Return Anthropic content as a list of blocks."""
    return [text_part(content)] if isinstance(content, str) else list(content or ())


def anthropic_parts(content: Any) -> list[Json]:
    """Keep text and thinking. Of anything else, such as an image, keep only its kind."""
    parts = []
    for block in blocks_of(content):
        if block["type"] == "thinking":
            parts.append(thinking(block.get("thinking") or ""))
        elif block["type"] not in ("tool_use", "tool_result", "redacted_thinking"):
            parts.append(text_part(block["text"]) if "text" in block else {"type": block["type"]})
    return parts


def from_anthropic(message: Json) -> list[Json]:
    """Convert a message. Each tool result in it becomes a separate message, placed first."""
    blocks = blocks_of(message["content"])
    chat: Json = {"role": message["role"], "content": anthropic_parts(blocks)}
    if calls := [block for block in blocks if block["type"] == "tool_use"]:
        chat["tool_calls"] = [ToolCall.of(c["name"], c["input"], c["id"]).to_chat() for c in calls]
    results = [
        tool_message(block["tool_use_id"], anthropic_parts(block.get("content")))
        for block in blocks
        if block["type"] == "tool_result"
    ]
    return [*results, chat] if chat["content"] or not results else results
