"""Anthropic's messages and the Responses API's items, as OpenAI chat dicts."""

from typing import Any

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import ToolCall


def thinking(text: str) -> Json:
    """Make a content part for reasoning that the judge should see, but no edit can write back."""
    return {"type": "thinking", "thinking": text}


def text_part(text: str) -> Json:
    """Make a content part of plain text."""
    return {"type": "text", "text": text}


def function_tool(name: str, description: str | None, parameters: Json | None) -> Json:
    """Declare a tool in chat form."""
    function = {"name": name, "description": description or "", "parameters": parameters or {}}
    return {"type": "function", "function": function}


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
    """Translate a message. Its tool results each become a message, in front."""
    blocks = blocks_of(message["content"])
    chat: Json = {"role": message["role"], "content": anthropic_parts(blocks)}
    if calls := [block for block in blocks if block["type"] == "tool_use"]:
        chat["tool_calls"] = [ToolCall.of(c["name"], c["input"], c["id"]).to_chat() for c in calls]
    results = [
        {
            "role": "tool",
            "tool_call_id": block["tool_use_id"],
            "content": anthropic_parts(block.get("content")),
        }
        for block in blocks
        if block["type"] == "tool_result"
    ]
    return [*results, chat] if chat["content"] or not results else results


def _responses_parts(content: Any) -> list[Json]:
    if not isinstance(content, list):
        return [text_part(content if isinstance(content, str) else jsonio.encode(content).decode())]
    texts = (part.get("text", part.get("refusal")) for part in content)
    return [
        {"type": part.get("type")} if text is None else text_part(text)
        for part, text in zip(content, texts, strict=True)
    ]


def responses_tool(tool: Json) -> Json:
    """Translate a function tool. Any other kind stays as it is."""
    if tool["type"] != "function":
        return tool
    return function_tool(tool["name"], tool.get("description"), tool.get("parameters"))


def responses_input(request: Json) -> list[Json]:
    """Return a request's own items. Its input may be a bare text."""
    given = request.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def from_responses(items: list[Json]) -> list[Json]:
    """Join the items of each assistant turn into one message."""
    messages: list[Json] = []

    def turn() -> Json:
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": []})
        return messages[-1]

    for item in items:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "message" and item["role"] != "assistant":
            messages.append({"role": item["role"], "content": _responses_parts(item["content"])})
        elif kind == "message":
            turn()["content"] += _responses_parts(item["content"])
        elif kind == "reasoning":
            parts = item.get("content") or item.get("summary") or ()
            turn()["content"] += [thinking(part["text"]) for part in parts]
        elif kind.endswith("_output"):
            output = _responses_parts(item.get("output", ""))
            messages.append(
                {"role": "tool", "tool_call_id": item.get("call_id"), "content": output}
            )
        elif "call_id" in item:
            arguments = item.get("arguments", item.get("input", item.get("action")))
            call = {"id": item["call_id"], "name": item.get("name", kind), "arguments": arguments}
            turn().setdefault("tool_calls", []).append(ToolCall.from_chat(call).to_chat())
    return messages
