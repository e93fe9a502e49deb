"""Typed, read-only views of OpenAI chat dicts.

Each view keeps the dict that it was made from, so that signatures and unknown fields survive.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, SkipValidation

from editact.core import jsonio
from editact.core.errors import InputError
from editact.core.jsonio import Json

T = TypeVar("T")

INSTRUCTION_ROLES = ("system", "developer")
REASONING_FIELDS = ("reasoning_content", "reasoning")
# The type of a tool that does nothing, and through which a framework takes a structured answer.
ANSWER_TOOL = "structured_answer"
# Prose runs near 4 bytes a token and code near 3. Guessing high folds early, which is the safe way.
BYTES_PER_TOKEN = 3
TOKENS_PER_MESSAGE = 8
# Claude Code opens its system prompt with a line that differs in each request, voiding any cache.
VOLATILE_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\bcch=.*\n?")


class Frozen(BaseModel):
    """An immutable pydantic model."""

    model_config = ConfigDict(frozen=True)

    def changed(self, **fields: Any) -> Self:
        """Return a copy with new values in these fields. Cached properties are not copied."""
        kept, names = self.__dict__, self.__pydantic_fields__
        if len(kept) > len(names):
            kept = {name: kept[name] for name in names}
        copy: Self = self.__pydantic_validator__.validate_python(kept | fields)
        return copy


class Deriving(Frozen):
    """An immutable model that caches what others derive from it."""

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}

    def derive(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """Return `make(self, *arguments)`, computed once, so that a long history stays cheap."""
        key = (make, *arguments) if arguments else make
        try:
            value: T = self._derived[key]
        except KeyError:
            value = self._derived[key] = make(self, *arguments)
        return value


class ToolCall(Frozen):
    """One tool call in an assistant message.

    Attributes:
        name: The tool's name.
        arguments: The arguments, as the JSON text that the model wrote.
        id: The id by which the result refers to the call.
    """

    name: str
    arguments: str = "{}"
    id: str = ""

    @classmethod
    def of(cls, name: str, arguments: Mapping[str, Any], id: str = "") -> Self:
        """Make a call from parsed arguments.

        Args:
            name: The tool's name.
            arguments: The arguments, by name.
            id: The call's id. A revision needs none.

        Returns:
            The call.
        """
        return cls(name=name, arguments=json.dumps(arguments, ensure_ascii=False), id=id)

    @classmethod
    def from_chat(cls, call: Mapping[str, Any]) -> Self:
        """Read a function call or a custom tool's call. Blank arguments read as `{}`."""
        body = call.get("function") or call.get("custom") or call
        arguments = body.get("arguments", body.get("input"))
        if not isinstance(arguments, str):
            arguments = json.dumps({} if arguments is None else arguments, ensure_ascii=False)
        return cls(
            name=body.get("name") or "",
            arguments=arguments if arguments.strip() else "{}",
            id=str(call.get("id") or ""),
        )

    @cached_property
    def values(self) -> Json | None:
        """The parsed arguments, or `None` where they are not a JSON object."""
        try:
            parsed = jsonio.decode(self.arguments)
            # Some models encode the object twice. A tool never takes a bare string.
            parsed = jsonio.decode(parsed) if isinstance(parsed, str) else parsed
        except ValueError:
            return None
        return parsed if isinstance(parsed, dict) else None

    def same_as(self, other: "ToolCall") -> bool:
        """Return whether both calls are equal, apart from ids, spacing and the order of keys."""
        if self.values is None or other.values is None:
            return (self.name, self.arguments) == (other.name, other.arguments)
        return (self.name, self.values) == (other.name, other.values)

    def to_chat(self) -> Json:
        """Return the call as an item of `tool_calls`."""
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function}


class ToolSpec(Frozen):
    """The declaration of a tool.

    Attributes:
        name: The tool's name.
        description: What the model is told that the tool does.
        parameters: The JSON Schema of its arguments.
        chat: Its entry in a request's `tools`.
        protected: Whether it is protected, as if `protected_tools` listed it.
        sandboxed: Whether it acts only inside a sandbox or a simulation.
    """

    name: str
    description: str
    parameters: Json
    chat: SkipValidation[Json]
    protected: bool = False
    sandboxed: bool = False

    @classmethod
    def of(cls, name: str, description: str, parameters: Json) -> Self:
        """Declare a function tool.

        Args:
            name: The tool's name.
            description: What the model is told that the tool does.
            parameters: The JSON Schema of its arguments.

        Returns:
            The declaration.
        """
        function = {"name": name, "description": description, "parameters": parameters}
        return cls.from_chat({"type": "function", "function": function})

    @classmethod
    def from_chat(cls, tool: Any) -> Self:
        """Read an entry of `tools`. A type that is not known here is kept as it is."""
        try:
            chat = as_dict(tool)
            body = chat.get("function") or chat.get("custom") or chat
            return cls(
                name=body.get("name") or chat["type"],
                description=body.get("description") or "",
                parameters=body.get("parameters") or {},
                chat=chat,
            )
        except (AttributeError, KeyError, ValueError):
            raise InputError(f"not an OpenAI tool definition: {tool!r:.120}") from None

    @property
    def is_function(self) -> bool:
        """Whether the tool takes JSON arguments, unlike custom and hosted tools."""
        return "function" in self.chat

    @property
    def is_custom(self) -> bool:
        """Whether the tool takes free text, such as a patch or a program."""
        return self.chat.get("type") == "custom" and not self.is_function

    def as_function(self) -> Self:
        """Return a custom tool as a function whose one argument, `input`, is its text."""
        if not self.is_custom:
            return self
        given = self.chat.get("custom", self.chat).get("format") or {}
        grammar = given.get("grammar", given).get("definition")
        text = {"type": "string"} | ({"description": f"Its grammar:\n{grammar}"} if grammar else {})
        schema = {"type": "object", "properties": {"input": text}, "required": ["input"]}
        return self.of(self.name, self.description, schema)


