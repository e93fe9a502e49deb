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
from editact.formats.responses import from_responses, responses_tool
from editact.integrations.http.wire import responses_state
from editact.integrations.http.wire.base import OURS, Asked, Wire, typed_event
from editact.integrations.http.wire.responses_state import items_of
from editact.integrations.http.wire.responses_stream import ResponseAssembler, response_events
from editact.models.sse import Event

_PLAIN_ITEMS = {"message", "reasoning", "function_call", "custom_tool_call"}


class ResponsesWire(Wire):
    """Tool types and items that are not known here pass through as they are."""

    route = "/responses"

    def read(self, request: Json) -> Asked:
        """Translate a request."""
        instructions = request.get("instructions")
        messages = [{"role": "system", "content": instructions}] if instructions else []
        tools = [responses_tool(tool) for _, tool in _tools(request)]
        choice = request.get("tool_choice")
        if isinstance(choice, dict) and choice.get("type") == "function":
            choice = {"type": "function", "function": {"name": choice["name"]}}
        elif isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            named = [
                {"type": "function", "function": {"name": t.get("name")}} for t in choice["tools"]
            ]
            choice = {
                "type": "allowed_tools",
                "allowed_tools": {"mode": choice["mode"], "tools": named},
            }
        structured = ((request.get("text") or {}).get("format") or {}).get("type", "text") != "text"
        return Asked(messages + from_responses(items_of(request)), tools, choice, structured)

    def proposals(self, request: Json, reply: Json) -> dict[int, Json]:
        """Return the output as one turn, if it is complete."""
        if reply.get("status") not in ("completed", None):
            return {}
        turns = from_responses([item for item in reply["output"] if item["type"] in _PLAIN_ITEMS])
        return {0: turns[-1]} if turns else {}

    def usage(self, reply: Json) -> Usage:
        """Read what the reply cost."""
        used = reply.get("usage") or {}
        return Usage(
            calls=1,
            prompt_tokens=used.get("input_tokens") or 0,
            cached_tokens=(used.get("input_tokens_details") or {}).get("cached_tokens") or 0,
            completion_tokens=used.get("output_tokens") or 0,
        )

    def edited(self, request: Json, reply: Json, position: int, turn: Json, opened: bool) -> Json:
        """Replace every item."""
        message, output = Message.from_chat(turn), []
        if message.calls and message.reasoning and not message.text:
            summary = [{"type": "summary_text", "text": message.reasoning}]
            output.append(_item("reasoning", "rs", summary=summary))
        if message.text:
            part: Json = {"type": "output_text", "text": message.text, "annotations": []}
            part = {"type": "refusal", "refusal": message.text} if turn.get("refusal") else part
            output.append(_item("message", "msg", role="assistant", content=[part]))
        for call in message.calls:
            item = _item(
                "function_call", "fc", call_id=call.id, name=call.name, arguments=call.arguments
            )
            space = next(space for space, tool in _tools(request) if tool.get("name") == call.name)
            output.append(item | ({"namespace": space} if space else {}))
        kept = {key: value for key, value in reply.items() if key != "output_text"}
        return responses_state.carrying(request, kept | {"output": output}, opened)

    def assembler(self) -> ResponseAssembler:
        """Start on a stream."""
        return ResponseAssembler()

    def events(self, reply: Json) -> Iterator[Event]:
        """Write a whole reply as a stream."""
        return response_events(reply)

    def keepalive(self, first: Event | None) -> tuple[list[Event], Event | None]:
        """Create the response, which holds no output yet, and say that it is in progress."""
        created = jsonio.decode(first.data) if first and first.data.startswith(b"{") else {}
        if first is None or created.get("type") != "response.created":
            return [], None
        fields = {
            "response": created["response"],
            "sequence_number": created.get("sequence_number", 0),
        }
        return [first], typed_event("response.in_progress", **fields)

    def may_open(self, request: Json, prose_is_possible: bool) -> bool:
        """The opening fixes the response's id, and prose has no other id that comes back."""
        return not (prose_is_possible and responses_state.may_be_recalled(request))

    def locked(self, request: Json, reply: Json, cautious: bool) -> str:
        """Say why the turn must stay as it is."""
        if other := {item["type"] for item in reply["output"]} - _PLAIN_ITEMS:
            return f"the turn holds an item that only the provider can write ({min(other)})"
        return responses_state.locked(request, cautious)

    def outgoing(self, request: Json, upstream: str) -> Json:
        """Spell out what an edit left that the server does not know."""
        return responses_state.spelled_out(request)

    def error_event(self, message: str) -> Event:
        """Word an error that ends a stream. The SDK raises only if there is an `error` in it."""
        fields = {"code": "server_error", "message": message, "param": None, "sequence_number": 0}
        return typed_event("error", **fields, **self.error(502, message))


def _item(kind: str, prefix: str, **fields: Any) -> Json:
    return {
        "type": kind,
        "id": f"{prefix}_{OURS}{secrets.token_hex(12)}",
        "status": "completed",
    } | fields


def _tools(request: Json) -> Iterator[tuple[str | None, Json]]:
    """Yield each tool with its namespace."""
    for tool in request.get("tools") or ():
        if tool["type"] == "namespace":
            yield from ((tool["name"], inner) for inner in tool.get("tools") or ())
        else:
            yield None, tool
