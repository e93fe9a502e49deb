"""One turn of a LangChain model, reviewed."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langchain_core.utils.function_calling import convert_to_openai_tool

from editact.core.concurrency import run_sync
from editact.core.decisions import Step
from editact.core.jsonio import Json
from editact.core.messages import REASONING_FIELDS, Message, reasoning_field
from editact.core.usage import Usage
from editact.editing.editor import Editor
from editact.formats.langchain import to_chat
from editact.formats.parts import text_part, thinking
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
_OUR_ID = "editact-"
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
        self._sends_reasoning = isinstance(getattr(model, "bound", model), ChatOpenAIWithReasoning)
        self._holds = editor.may_edit(has_tools=bool(tools))
        self._warming = editor.warm(map(self._chat, messages), self._tools) if self._holds else None
        thread = ensure_config().get("configurable", {}).get("thread_id")
        self._conversation_id = None if thread is None else str(thread)

    def as_sent(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """Copy revised reasoning into the content, for a model that would drop its field."""
        return [m if self._sends_reasoning else _with_reasoning_as_text(m) for m in messages]

    @contextmanager
    def drafting(self) -> Iterator[None]:
        """Keep the draft out of every stream if it may yet be rejected."""
        with _unstreamed() if self._holds else nullcontext():
            yield

    async def review(self, proposal: AIMessage) -> AIMessage:
        """Return the proposal itself, or a new message in its place."""
        if any(proposal.response_metadata.get(key) == value for key, value in _CUT):
            return proposal
        history = map(self._chat, self._messages)
        step = Step.from_chat(history, self._chat(proposal), self._tools, self._tool_choice)
        step = step.changed(locked=self._locked(proposal))
        with _unstreamed():  # A user's own judge may call a LangChain model.
            if not self._holds:
                self._editor.observe(step, self._conversation_id, _usage(proposal))
                return proposal
            decision = await self._editor.decide(
                step, self._conversation_id, _usage(proposal), self._warming
            )
        edited = decision.intervention in ("rewrite", "hold")
        return _in_place_of(proposal, Message.from_chat(decision.message)) if edited else proposal

    def _chat(self, message: BaseMessage) -> Json:
        """Show reasoning as a field only if this model sends that field back."""
        chat = to_chat(message)
        if not isinstance(message, AIMessage) or (self._sends_reasoning and reasoning_field(chat)):
            return chat
        fields = [chat.pop(field) for field in REASONING_FIELDS if field in chat]
        blocks = [
            b.get("reasoning", "") for b in message.content_blocks if b["type"] == "reasoning"
        ]
        if reasoning := "\n".join(fields[:1] or blocks):
            chat["content"] = [thinking(reasoning), text_part(chat["content"] or "")]
        return chat

    def _locked(self, proposal: AIMessage) -> str:
        if any(block["type"] == "server_tool_call" for block in proposal.content_blocks):
            return "the provider has already acted in this turn"
        blocks = [block for block in proposal.content if isinstance(block, dict)]
        signed = any(
            "signature" in block or "signature" in block.get("extras", ()) for block in blocks
        )
        if self._editor.settings.provider_state == "label" and (
            signed or _GEMINI_SIGNATURES in proposal.additional_kwargs
        ):
            return "the provider signed this turn, and provider_state is label"
        return ""


def reviewed(
    model: BaseChatModel, tools: Sequence[Any], editor: Editor, **options: Any
) -> Runnable[LanguageModelInput, AIMessage]:
    """Use in place of `model.bind_tools(tools, **options)`, in a graph that you built by hand."""
    bound = model.bind_tools(tools, **options)

    def begin(given: LanguageModelInput) -> tuple[Turn, list[AnyMessage]]:
        messages: Any = model._convert_input(given).to_messages()
        turn = Turn(editor, model, messages, tools, options.get("tool_choice"))
        return turn, turn.as_sent(messages)

    def invoke(given: LanguageModelInput) -> AIMessage:
        turn, messages = begin(given)
        with turn.drafting():
            proposal = bound.invoke(messages)
        return run_sync(turn.review(proposal))

    async def ainvoke(given: LanguageModelInput) -> AIMessage:
        turn, messages = begin(given)
        with turn.drafting():
            proposal = await bound.ainvoke(messages)
        return await turn.review(proposal)

    return RunnableLambda(invoke, ainvoke, name="editact")


@contextmanager
def _unstreamed() -> Iterator[None]:
    """Hide model calls from streams, and leave tracers attached.

    The `nostream` tag would hide them from `stream`, but not from `astream_events`.
    """
    config = ensure_config()
    if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        config["callbacks"] = callbacks = callbacks.copy()
        for handler in [h for h in callbacks.handlers if hasattr(h, "tap_output_aiter")]:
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
    ours = isinstance(message, AIMessage) and str(message.id).startswith(_OUR_ID)
    if ours and not message.content and (field := reasoning_field(message.additional_kwargs)):
        return message.model_copy(update={"content": message.additional_kwargs[field]})
    return message


def _as_chat_choice(choice: Any) -> Any:
    if choice is True or choice == "any":
        return "required"
    if isinstance(choice, str) and choice not in ("auto", "none", "required"):
        return {"type": "function", "function": {"name": choice}}
    return choice or None


def _usage(message: AIMessage) -> Usage | None:
    if not (used := message.usage_metadata):
        return None
    return Usage(
        calls=1,
        prompt_tokens=used["input_tokens"],
        cached_tokens=used.get("input_token_details", {}).get("cache_read") or 0,
        completion_tokens=used["output_tokens"],
    )


def _in_place_of(proposal: AIMessage, turn: Message) -> AIMessage:
    """Build a new message. An edited one would keep copies of the old calls and reasoning."""
    field = reasoning_field(turn.chat)
    kept = proposal.response_metadata.keys() & {
        "model_name",
        "model_provider",
        "token_usage",
        "usage",
    }
    return AIMessage(
        id=f"{_OUR_ID}{uuid.uuid4()}",
        name=proposal.name,
        content=turn.text,
        tool_calls=[{"name": c.name, "args": c.values, "id": c.id} for c in turn.calls],
        additional_kwargs={field: turn.reasoning} if field else {},
        usage_metadata=proposal.usage_metadata,
        response_metadata={key: proposal.response_metadata[key] for key in kept},
    )
