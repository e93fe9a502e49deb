"""Anthropic's Messages.

A signed thinking block is never edited or forged. A rewritten turn has none: its reasoning is text.
"""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import VOLATILE_LINE, Message
from editact.core.progress import warn_once
from editact.core.usage import Usage, read_anthropic_usage
from editact.formats.anthropic import anthropic_parts, blocks_of, from_anthropic
from editact.formats.parts import function_tool, text_part
from editact.integrations.http.wire.anthropic_stream import MessageAssembler, message_events
from editact.integrations.http.wire.base import Asked, Wire
from editact.models.sse import Event

_PLAIN_BLOCKS = {"text", "tool_use", "thinking", "redacted_thinking"}
_WANTS_THINKING = re.compile(
    r"expected `?thinking|start with a thinking block|`?thinking`? .{0,40}passed back", re.I
)
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
}


class AnthropicWire(Wire):
    """Also what vLLM, llama.cpp and other providers serve at `/v1/messages`."""

    route = "/messages"

    def read(self, request: Json) -> Asked:
        """Translate a request. Tools that have no schema here run on the provider's side."""
        messages = (
            [{"role": "system", "content": anthropic_parts(request["system"])}]
            if request.get("system")
            else []
        )
        for message in request["messages"]:
            messages += from_anthropic(message)
        tools = [
            function_tool(tool["name"], tool.get("description"), tool["input_schema"])
            if "input_schema" in tool
            else tool
            for tool in request.get("tools") or ()
        ]
        choice = request.get("tool_choice") or {}
        named = {"type": "function", "function": {"name": choice.get("name")}}
        tool_choice = {"any": "required", "none": "none", "tool": named}.get(choice.get("type", ""))
        structured = request.get("output_format") or (request.get("output_config") or {}).get(
            "format"
        )
        return Asked(messages, tools, tool_choice, bool(structured))

    def proposals(self, request: Json, reply: Json) -> dict[int, Json]:
        """Return the turn, unless it was cut, paused or refused."""
        whole = reply.get("stop_reason") in ("end_turn", "tool_use", "stop_sequence", None)
        return (
            {0: from_anthropic({"role": "assistant", "content": reply["content"]})[0]}
            if whole
            else {}
        )

    def usage(self, reply: Json) -> Usage:
        """Read what the reply cost."""
        return read_anthropic_usage(reply.get("usage") or {})

    def edited(self, request: Json, reply: Json, position: int, turn: Json, opened: bool) -> Json:
        """Replace every block."""
        message = Message.from_chat(turn)
        content = [text_part(message.text)] if message.text else []
        content += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.values}
            for call in message.calls
        ]
        if message.calls and message.reasoning and not message.text:
            warn_once(
                "Anthropic's protocol has no field for unsigned reasoning, so the actor will not "
                "see revised reasoning; set reasoning_in: content to pass it on as text"
            )
        ending = "tool_use" if message.calls else "end_turn"
        return reply | {"content": content, "stop_reason": ending, "stop_sequence": None}

    def assembler(self) -> MessageAssembler:
        """Start on a stream."""
        return MessageAssembler()

    def events(self, reply: Json) -> Iterator[Event]:
        """Write a whole reply as a stream."""
        return message_events(reply)

    def keepalive(self, first: Event | None) -> tuple[list[Event], Event | None]:
        """Open the message, which holds no content yet, and ping."""
        opening = [first] if first and first.name == "message_start" else []
        return opening, Event("ping", b'{"type": "ping"}')

    def locked(self, request: Json, reply: Json, cautious: bool) -> str:
        """Say why the turn must stay as it is."""
        kinds = {block["type"] for block in reply["content"]}
        if other := kinds - _PLAIN_BLOCKS:
            return f"the provider has already acted in this turn ({min(other)})"
        if request["messages"][-1]["role"] == "assistant":
            return "the reply continues a turn that the client began"
        if cautious and kinds & {"thinking", "redacted_thinking"}:
            return "the turn holds signed thinking, which this model or provider_state insists on"
        return ""

    def outgoing(self, request: Json, upstream: str) -> Json:
        """Take out Claude Code's changing line, which voids the cache of any other server."""
        system = request.get("system")
        if not system or (urlsplit(upstream).hostname or "").endswith("anthropic.com"):
            return request
        first, *rest = blocks_of(system)
        if not VOLATILE_LINE.match(first.get("text", "")):
            return request
        text = VOLATILE_LINE.sub("", first["text"])
        return request | {"system": ([first | {"text": text}] if text else []) + rest}

    def after_refusal(self, request: Json, refusal: str) -> Json | None:
        """Where a turn may not lack thinking, go on past our turn with thinking off."""
        turns = ({block["type"] for block in blocks_of(m["content"])} for m in request["messages"])
        if _WANTS_THINKING.search(refusal) and {"tool_use"} in (
            kinds - {"text"} for kinds in turns
        ):
            return request | {"thinking": {"type": "disabled"}}
        return None

    def error(self, status: int, message: str) -> Json:
        """Word an error of our own."""
        return {
            "type": "error",
            "error": {"type": _ERRORS.get(status, "api_error"), "message": message},
        }

    def error_event(self, message: str) -> Event:
        """Word an error that ends a stream."""
        return Event("error", jsonio.encode(self.error(502, message)))
