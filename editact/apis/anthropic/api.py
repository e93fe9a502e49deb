"""`MessagesApi`: Anthropic's Messages, which vLLM, llama.cpp and other providers also serve."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from editact.apis.anthropic import convert
from editact.apis.anthropic.convert import anthropic_tools, blocks_of, call_in, chat_tool
from editact.apis.anthropic.stream import (
    MessageAssembler,
    corrected_events,
    message_events,
    must_wait,
)
from editact.apis.base import (
    CACHE_CONTROL,
    AgentRequest,
    Api,
    ChatRequest,
    Style,
    is_harmless,
    provider_lock,
    require_direct,
    sent_tool_choice,
    without_reasoning,
)
from editact.apis.parts import compacted, named_choice, text_part
from editact.apis.streams import Event
from editact.config.endpoints import is_anthropic
from editact.core import jsonio
from editact.core.errors import UnusableReplyError
from editact.core.folding import FOLDED
from editact.core.jsonio import Json, without
from editact.core.messages import VOLATILE_LINE, Message, ToolCall
from editact.core.protocols import Completion, Request
from editact.core.text import digest_of
from editact.core.usage import Usage
from editact.transcript.speakers import with_harness_text_apart

VERSION = "2023-06-01"
MAX_BREAKPOINTS = 4
# The reasons for which a turn stops when it is whole.
_WHOLE = ("end_turn", "tool_use", "stop_sequence")
_CUT = ("max_tokens", "model_context_window_exceeded")
# Fields that are for the agent's own request alone.
_NOT_REPEATED = ("cache_control", "thread", "resumption", "fallback_credit_token")
_PLAIN_BLOCKS = {"text", "tool_use", "thinking", "redacted_thinking"}
_NOT_CHECKED = ("unsupported", "unavailable")
_WANTS_THINKING = re.compile(
    r"expected `?thinking|start with a thinking block|`?thinking`? .{0,40}passed back", re.I
)
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
}


class MessagesApi(Api):
    """A reply's signed thinking is kept in its message, and sent back with it.

    It is never edited or forged, so a rewritten turn has none.
    """

    name, route, assembler = "messages", "/messages", MessageAssembler
    reply_name = "a message"
    default_cap = 8192
    side_routes = ("/count_tokens",)
    events = staticmethod(message_events)
    must_wait, corrected = staticmethod(must_wait), staticmethod(corrected_events)

    def fields(self, request: Request, style: Style, stream: bool) -> Json:
        system = [text_part(m.text) for m in request.messages if m.is_instruction and m.text]
        if system and style.marks_cache:
            system[-1] |= CACHE_CONTROL
        tools = [
            {"name": tool.name, "description": tool.description}
            | {"input_schema": {"type": "object"} | tool.parameters}
            for tool in request.tools
        ]
        return {"system": system or None, "tools": tools or None, "tool_choice": _choice(request)}

    def messages(self, request: Request, style: Style) -> bytes:
        turns, _ = _turns(request)
        if request.blocks:
            turns[-1]["content"] = style.claude_blocks(request)
        elif style.marks_cache and (request.tools or len(turns) > 1):
            turns[-1]["content"][-1] |= CACHE_CONTROL
        opened = [{"role": "assistant", "content": request.prefill.rstrip()}]
        return jsonio.encode(turns + opened if request.prefill else turns)

    def read(self, reply: Json, request: Request, cap: int | None) -> Completion:
        blocks, chat = blocks_of(reply["content"]), convert.anthropic_turn(reply)
        if signed := [block for block in blocks if block["type"].endswith("thinking")]:
            chat |= {"thinking_blocks": signed, "signed_for": _turns(request)[1]}
        ending = reply.get("stop_reason") or ""
        return Completion(
            message=Message.from_chat(chat),
            cut=ending in _CUT,
            refusal="" if ending in (*_WHOLE, *_CUT) else ending,
        )

    def extended(self, sent: Json, text: str) -> Json | None:
        messages = list(sent["messages"])
        # A system message must stay last, or be followed by an assistant's.
        closing = [messages.pop()] if messages[-1]["role"] == "system" else []
        if (
            messages[-1]["role"] != "user"
            or (sent.get("tool_choice") or {}).get("type") in ("any", "tool")
            or _is_structured(sent)
            or (sent.get("thread") or {}).get("previous_message_id")
            or sent.get("mcp_servers")
            or not all(is_harmless(chat_tool(tool)) for tool in anthropic_tools(sent))
        ):
            return None
        body = without(sent, *_NOT_REPEATED)
        *earlier, last = blocks_of(messages[-1]["content"])
        if "cache_control" not in last and _count_breakpoints(body) < MAX_BREAKPOINTS:
            mark = {"cache_control": sent.get("cache_control") or CACHE_CONTROL["cache_control"]}
            has_longer = any("ttl" in b.get("cache_control", ()) for b in _blocks_in(closing))
            content = [*earlier, last if has_longer else last | mark]
            messages[-1] = messages[-1] | {"content": content}
        return body | {"messages": [*messages, {"role": "user", "content": text}, *closing]}

    def key_headers(self, key: str | None, url: str) -> dict[str, str]:
        """Other servers of this API, such as vLLM, read a bearer token."""
        bearer = {} if is_anthropic(url) else super().key_headers(key, url)
        return {"anthropic-version": VERSION, **bearer} | ({"x-api-key": key} if key else {})

    def parse_request(self, request: AgentRequest) -> ChatRequest:
        system = request.body.get("system")
        messages = convert.from_anthropic({"role": "system", "content": system}) if system else []
        if (request.body.get("thread") or {}).get("previous_message_id"):
            messages.append(compacted())
        tools = list(map(chat_tool, anthropic_tools(request.body)))
        choice = request.body.get("tool_choice") or {}
        named = named_choice(choice.get("name"))
        tool_choice = {"any": "required", "none": "none", "tool": named}.get(choice.get("type", ""))
        structured = _is_structured(request.body)
        return ChatRequest(messages, tools, tool_choice, structured, request.body["messages"])

    def to_chat(self, items: list[Json]) -> list[Json]:
        return with_harness_text_apart([m for item in items for m in convert.from_anthropic(item)])

    def proposals(self, request: AgentRequest, reply: Json) -> list[Json]:
        return [convert.anthropic_turn(reply)]

    def is_whole(self, request: AgentRequest, reply: Json, position: int) -> bool:
        return reply.get("stop_reason") in (*_WHOLE, None)

    def is_stored(self, request: AgentRequest, strict: bool) -> bool:
        return bool(request.body.get("thread"))

    def usage(self, reply: Json) -> Usage:
        return convert.read_anthropic_usage(reply.get("usage") or {})

    def needs_verdicts(self, reply: Json) -> bool:
        """Claude Code's auto mode asks for them in `safeguards`."""
        return bool(_safeguards(reply))

    def fitted(self, request: AgentRequest, reply: Json, turn: Json) -> Json:
        """Where calls need verdicts, a new call takes the id under which the provider gave one."""
        tools = {tool.get("name"): tool for tool in anthropic_tools(request.body)}
        replies, calls = [reply, *request.replies], list(turn.get("tool_calls") or ())
        asked = {result["type"] for each in replies for result in _safeguards(each)}
        for place, call in enumerate(map(ToolCall.from_chat, calls)):
            if _own_block(call, [reply]):
                continue
            require_direct(tools.get(call.name, {}), call.name)
            if not asked:
                continue
            written = ((call_in(b), each) for each in replies[:0:-1] for b in _calls_in(each))
            vetted = (c for c, each in written if all(c.id in _verdicts(each, k) for k in asked))
            if not (same := next(filter(call.same_as, vetted), None)):
                raise UnusableReplyError("the provider gave no safety verdict for its call")
            calls[place] = calls[place] | {"id": same.id}
        return turn | {"tool_calls": calls} if calls else turn

    def replace_turn(
        self, request: AgentRequest, reply: Json, position: int, turn: Json, started: bool
    ) -> Json:
        message, replies = without_reasoning(turn), [reply, *request.replies]
        calls = [_own_block(call, replies) or convert.call_block(call) for call in message.calls]
        content = [text_part(message.text), *calls] if message.text else calls
        ending = "tool_use" if calls else "end_turn"
        edited = reply | {"content": content, "stop_reason": ending, "stop_sequence": None}
        return edited | _results_for(message.calls, replies)

    def keepalive(self, first: Event | None) -> tuple[list[Event], Event | None]:
        """Start the stream with `message_start`, if that holds no content."""
        opening = [first] if first and first.name == "message_start" else []
        ping = Event("ping", b'{"type": "ping"}')
        return [each for each in opening if not must_wait(jsonio.decode(each.data))], ping

    def may_stream_live(self, request: AgentRequest, prose_is_possible: bool) -> bool:
        is_prefilled = request.body["messages"][-1]["role"] == "assistant"
        return not (is_prefilled or _is_structured(request.body))

    def locked(self, request: AgentRequest, reply: Json, strict: bool) -> str:
        kinds = {block["type"] for block in reply["content"]}
        if other := kinds - _PLAIN_BLOCKS:
            return f"the provider has already acted in this turn ({min(other)})"
        if self.is_stored(request, strict):
            return "the server stores this conversation (thread)"
        if request.body["messages"][-1]["role"] == "assistant":
            return "the reply continues a turn that the client prefilled"
        if strict and kinds & {"thinking", "redacted_thinking"}:
            return "the turn holds signed thinking, which this model or provider_state insists on"
        return provider_lock(reply, reply["content"])

    def upstream_request(self, request: AgentRequest, upstream: str) -> Json:
        """Remove the line that Claude Code keeps changing, which defeats other servers' caches."""
        system = request.body.get("system")
        if not system or (urlsplit(upstream).hostname or "").endswith("anthropic.com"):
            return request.body
        first, *rest = blocks_of(system)
        if not VOLATILE_LINE.match(first.get("text", "")):
            return request.body
        text = VOLATILE_LINE.sub("", first["text"])
        return request.body | {"system": ([first | {"text": text}] if text else []) + rest}

    def retry_request(self, sent: Json, refusal: str) -> Json | None:
        """Turn thinking off, if the model refuses a rewritten turn because it has none."""
        turns = ({block["type"] for block in blocks_of(m["content"])} for m in sent["messages"])
        if _WANTS_THINKING.search(refusal) and any(t - {"text"} == {"tool_use"} for t in turns):
            return sent | {"thinking": {"type": "disabled"}}
        return None

    def error(self, status: int, message: str) -> Json:
        kind = _ERRORS.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _turns(request: Request) -> tuple[list[Json], str]:
    """Convert the messages, and return them with a digest of the whole prompt.

    Thinking is signed for the prompt that it answered, and is refused after any other. So it is
    left out once something before it has changed, as when old results are folded.
    """
    prompt = [m.text for m in request.messages if m.is_instruction]
    digest = digest_of(*prompt, jsonio.encode([tool.chat for tool in request.tools]).decode())
    turns, is_folded = [], False
    for message in (m for m in request.messages if not m.is_instruction):
        is_folded |= message.text == FOLDED
        is_stale = message.chat.get("signed_for", "" if is_folded else digest) != digest
        drops = is_stale and "thinking_blocks" in message.chat
        shown = message.derive(_without_thinking) if drops else message
        turns.append(convert.to_anthropic(shown))
        digest = digest_of(digest, shown.derive(_digest))
    return turns, digest