class Message(Deriving):
    """A read-only view of a chat message.

    Attributes:
        role: `system`, `developer`, `user`, `assistant` or `tool`.
        text: The content as text, without the reasoning.
        reasoning: The reasoning, from a field of its own or from `<think>` tags.
        calls: The tool calls.
        chat: The OpenAI chat dict that it was made from, with any unknown fields.
    """

    role: str
    text: str
    reasoning: str
    calls: tuple[ToolCall, ...]
    chat: SkipValidation[Json]

    @classmethod
    def from_chat(cls, message: Any) -> Self:
        """Read a message.

        Args:
            message: An OpenAI chat dict, or the OpenAI SDK's message object.

        Returns:
            The view of it.

        Raises:
            InputError: If it is not a chat message.
        """
        if isinstance(message, cls):
            return message
        try:
            chat = as_dict(message)
            if (role := chat["role"].strip().lower()) != chat["role"]:
                chat = chat | {"role": role}
            text, reasoning = _read_content(chat.get("content") or chat.get("refusal"))
            if chat["role"] == "assistant":
                field = reasoning_field(chat)
                inline, text = split_thinking(text)
                reasoning = chat[field] if field else reasoning or inline
            if any(not isinstance(call, dict) for call in chat.get("tool_calls") or ()):
                chat = chat | {"tool_calls": [as_dict(call) for call in chat["tool_calls"]]}
            calls = tuple(map(ToolCall.from_chat, chat.get("tool_calls") or ()))
            return cls(role=chat["role"], text=text, reasoning=reasoning, calls=calls, chat=chat)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(f"not an OpenAI chat message: {message!r:.120}") from None

    @classmethod
    def of(cls, role: str, text: str, calls: Iterable[ToolCall] = (), **fields: Any) -> Self:
        """Make a message.

        Args:
            role: Its role.
            text: Its content.
            calls: Its tool calls.
            **fields: Further fields of its chat dict, such as `tool_call_id`.

        Returns:
            The message.
        """
        chat: Json = {"role": role, "content": text, **fields}
        if tool_calls := [call.to_chat() for call in calls]:
            chat |= {"content": text or None, "tool_calls": tool_calls}
        return cls.from_chat(chat)

    @property
    def is_instruction(self) -> bool:
        """Whether this is a system prompt, under either of its names."""
        return self.role in INSTRUCTION_ROLES

    @property
    def thought(self) -> str:
        """The turn's reasoning, followed by its text."""
        return "\n\n".join(part for part in (self.reasoning.strip(), self.text.strip()) if part)

    @cached_property
    def tokens(self) -> int:
        """An estimate of the message's length, made with no tokenizer."""
        parts = (self.text, self.reasoning, *(c.name + c.arguments for c in self.calls))
        return sum(map(estimate_tokens, parts)) + TOKENS_PER_MESSAGE


def task_in(history: Iterable[Message]) -> str:
    """Return the text of the first user message."""
    return next((message.text for message in history if message.role == "user"), "")


def as_dict(value: Any) -> Json:
    """Return a dict as it is, and an SDK object as the dict that the server sent."""
    if isinstance(value, dict):
        return value
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True, by_alias=True, warnings=False)
    return dict(value.items())


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens from its size in UTF-8."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size // BYTES_PER_TOKEN


def reasoning_field(chat: Mapping[str, Any]) -> str | None:
    """Name the field in which this message carries reasoning, if any."""
    for field in REASONING_FIELDS:
        if (value := chat.get(field)) and isinstance(value, str):
            return field
    return None


def split_thinking(content: str) -> tuple[str, str]:
    """Split `<think>plan</think>answer` into plan and answer.

    The opening tag may be missing, because some chat templates write it themselves. A tag in
    quotes or code, or paired with an opener further in, is only being talked about.
    """
    opened = content.lstrip().startswith("<think>")
    body = content.lstrip().removeprefix("<think>") if opened else content
    ticks = start = 0
    last_tick = body.rfind("`")
    while (end := body.find("</think>", start)) >= 0:
        if not opened and "<think>" in body[start:end]:
            break
        ticks += body.count("`", start, end)
        start = end + len("</think>")
        before, after = body[end - 1 : end], body[start : start + 1]
        in_quotes = before == after and before in ("'", '"')
        in_prose = not opened and before == after == " "
        in_code = ticks % 2 and last_tick > end
        if not (in_code or in_quotes or in_prose):
            return body[:end].strip(), body[start:].lstrip()
    if not opened:
        return "", content
    plan, closed, answer = body.rpartition("</think>")
    return (plan.strip(), answer.lstrip()) if closed else (body.strip(), "")


def _read_content(content: Any) -> tuple[str, str]:
    """Return the text and the thinking of a string or a list of parts."""
    if content is None or isinstance(content, str):
        return content or "", ""
    if not isinstance(content, list | tuple):
        return json.dumps(content, ensure_ascii=False, default=str), ""
    texts, thoughts = [], []
    for part in content:
        if not isinstance(part, Mapping):
            texts.append(str(part))
        elif part.get("type") == "thinking":
            thoughts.append(_read_content(part.get("thinking"))[0])
        else:
            texts.append(part.get("text", part.get("refusal", f"[{part.get('type', 'data')}]")))
    return "\n".join(texts), "\n".join(thoughts)
