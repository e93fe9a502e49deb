"""Reviewing one turn of a LangChain chat model."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, runtime_checkable

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableLambda
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langchain_core.utils.function_calling import convert_to_openai_tool

from editact.config.prices import priced
from editact.config.sections.models import Endpoint
from editact.config.unused import warn_unused_in_an_agent
from editact.core.concurrency import run_sync
from editact.core.decisions import Step
from editact.core.jsonio import Json
from editact.core.messages import REASONING_FIELDS, Message, ToolCall, reasoning_field
from editact.core.usage import Usage
from editact.editing.editor import Editor
from editact.formats.langchain import to_chat, to_messages
from editact.formats.parts import named_choice, text_part, thinking
from editact.integrations.langchain.reasoning import ChatOpenAIWithReasoning

# Where LangChain keeps the signatures of Gemini's calls, by id.
_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
# How OpenAI's two protocols, Gemini, Anthropic and Bedrock say that a reply hit the token cap.
_CUT = (
    ("finish_reason", "length"),
    ("status", "incomplete"),
    ("finish_reason", "MAX_TOKENS"),
    ("stop_reason", "max_tokens"),
    ("stopReason", "max_tokens"),
)
_KEPT_METADATA = {"model_name", "model_provider", "token_usage", "usage"}
_ID_PREFIX = "editact-"
# With no address, only a model that its maker alone serves has a list price.
_UNKNOWN_SERVER = "unknown"
_SCHEMA_KEYS = {"function", "parameters", "input_schema", "toolSpec", "title", "description"}


class Turn:
    """A request to a model, and the review of what it proposes."""

    def __init__(
        self,
        editor: Editor,
        model: Any,
        messages: Sequence[BaseMessage],
        tools: Sequence[Any],
        tool_choice: Any = None,
    ) -> None:
        self._editor, self._messages = editor, messages
        self._tools = [_as_chat_tool(tool) for tool in tools]
        self._tool_choice = _as_chat_choice(tool_choice)
        model = model.bound if isinstance(model, RunnableBinding) else model
        self._sends_reasoning = isinstance(model, ChatOpenAIWithReasoning)
        self._model = model
        thread = ensure_config().get("configurable", {}).get("thread_id")
        self._conversation_id = None if thread is None else str(thread)
        history = (Message.from_chat(self._chat(message)) for message in messages)
        self.assigned = assigned = editor.arms.assign(self._conversation_id, history)
        self._may_edit = assigned.may_edit(has_tools=bool(tools))
        chats = map(self._chat, messages)
        self._warming = assigned.warm(chats, self._tools) if self._may_edit else None

    def as_sent(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """Copy revised reasoning into the content, for a model that would drop its field."""
        return [m if self._sends_reasoning else _with_reasoning_as_text(m) for m in messages]

    def proposing(self) -> AbstractContextManager[None]:
        """Keep the model's output out of every stream, if it may yet be rejected."""
        return _unstreamed() if self._may_edit else nullcontext()

    async def review(self, proposal: AIMessage) -> AIMessage:
        """Return the proposal itself, or a new message that replaces it."""
        if any(proposal.response_metadata.get(key) == value for key, value in _CUT):
            self._editor.pass_unjudged("incomplete_reply", self._conversation_id)
            return proposal
        history = map(self._chat, self._messages)
        step = Step.from_chat(history, self._chat(proposal), self._tools, self._tool_choice)
        step = step.changed(locked=self._locked(proposal))
        usage = _usage(proposal, self._model, self._editor.settings.actor)
        with _unstreamed():  # A user's own judge may call a LangChain model.
            if not self._may_edit:
                self._editor.observe(step, self.assigned, usage)
                return proposal
            decision = await self._editor.decide(step, self.assigned, usage, self._warming)
        edited = decision.intervention in ("rewrite", "hold")
        return _replacement(proposal, Message.from_chat(decision.message)) if edited else proposal

    def _chat(self, message: BaseMessage) -> Json:
        """Convert a message. Reasoning stays a field only if this model sends that field back."""
        chat = to_chat(message)
        if not isinstance(message, AIMessage) or (self._sends_reasoning and reasoning_field(chat)):
            return chat
        fields = [chat.pop(field) for field in REASONING_FIELDS if field in chat]
        texts = [b.get("reasoning", "") for b in message.content_blocks if b["type"] == "reasoning"]
        if reasoning := "\n".join(fields[:1] or texts):
            chat["content"] = [thinking(reasoning), text_part(chat["content"] or "")]
        return chat

    def _locked(self, proposal: AIMessage) -> str:
        if any(block["type"] == "server_tool_call" for block in proposal.content_blocks):
            return "the provider has already acted in this turn"
        blocks = [block for block in proposal.content if isinstance(block, dict)]
        signed = any("signature" in (*block, *block.get("extras", ())) for block in blocks)
        signed = signed or _GEMINI_SIGNATURES in proposal.additional_kwargs
        if signed and self.assigned.reviewer.settings.provider_state == "label":
            return "the provider signed this turn, and provider_state is label"
        return ""


