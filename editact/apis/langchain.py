"""LangChain's messages and tools, converted to and from OpenAI chat dicts."""

import re
import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.utils.function_calling import convert_to_openai_tool

from editact.apis import corrections
from editact.apis.parts import named_choice, text_part
from editact.apis.responses.convert import phase_for
from editact.core.jsonio import Json, without
from editact.core.messages import REASONING_FIELDS, Message, ToolCall, reasoning_field

# Where LangChain keeps the signatures of Gemini's calls, by id.
GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
# The attributes of a message that `to_chat` reads.
CONVERTED_FIELDS = (
    *("role", "name", "content", "additional_kwargs"),
    *("tool_calls", "invalid_tool_calls", "tool_call_id", "status"),
)
# How OpenAI's two protocols, Gemini, Anthropic and Bedrock say that a reply was cut or refused.
_ENDING_KEYS = ("finish_reason", "status", "stop_reason", "stopReason")
_INCOMPLETE = (
    *("length", "incomplete", "MAX_TOKENS", "max_tokens", "model_context_window_exceeded"),
    *("content_filter", "failed", "SAFETY", "refusal", "schema_enforcement_failed", "pause_turn"),
    *("content_filtered", "guardrail_intervened"),
)
# Blocks that LangChain does not list among a message's tool calls, so that an edit would lose them.
_ONLY_THE_PROVIDERS = re.compile(
    r"compaction|mcp_approval_request|(?!(?:function|(?:custom_|invalid_)?tool)_call)\w+_call"
)
_KEPT_METADATA = {"model_name", "model_provider", "token_usage", "usage"}
_SCHEMA_KEYS = {"function", "parameters", "input_schema", "toolSpec", "title", "description"}


def to_messages(value: Any) -> list[BaseMessage]:
    """Convert whatever a chat model takes as input to a list of messages."""
    return convert_to_messages([value] if isinstance(value, str | BaseMessage) else value)


def to_chat(message: BaseMessage) -> Json:
    """Convert a message. LangChain's own converter drops reasoning and calls with broken JSON."""
    if not isinstance(message, AIMessage):
        converted = convert_to_openai_messages([message], pass_through_unknown_blocks=True)[0]
        return converted | _own_keys(message)
    chat: Json = {"role": "assistant", "content": str(message.text) or None}
    extras = message.additional_kwargs
    chat |= {key: extras[key] for key in REASONING_FIELDS if isinstance(extras.get(key), str)}
    calls = [
        ToolCall.from_chat({"id": call["id"], "name": call["name"], "arguments": call["args"]})
        for call in (*message.tool_calls, *message.invalid_tool_calls)
    ]
    return chat | ({"tool_calls": [call.to_chat() for call in calls]} if calls else {})


def is_whole(turn: AIMessage) -> bool:
    """Whether a turn came to its end, and was not cut off, paused or refused."""
    return all(turn.response_metadata.get(key) not in _INCOMPLETE for key in _ENDING_KEYS)


def native_blocks(message: BaseMessage) -> list[Json]:
    """Return a message's blocks with the provider's own fields, which LangChain may have nested."""
    return [block.get("value", block) | block.get("extras", {}) for block in _blocks(message)]


def has_provider_acted(turn: AIMessage) -> bool:
    """Whether a turn holds something that only the provider can write."""
    kinds = (str(block.get("type")) for block in (*turn.content_blocks, *native_blocks(turn)))
    return any(map(_ONLY_THE_PROVIDERS.fullmatch, kinds))


def chat_tool(tool: Any) -> Json:
    """A dict with no schema is a provider's own tool, such as Gemini's `{"google_search": {}}`."""
    if isinstance(tool, dict) and not tool.keys() & _SCHEMA_KEYS:
        return {"type": next(iter(tool), "unknown")} | tool
    return convert_to_openai_tool(tool)


def chat_choice(choice: Any) -> Any:
    """Convert a `tool_choice`, which may be a tool's bare name."""
    if choice is True or choice == "any":
        return "required"
    if isinstance(choice, str) and choice not in ("auto", "none", "required"):
        return named_choice(choice)
    return choice or None


