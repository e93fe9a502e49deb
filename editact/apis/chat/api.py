"""`ChatApi`: OpenAI's Chat Completions, whose messages are EditAct's own chat dicts."""

import re

from editact.apis.base import (
    AgentRequest,
    Api,
    ChatRequest,
    Style,
    begins_a_call,
    first_token_logprobs,
    provider_lock,
    sent_tool_choice,
)
from editact.apis.chat.stream import ChatAssembler, completion_events, corrected_events, must_wait
from editact.apis.parts import EMPTY_RESULT, OWN_KEYS, named_choice
from editact.apis.streams import DONE, Event
from editact.core import jsonio
from editact.core.jsonio import Json, without
from editact.core.messages import REASONING_FIELDS, Message, ToolCall, reasoning_field
from editact.core.protocols import Completion, Request
from editact.core.usage import Usage

_EMPTY_CONTENT = {"auto": None, "none": None, "blank": "", "filled": "(no text)"}
_REPLY_ONLY = ("annotations", "audio", "function_call", "refusal", "tool_calls", *REASONING_FIELDS)
_SIGNED = re.compile(rb"signature|reasoning\.encrypted")


class ChatApi(Api):
    """With `n` above 1, each choice is reviewed on its own."""

    name, route, assembler = "chat", "/chat/completions", ChatAssembler
    reply_name = "a chat completion"
    events = staticmethod(completion_events)
    must_wait, corrected = staticmethod(must_wait), staticmethod(corrected_events)

    def fields(self, request: Request, style: Style, stream: bool) -> Json:
        return {
            **style.openai_cache_fields(request),
            "tools": [tool.chat for tool in request.tools] or None,
            "tool_choice": sent_tool_choice(request),
            "logprobs": request.top_logprobs is not None or None,
            "top_logprobs": request.top_logprobs,
            **(_continuing(request) if request.prefill else {}),
            "stream_options": {"include_usage": True} if stream else None,
        }

    def messages(self, request: Request, style: Style) -> bytes:
        """Encode each message once, however many requests hold it."""
        opened = [Message.of("assistant", request.prefill)] if request.prefill else []
        messages = [*request.messages, *opened]
        # Gateways pass Claude's marks on.
        is_claude = style.marks_cache and "claude" in style.model.lower()
        parts = style.claude_blocks(request) if is_claude else style.openai_blocks(request, "text")
        if parts:
            messages[-1] = Message.from_chat({"role": "user", "content": parts})
        form = (style.reasoning_field, style.empty_content)
        return b"[%s]" % b",".join([message.derive(_encode, *form) for message in messages])

    def read(self, reply: Json, request: Request, cap: int | None) -> Completion:
        choice = reply["choices"][0]
        is_filtered = choice.get("finish_reason") == "content_filter"
        return Completion(
            message=Message.from_chat(choice["message"] | {"role": "assistant"}),
            cut=_is_cut(choice, reply.get("usage"), cap),
            refusal="content_filter" if is_filtered else choice["message"].get("refusal") or "",
            top_logprobs=first_token_logprobs((choice.get("logprobs") or {}).get("content")),
        )

    def extended(self, sent: Json, text: str) -> Json | None:
        if (
            (sent.get("n") or 1) > 1
            or sent.get("tool_choice") not in (None, "auto", "none")
            or "functions" in sent
            or _is_structured(sent)
            or sent["messages"][-1]["role"] == "assistant"
            or any(tool["type"] not in ("function", "custom") for tool in sent.get("tools") or ())
        ):
            return None
        usage = {"stream_options": {"include_usage": True}} if sent.get("stream") else {}
        messages = [*sent["messages"], {"role": "user", "content": text}]
        return without(sent, "store", "prediction") | usage | {"messages": messages}

    def prefilled(self, sent: Json, request: Request) -> Json | None:
        text = request.prefill
        opened = {"messages": [*sent["messages"], {"role": "assistant", "content": text}]}
        return (body := self.extended(sent, text)) and body | opened | _continuing(request)

    def parse_request(self, request: AgentRequest) -> ChatRequest:
        messages, tools = request.body["messages"], request.body.get("tools")
        choice = request.body.get("tool_choice")
        if _is_legacy(request):
            messages = list(map(with_tool_calls, messages))
            tools = [{"type": "function", "function": each} for each in request.body["functions"]]
            choice = request.body.get("function_call")
            choice = named_choice(choice["name"]) if isinstance(choice, dict) else choice
        return ChatRequest([], tools or [], choice, _is_structured(request.body), messages)

    def proposals(self, request: AgentRequest, reply: Json) -> list[Json]:
        return [with_tool_calls({"role": "assistant"} | c["message"]) for c in reply["choices"]]

    def is_whole(self, request: AgentRequest, reply: Json, position: int) -> bool:
        cap = request.body.get("max_completion_tokens") or request.body.get("max_tokens")
        usage = reply.get("usage") if len(reply["choices"]) == 1 else None
        choice = reply["choices"][position]
        return not _is_cut(choice, usage, cap) and choice.get("finish_reason") != "content_filter"

    def usage(self, reply: Json) -> Usage:
        return read_usage(reply.get("usage") or {})

    def fitted(self, request: AgentRequest, reply: Json, turn: Json) -> Json:
        """Drop the call's id for a client of the older `functions`, which would not get it."""
        if _is_legacy(request) and turn.get("tool_calls"):
            return turn | {"tool_calls": [call | {"id": ""} for call in turn["tool_calls"]]}
        return turn

    def replace_turn(
        self, request: AgentRequest, reply: Json, position: int, turn: Json, started: bool
    ) -> Json:
        """Replace the whole choice, since its logprobs would reveal the rejected turn."""
        choices, ending = list(reply["choices"]), "tool_calls" if turn.get("tool_calls") else "stop"
        if _is_legacy(request) and turn.get("tool_calls"):
            turn, ending = dict(turn), "function_call"
            turn["function_call"] = turn.pop("tool_calls")[0]["function"]
        choices[position] = {
            "index": choices[position].get("index", position),
            "message": turn,
            "logprobs": None,
            "finish_reason": ending,
        }
        return reply | {"choices": choices}

    def keepalive(self, first: Event | None) -> tuple[list[Event], Event | None]:
        """Ping with a chunk whose delta is empty."""
        if first is None or first.data.strip() == DONE:
            return [], None
        chunk = jsonio.decode(first.data)
        top = {key: chunk.get(key) for key in ("id", "object", "created", "model")}
        nothing = {"index": 0, "delta": {}, "finish_reason": None}
        return [], Event("", jsonio.encode(top | {"choices": [nothing]}))

    def may_stream_live(self, request: AgentRequest, prose_is_possible: bool) -> bool:
        body = request.body
        is_prefilled = body["messages"][-1]["role"] == "assistant"
        return not (is_prefilled or _is_structured(body) or (body.get("n") or 1) > 1)

    def locked(self, request: AgentRequest, reply: Json, strict: bool) -> str:
        """A gateway or Gemini may have signed the turn."""
        turns = [choice["message"] for choice in reply["choices"]]
        if strict and any(_SIGNED.search(jsonio.encode(_signature_fields(turn))) for turn in turns):
            return "the provider signed this turn, and provider_state is label"
        return provider_lock(reply, [])


