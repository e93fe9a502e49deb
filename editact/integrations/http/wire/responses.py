"""OpenAI's Responses.

The server refuses a reasoning item without its partner, so an edit replaces the whole output and
reuses none of its ids.
"""

import secrets
from collections.abc import Iterator
from typing import Any

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.usage import Usage
from editact.formats.parts import named_choice
from editact.formats.responses import from_responses, responses_tool
from editact.formats.sse import Event
from editact.integrations.http.wire.base import ChatRequest, Wire, typed_event
from editact.integrations.http.wire.responses_state import (
    ID_MARK,
    embed_history,
    expand_ids,
    items_of,
    may_be_referenced,
    stored_state_lock,
)
from editact.integrations.http.wire.responses_stream import ResponseAssembler, response_events

_PLAIN_ITEMS = {"message", "reasoning", "function_call", "custom_tool_call"}


class ResponsesWire(Wire):
    """Tool types and items that are not known here pass through as they are."""

    route = "/responses"
    assembler = ResponseAssembler
    events = staticmethod(response_events)

    def parse_request(self, request: Json) -> ChatRequest:
        instructions = request.get("instructions")
        messages = [{"role": "system", "content": instructions}] if instructions else []
        tools = [responses_tool(tool) for _, tool in _tools(request)]
        choice = request.get("tool_choice")
        if isinstance(choice, dict) and choice.get("type") == "function":
            choice = named_choice(choice["name"])
        elif isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            named = [named_choice(tool.get("name")) for tool in choice["tools"]]
            allowed = {"mode": choice["mode"], "tools": named}
            choice = {"type": "allowed_tools", "allowed_tools": allowed}
        structured = ((request.get("text") or {}).get("format") or {}).get("type", "text") != "text"
        return ChatRequest(messages + from_responses(items_of(request)), tools, choice, structured)

    def proposals(self, request: Json, reply: Json) -> dict[int, Json]:
        if reply.get("status") not in ("completed", None):
            return {}
        turns = from_responses([item for item in reply["output"] if item["type"] in _PLAIN_ITEMS])
        return {0: turns[-1]} if turns else {}

    def usage(self, reply: Json) -> Usage:
        used = reply.get("usage") or {}
        return Usage(
            calls=1,
            prompt_tokens=used.get("input_tokens") or 0,
            cached_tokens=(used.get("input_tokens_details") or {}).get("cached_tokens") or 0,
            completion_tokens=used.get("output_tokens") or 0,
        )

    def replace_turn(
        self, request: Json, reply: Json, position: int, turn: Json, started: bool
    ) -> Json:
        message, output = Message.from_chat(turn), []
        if message.calls and message.reasoning and not message.text:
            summary = [{"type": "summary_text", "text": message.reasoning}]
            output.append(_item("reasoning", "rs", summary=summary))
        if message.text:
            part: Json = {"type": "output_text", "text": message.text, "annotations": []}
            part = {"type": "refusal", "refusal": message.text} if turn.get("refusal") else part
            output.append(_item("message", "msg", role="assistant", content=[part]))
        for call in message.calls:
            item = _item("function_call", "fc", call_id=call.id, **call.to_chat()["function"])
            space = next(space for space, tool in _tools(request) if tool.get("name") == call.name)
            output.append(item | ({"namespace": space} if space else {}))
        kept = {key: value for key, value in reply.items() if key != "output_text"}
        return embed_history(request, kept | {"output": output}, started)

    def keepalive(self, first: Event | None) -> tuple[list[Event], Event | None]:
        """Start the stream with `response.created`, which holds no output."""
        created = jsonio.decode(first.data) if first and first.data.startswith(b"{") else {}
        if first is None or created.get("type") != "response.created":
            return [], None
        fields = {"sequence_number": created.get("sequence_number", 0)}
        return [first], typed_event("response.in_progress", response=created["response"], **fields)

    def may_start_stream(self, request: Json, prose_is_possible: bool) -> bool:
        """Starting fixes the response's id, and a turn with no call has no other id to embed in."""
        return not (prose_is_possible and may_be_referenced(request))

    def locked(self, request: Json, reply: Json, strict: bool) -> str:
        if other := {item["type"] for item in reply["output"]} - _PLAIN_ITEMS:
            return f"the turn holds an item that only the provider can write ({min(other)})"
        return stored_state_lock(request, strict)

    def upstream_request(self, request: Json, upstream: str) -> Json:
        return expand_ids(request)

    def error_event(self, message: str) -> Event:
        """The SDK raises only if the event also has an `error` field."""
        fields = {"code": "server_error", "message": message, "param": None, "sequence_number": 0}
        return typed_event("error", **fields, **self.error(502, message))


def _item(kind: str, prefix: str, **fields: Any) -> Json:
    item_id = f"{prefix}_{ID_MARK}{secrets.token_hex(12)}"
    return {"type": kind, "id": item_id, "status": "completed", **fields}


def _tools(request: Json) -> Iterator[tuple[str | None, Json]]:
    """Yield each tool with its namespace."""
    for tool in request.get("tools") or ():
        if tool["type"] == "namespace":
            yield from ((tool["name"], inner) for inner in tool.get("tools") or ())
        else:
            yield None, tool