def reviewed(
    model: BaseChatModel, tools: Sequence[Any], editor: Editor, **options: Any
) -> Runnable[LanguageModelInput, AIMessage]:
    """Bind tools to a model and review its turns, in place of `model.bind_tools(tools)`.

    Args:
        model: Any LangChain chat model.
        tools: The tools, in any form that `bind_tools` takes.
        editor: The editor that reviews each turn.
        **options: More arguments for `bind_tools`, such as `tool_choice`.

    Returns:
        A runnable that takes a chat model's input, and returns the turn to commit.
    """
    warn_unused_in_an_agent(editor.settings)
    bound = model.bind_tools(tools, **options)

    def begin(value: LanguageModelInput) -> tuple[Turn, list[AnyMessage]]:
        messages: Any = to_messages(value)
        turn = Turn(editor, model, messages, tools, options.get("tool_choice"))
        return turn, turn.as_sent(messages)

    def invoke(value: LanguageModelInput) -> AIMessage:
        turn, messages = begin(value)
        with turn.proposing():
            proposal = bound.invoke(messages)
        return run_sync(turn.review(proposal))

    async def ainvoke(value: LanguageModelInput) -> AIMessage:
        turn, messages = begin(value)
        with turn.proposing():
            proposal = await bound.ainvoke(messages)
        return await turn.review(proposal)

    return RunnableLambda(invoke, ainvoke, name="editact")


@runtime_checkable
class _StreamHandler(Protocol):
    """The callback handlers through which LangChain and LangGraph stream a model's output."""

    def tap_output_aiter(self, run_id: uuid.UUID, output: Any) -> Any: ...


@contextmanager
def _unstreamed() -> Iterator[None]:
    """Hide model calls from streams, and leave tracers attached.

    The `nostream` tag would hide them from `stream`, but not from `astream_events`.
    """
    config = ensure_config()
    if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        config["callbacks"] = callbacks = callbacks.copy()
        for handler in [h for h in callbacks.handlers if isinstance(h, _StreamHandler)]:
            callbacks.remove_handler(handler)
    config["tags"] = [*config.get("tags", ()), "nostream"]
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def _as_chat_tool(tool: Any) -> Json:
    """A dict with no schema is a provider's own tool, such as Gemini's `{"google_search": {}}`."""
    if isinstance(tool, dict) and not tool.keys() & _SCHEMA_KEYS:
        return {"type": next(iter(tool), "unknown")} | tool
    return convert_to_openai_tool(tool)


def _with_reasoning_as_text(message: AnyMessage) -> AnyMessage:
    ours = isinstance(message, AIMessage) and str(message.id).startswith(_ID_PREFIX)
    if ours and not message.content and (field := reasoning_field(message.additional_kwargs)):
        return message.model_copy(update={"content": message.additional_kwargs[field]})
    return message


def _as_chat_choice(choice: Any) -> Any:
    if choice is True or choice == "any":
        return "required"
    if isinstance(choice, str) and choice not in ("auto", "none", "required"):
        return named_choice(choice)
    return choice or None


def _usage(message: AIMessage, model: Any, actor: Endpoint) -> Usage | None:
    """Return a reply's usage, at the `actor`'s price or else the list price of its model."""
    if not (used := message.usage_metadata):
        return None
    details = used.get("input_token_details", {})
    usage = Usage(
        calls=1,
        prompt_tokens=used["input_tokens"],
        cached_tokens=details.get("cache_read") or 0,
        cache_write_tokens=details.get("cache_creation") or 0,
        completion_tokens=used["output_tokens"],
    )
    name = message.response_metadata.get("model_name")
    url = getattr(model, "openai_api_base", None) or _UNKNOWN_SERVER
    return priced(usage, actor.model_copy(update={"model": name, "base_url": url}))


def _replacement(proposal: AIMessage, turn: Message) -> AIMessage:
    """Build a new message. An edited one would keep copies of the old calls and reasoning."""
    field = reasoning_field(turn.chat)
    kept = proposal.response_metadata.keys() & _KEPT_METADATA
    return AIMessage(
        id=f"{_ID_PREFIX}{uuid.uuid4()}",
        name=proposal.name,
        content=turn.text,
        tool_calls=[{"name": c.name, "args": _arguments(c), "id": c.id} for c in turn.calls],
        additional_kwargs={field: turn.reasoning} if field else {},
        usage_metadata=proposal.usage_metadata,
        response_metadata={key: proposal.response_metadata[key] for key in kept},
    )


def _arguments(call: ToolCall) -> Json:
    """LangChain holds a custom tool's free text under this name."""
    return {"__arg1": call.arguments} if call.values is None else call.values