def read_usage(usage: Json) -> Usage:
    """Read a chat completion's `usage`, with cache hits under OpenAI's or DeepSeek's name."""
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        calls=1,
        prompt_tokens=usage.get("prompt_tokens") or 0,
        completion_tokens=usage.get("completion_tokens") or 0,
        cached_tokens=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )


def with_tool_calls(message: Json) -> Json:
    """Convert the older `function_call`, which has no id, or its result."""
    if message.get("role") == "function":
        return message | {"role": "tool"}
    if not (call := message.get("function_call")):
        return message
    calls = [{"id": "", "type": "function", "function": call}]
    return without(message, "function_call") | {"tool_calls": calls}


def _continuing(request: Request) -> Json:
    """Return the fields that continue a prefill. A prefilled call comes back alone."""
    fields: Json = {"continue_final_message": True, "add_generation_prompt": False}
    if not begins_a_call(request.prefill):
        return fields
    unparsed = {"tool_choice": "none"} if request.tool_choice == "none" else {}
    return fields | {"stop": ["</tool_call>"]} | unparsed


def _encode(message: Message, field: str, empty_content: str) -> bytes:
    chat = message.chat
    if message.role == "tool" and not message.text.strip():
        chat = chat | {"content": EMPTY_RESULT}
    elif message.role == "assistant":
        chat = _earlier_turn(message, field, empty_content)
    return jsonio.encode(without(chat, *OWN_KEYS))


def _earlier_turn(message: Message, field: str, empty_content: str) -> Json:
    """Write an earlier assistant turn in a form that the server accepts."""
    chat = {key: value for key, value in message.chat.items() if value or key not in _REPLY_ONLY}
    if field != "auto" and (source_field := reasoning_field(chat)):
        reasoning = chat[source_field]
        chat = without(chat, *REASONING_FIELDS)
        repeated = field == "content" and reasoning == message.text
        chat[field] = message.thought if field == "content" and not repeated else reasoning
    elif field in REASONING_FIELDS and message.calls:
        chat[field] = message.thought or "(no reasoning)"  # Kimi refuses an empty one.
    if not chat.get("content"):
        chat["content"] = _EMPTY_CONTENT[empty_content] if message.calls else "(no text)"
    if message.calls:
        chat["tool_calls"] = list(map(_with_valid_json, chat["tool_calls"], message.calls))
    return chat


def _with_valid_json(raw: Json, call: ToolCall) -> Json:
    """Replace broken arguments, which servers parse for their templates and refuse."""
    if "function" not in raw:
        return raw
    is_valid = call.values is not None and call.arguments.lstrip().startswith("{")
    text = call.arguments if is_valid else jsonio.encode(call.values or {}).decode()
    return raw | {"function": raw["function"] | {"arguments": text}}


def _is_structured(body: Json) -> bool:
    return bool((body.get("response_format") or {}).get("type", "text") != "text")


def _is_legacy(request: AgentRequest) -> bool:
    return bool(request.body.get("functions")) and not request.body.get("tools")


def _signature_fields(turn: Json) -> list[object]:
    extras = [call.get("extra_content") for call in turn.get("tool_calls") or ()]
    return [turn.get("reasoning_details"), turn.get("thinking_blocks"), *extras]


def _is_cut(choice: Json, usage: Json | None, cap: int | None) -> bool:
    """Whether a reply hit the token cap. vLLM can report a cut call as `tool_calls`."""
    written = (usage or {}).get("completion_tokens") or 0
    return choice.get("finish_reason") == "length" or (cap is not None and written >= cap)