def replacement(
    proposal: AIMessage, turn: Message, proposed: Message, history: Sequence[BaseMessage]
) -> AIMessage:
    """Build a new message. An edited one would keep copies of the old calls and reasoning."""
    kept = {call.id for call in turn.calls if call in proposed.calls}
    valid = {call["id"]: call for call in proposal.tool_calls if call["id"] in kept}
    invalid = [call for call in proposal.invalid_tool_calls if call["id"] in kept]
    calls = [
        valid.get(call.id) or {"name": call.name, "args": _arguments(call), "id": call.id}
        for call in turn.calls
        if call.id in valid or call.id not in kept
    ]
    blocks = [
        _without_item_id(b) for b in _blocks(proposal) if b.get("call_id", b.get("id")) in kept
    ]
    blocks += [
        {"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": call.arguments}
        for call in turn.calls
        if call.values is None and call.id not in kept
    ]
    phase = phase_for(turn, any("phase" in b for m in (proposal, *history) for b in _blocks(m)))
    said = [text_part(turn.text) | phase] if turn.text else []
    extras: Json = {field: turn.reasoning} if (field := reasoning_field(turn.chat)) else {}
    signatures = proposal.additional_kwargs.get(GEMINI_SIGNATURES) or {}
    if signatures := {key: signatures[key] for key in kept & signatures.keys()}:
        extras[GEMINI_SIGNATURES] = signatures
    metadata = proposal.response_metadata
    return AIMessage(
        id=f"editact-{uuid.uuid4()}",
        name=proposal.name,
        content=[*said, *blocks] if blocks or phase else turn.text,
        tool_calls=calls,
        invalid_tool_calls=invalid,
        additional_kwargs=extras,
        usage_metadata=proposal.usage_metadata,
        response_metadata={key: metadata[key] for key in metadata.keys() & _KEPT_METADATA},
    )


def _blocks(message: BaseMessage) -> list[Json]:
    """Return the parts of a message's content, as its provider wrote them."""
    parts = message.content if isinstance(message.content, list) else []
    return [part for part in parts if isinstance(part, dict)]


def _without_item_id(block: Json) -> Json:
    """OpenAI refuses a call's item by its id, once the reasoning before it is gone."""
    if "call_id" in block:
        return without(block, "id")
    return block | {"extras": without(block["extras"], "item_id")} if "extras" in block else block


def _arguments(call: ToolCall) -> Json:
    """LangChain holds a custom tool's free text under this name."""
    return {"__arg1": call.arguments} if call.values is None else call.values


def without_rejected(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Cut each turn that was put together from a corrected live stream back to its revision."""
    kept: list[BaseMessage] = []
    for message in messages:
        if isinstance(message, AIMessage) and corrections.MARK in _text(message):
            kept += _revision_in(message)
        else:
            kept.append(message)
    return kept


def _text(message: BaseMessage) -> str:
    """LangChain's own attribute copies the text."""
    return message.content if isinstance(message.content, str) else message.text


def _revision_in(turn: AIMessage) -> list[AIMessage]:
    """The new message has no id or metadata, by which the provider would find the rejected one."""
    calls, fields = [*turn.tool_calls, *turn.invalid_tool_calls], turn.additional_kwargs
    given = fields | {"role": "assistant", "content": turn.content, "tool_calls": calls}
    kept = corrections.without_rejected([given])
    if kept == [given]:
        return [turn]
    return [
        AIMessage(
            chat["content"] or "",
            name=turn.name,
            tool_calls=turn.tool_calls,
            invalid_tool_calls=turn.invalid_tool_calls,
            additional_kwargs={key: chat[key] for key in REASONING_FIELDS if chat.get(key)}
            | {key: fields[key] for key in fields.keys() & {GEMINI_SIGNATURES}},
        )
        for chat in kept
    ]


def _own_keys(message: BaseMessage) -> Json:
    """A result's status of `success` is only the default. Middleware signs in `lc_source`."""
    if isinstance(message, ToolMessage):
        return {"is_error": True} if message.status == "error" else {}
    source = message.additional_kwargs.get("lc_source")
    if not (isinstance(message, HumanMessage) and isinstance(source, str)):
        return {}
    if "summarization" in source:
        return {"origin": "compaction"}
    return {"origin": "subagent" if "subagent" in source else "harness"}
