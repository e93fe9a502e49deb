"""What one server accepts, learnt from its refusals, and request bodies written to suit it."""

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
    """The ways in which a server departs from the usual request."""

    reasoning_field: str
    empty_content: str
    cap_name: str = "max_tokens"
    refused: frozenset[str] = frozenset()

    def body(self, request: Request, endpoint: Endpoint) -> tuple[bytes, int | None]:
        """Return a request as ready bytes, and the output cap in it."""
        fields = self._fields(request, endpoint)
        style = (self.reasoning_field, self.empty_content)
        opened = [Message.of("assistant", request.prefill)] if request.prefill else []
        messages = b",".join([m.derive(_encoded, *style) for m in (*request.messages, *opened)])
        body = b"".join((jsonio.encode(fields)[:-1], b',"messages":[', messages, b"]}"))
        return body, fields.get("max_completion_tokens") or fields.get("max_tokens")

    def adapted_to(self, refusal: str, request: Request, endpoint: Endpoint) -> "Dialect | None":
        """Return a dialect that avoids what a 400 complains of, if there is one."""
        sent = self._fields(request, endpoint)
        refusal = refusal.lower()
        if "max_tokens" in sent and "max_completion_tokens" in refusal and "support" in refusal:
            return replace(self, cap_name="max_completion_tokens")
        # A default cap may be more than this model can write. The user's own values always stand.
        given = {*endpoint.extra_body, *endpoint.model_fields_set}
        for name in (*_OPTIONAL, "max_tokens"):
            wire_name = self.cap_name if name == "max_tokens" else name
            if wire_name in sent and name not in given and re.search(rf"\b{wire_name}\b", refusal):
                pair = {"logprobs", "top_logprobs"} if "logprobs" in name else {wire_name}
                return replace(self, refused=self.refused | pair)
        turns = [message for message in request.messages if message.role == "assistant"]
        if endpoint.reasoning_field == "auto" and turns and "reasoning" in refusal:
            wanted = re.search(r"missing|must be (passed|sent|provided)|required", refusal)
            return self._unless_same(reasoning_field="reasoning_content" if wanted else "content")
        if endpoint.empty_content == "auto" and turns and re.search(r"\bcontent\b", refusal):
            return self._unless_same(
                empty_content="blank" if self.empty_content == "auto" else "filled"
            )
        return None

    def _unless_same(self, **changes: str) -> "Dialect | None":
        changed = replace(self, **changes)  # type: ignore[arg-type]
        return None if changed == self else changed

    def _fields(self, request: Request, endpoint: Endpoint) -> Json:
        temperature = request.temperature if endpoint.temperature is None else endpoint.temperature
        if temperature is not None:
            temperature = max(temperature, request.min_temperature)
        one_token = request.top_logprobs is not None
        fields: Json = {
            "model": endpoint.model,
            "tools": [tool.chat for tool in request.tools] or None,
            "tool_choice": request.tool_choice if request.tools else None,
            self.cap_name: request.max_tokens
            if one_token
            else endpoint.max_tokens or request.max_tokens,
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


def _encoded(message: Message, field: str, empty_content: str) -> bytes:
    chat = message.chat
    if message.role == "tool" and not message.text.strip():
        chat = chat | {"content": EMPTY_RESULT}
    elif message.role == "assistant":
        chat = _replayed(message, field, empty_content)
    return jsonio.encode(chat)


def _replayed(message: Message, field: str, empty_content: str) -> Json:
    """Write an earlier turn so that the server takes it back."""
    chat = {key: value for key, value in message.chat.items() if value or key not in _REPLY_ONLY}
    if field != "auto" and (held_in := reasoning_field(chat)):
        reasoning = chat[held_in]
        chat = {key: value for key, value in chat.items() if key not in REASONING_FIELDS}
        repeated = field == "content" and reasoning == message.text
        chat[field] = message.thought if field == "content" and not repeated else reasoning
    elif field in REASONING_FIELDS and message.calls:
        chat[field] = message.thought or "(no reasoning)"  # Kimi refuses an empty one.
    if not chat.get("content"):
        chat["content"] = _EMPTY_CONTENT[empty_content] if message.calls else "(no text)"
    if message.calls:
        pairs = zip(chat["tool_calls"], message.calls, strict=True)
        chat["tool_calls"] = [
            _with_valid_json(raw, call.arguments, call.values) for raw, call in pairs
        ]
    return chat


def _with_valid_json(call: Json, text: str, values: Json | None) -> Json:
    """Servers parse past arguments for their templates, and answer 400 or 500 to broken ones."""
    if "function" not in call:
        return call
    if values is None or not text.lstrip().startswith("{"):
        text = jsonio.encode(values or {}).decode()
    return call | {"function": call["function"] | {"arguments": text}}
