"""The Responses API's items, converted to OpenAI chat dicts."""

from typing import Any

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import ToolCall
from editact.formats.parts import function_tool, text_part, thinking, tool_message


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
    """Return a request's `input` as a list of items. It may be given as a string."""
    items = request.get("input") or []
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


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
            messages.append(tool_message(item.get("call_id"), output))
        elif "call_id" in item:
            arguments = item.get("arguments", item.get("input", item.get("action")))
            call = {"id": item["call_id"], "name": item.get("name", kind), "arguments": arguments}
            turn().setdefault("tool_calls", []).append(ToolCall.from_chat(call).to_chat())
    return messages