def _without_thinking(turn: Message) -> Message:
    return Message.of("assistant", turn.text, turn.calls)


def _digest(message: Message) -> str:
    return digest_of(jsonio.encode(convert.to_anthropic(message)).decode())


def _choice(request: Request) -> Json | None:
    if (choice := sent_tool_choice(request)) is None:
        return None
    if isinstance(choice, dict) and "function" in choice:
        return {"type": "tool", "name": choice["function"]["name"]}
    is_optional = isinstance(choice, dict) and choice.get("allowed_tools", {}).get("mode") == "auto"
    return None if is_optional else {"type": "any"}


def _is_structured(body: Json) -> bool:
    return bool(body.get("output_format") or (body.get("output_config") or {}).get("format"))


def _blocks_in(messages: list[Json]) -> list[Json]:
    return [block for message in messages for block in blocks_of(message.get("content"))]


def _count_breakpoints(body: Json) -> int:
    blocks = [*(body.get("tools") or ()), *blocks_of(body.get("system"))]
    return sum(bool(block.get("cache_control")) for block in blocks + _blocks_in(body["messages"]))


def _calls_in(reply: Json) -> list[Json]:
    return [block for block in blocks_of(reply.get("content")) if block["type"] == "tool_use"]


def _own_block(call: ToolCall, replies: list[Json]) -> Json | None:
    """Return the block in which the provider wrote this very call."""
    blocks = (block for reply in replies for block in _calls_in(reply) if block["id"] == call.id)
    return next((block for block in blocks if call.same_as(call_in(block))), None)


