"""Encoding requests for one server, adapting to the fields that it refuses."""

import re
from dataclasses import dataclass, replace

from editact.config.settings import Endpoint
from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import REASONING_FIELDS, Message, reasoning_field
from editact.core.protocols import Request

EMPTY_RESULT = "(no output)"
_EMPTY_CONTENT = {"auto": None, "none": None, "blank": "", "filled": "(no text)"}
_OPTIONAL = (
    *("temperature", "top_logprobs", "logprobs", "stream_options", "tool_choice"),
    *("continue_final_message", "add_generation_prompt"),
)
_REPLY_ONLY = ("annotations", "audio", "function_call", "refusal", "tool_calls", *REASONING_FIELDS)


@dataclass(frozen=True)
class Dialect:
    """How one server's requests differ from the standard ones."""

    reasoning_field: str
    empty_content: str
    cap_name: str = "max_tokens"
    refused: frozenset[str] = frozenset()

    def body(self, request: Request, endpoint: Endpoint) -> tuple[bytes, int | None]:
        """Return the encoded request, and the limit on output tokens in it."""
        fields = self._fields(request, endpoint)
        style = (self.reasoning_field, self.empty_content)
        opened = [Message.of("assistant", request.prefill)] if request.prefill else []
        messages = b",".join([m.derive(_encode, *style) for m in (*request.messages, *opened)])
        body = b"".join((jsonio.encode(fields)[:-1], b',"messages":[', messages, b"]}"))
        return body, fields.get("max_completion_tokens") or fields.get("max_tokens")

    def adapted_to(self, refusal: str, request: Request, endpoint: Endpoint) -> "Dialect | None":
        """Return a dialect that avoids what a refusal complains of, if there is one."""
        sent = self._fields(request, endpoint)
        refusal = refusal.lower()
        if "max_tokens" in sent and "max_completion_tokens" in refusal and "support" in refusal:
            return replace(self, cap_name="max_completion_tokens")
        # A default cap may be more than this model can write. The user's own values always stand.
        fixed = {*endpoint.extra_body, *endpoint.model_fields_set}
        for name in (*_OPTIONAL, "max_tokens"):
            wire_name = self.cap_name if name == "max_tokens" else name
            if wire_name in sent and name not in fixed and re.search(rf"\b{wire_name}\b", refusal):
                pair = {"logprobs", "top_logprobs"} if "logprobs" in name else {wire_name}
                return replace(self, refused=self.refused | pair)
        turns = [message for message in request.messages if message.role == "assistant"]
        if endpoint.reasoning_field == "auto" and turns and "reasoning" in refusal:
            wanted = re.search(r"missing|must be (passed|sent|provided)|required", refusal)
            return replace(self, reasoning_field="reasoning_content" if wanted else "content")
        if endpoint.empty_content == "auto" and turns and re.search(r"\bcontent\b", refusal):
            next_try = "blank" if self.empty_content == "auto" else "filled"
            return replace(self, empty_content=next_try)
        return None

    def _fields(self, request: Request, endpoint: Endpoint) -> Json:
        temperature = request.temperature if endpoint.temperature is None else endpoint.temperature
        if temperature is not None:
            temperature = max(temperature, request.min_temperature)
        one_token = request.top_logprobs is not None
        cap = request.max_tokens if one_token else endpoint.max_tokens or request.max_tokens
        fields: Json = {
            "model": endpoint.model,
            "tools": [tool.chat for tool in request.tools] or None,
            "tool_choice": request.tool_choice if request.tools else None,
            self.cap_name: cap,
            "temperature": temperature,
            "logprobs": one_token or None,
            "top_logprobs": request.top_logprobs,
            "continue_final_message": True if request.prefill else None,
            "add_generation_prompt": False if request.prefill else None,
            "stream": endpoint.stream or None,
            "stream_options": {"include_usage": True} if endpoint.stream else None,
        }
        wanted = {k: v for k, v in fields.items() if v is not None and k not in self.refused}
        return wanted | endpoint.extra_body


def _encode(message: Message, field: str, empty_content: str) -> bytes:
    chat = message.chat
    if message.role == "tool" and not message.text.strip():
        chat = chat | {"content": EMPTY_RESULT}
    elif message.role == "assistant":
        chat = _earlier_turn(message, field, empty_content)
    return jsonio.encode(chat)


def _earlier_turn(message: Message, field: str, empty_content: str) -> Json:
    """Write an earlier assistant turn in a form that the server accepts."""
    chat = {key: value for key, value in message.chat.items() if value or key not in _REPLY_ONLY}
    if field != "auto" and (source_field := reasoning_field(chat)):
        reasoning = chat[source_field]
        chat = {key: value for key, value in chat.items() if key not in REASONING_FIELDS}
        repeated = field == "content" and reasoning == message.text
        chat[field] = message.thought if field == "content" and not repeated else reasoning
    elif field in REASONING_FIELDS and message.calls:
        chat[field] = message.thought or "(no reasoning)"  # Kimi refuses an empty one.
    if not chat.get("content"):
        chat["content"] = _EMPTY_CONTENT[empty_content] if message.calls else "(no text)"
    if message.calls:
        pairs = zip(chat["tool_calls"], message.calls, strict=True)
        chat["tool_calls"] = [_with_valid_json(raw, c.arguments, c.values) for raw, c in pairs]
    return chat


def _with_valid_json(call: Json, text: str, values: Json | None) -> Json:
    """Replace broken arguments, which servers parse for their templates and refuse."""
    if "function" not in call:
        return call
    if values is None or not text.lstrip().startswith("{"):
        text = jsonio.encode(values or {}).decode()
    return call | {"function": call["function"] | {"arguments": text}}