def _safeguards(reply: Json) -> list[Json]:
    """Return the results of the safety checks that the provider ran on a reply's calls."""
    results = reply.get("safeguard_results") or ()
    return [r for r in results if (r.get("status") or {}).get("type") not in _NOT_CHECKED]


def _verdicts(reply: Json, kind: str) -> Json:
    """Return the verdicts of one kind of check, by the ids of the calls."""
    statuses = (r.get("status") or {} for r in _safeguards(reply) if r["type"] == kind)
    return next(statuses, {}).get("tool_uses") or {}


def _results_for(calls: Sequence[ToolCall], replies: list[Json]) -> Json:
    """Return `safeguard_results` with the provider's verdicts on these calls, and on no others."""
    if not (checked := {r["type"]: r for reply in replies[::-1] for r in _safeguards(reply)}):
        return {}
    results = {result["type"]: result for result in replies[0].get("safeguard_results") or ()}
    sources = [(call.id, each) for each in replies for call in calls if _own_block(call, [each])]
    for kind, result in checked.items():
        given = ((key, _verdicts(reply, kind)) for key, reply in sources)
        verdicts = {key: each[key] for key, each in given if key in each}
        results[kind] = result | {"status": (result.get("status") or {}) | {"tool_uses": verdicts}}
    return {"safeguard_results": list(results.values())}
