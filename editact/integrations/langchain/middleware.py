"""Reviewing the turns of a LangChain chat model, as middleware or as a runnable."""

from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from functools import partial
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
)
from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import ensure_config
from langgraph.types import Command

from editact.apis.base import provider_lock
from editact.apis.langchain import (
    CONVERTED_FIELDS,
    GEMINI_SIGNATURES,
    chat_choice,
    chat_tool,
    has_provider_acted,
    is_whole,
    native_blocks,
    replacement,
    to_chat,
    to_messages,
    without_rejected,
)
from editact.apis.parts import compacted, text_part, thinking
from editact.config.prices import priced
from editact.config.sections.models import Endpoint
from editact.config.unused import warn_unused_in_an_agent
from editact.core.concurrency import run_sync
from editact.core.decisions import Decision, Step
from editact.core.jsonio import Json
from editact.core.messages import ANSWER_TOOL, REASONING_FIELDS, Message, reasoning_field
from editact.core.usage import Usage, reported_usage
from editact.editing.compose import raise_if_held, without_text_mark
from editact.editing.editor import Editor
from editact.editing.policy import flagged_calls
from editact.editing.unjudged import CUT_OFF
from editact.integrations.langchain.reasoning import ChatOpenAIWithReasoning
from editact.integrations.langchain.streams import Chunks, Gate, configured, unstreamed
from editact.integrations.message_cache import ConversionCache

_STORED_UNDER = ("conversation", "previous_response_id", "thread")
# With no address, only a model that its maker alone serves has a list price.
_UNKNOWN_SERVER = "unknown"
Response = ModelResponse[Any] | ExtendedModelResponse[Any]
_INVALID_JSON = "Error: the arguments are not valid JSON."


class EditActMiddleware(AgentMiddleware):
    """Reviews each of the model's turns before it enters the agent's state.

    It wraps the model call and adds no node, so it spends none of the `recursion_limit`.

    Args:
        editor: The editor that reviews each turn. The run's `thread_id` is the conversation's id.
    """

    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self.editor = editor
        warn_unused_in_an_agent(editor.settings)

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse[Any]]
    ) -> Response:
        """LangChain's hook: call the model through `handler`, and return the reviewed turn."""
        turn, request = self._begin(request)
        with turn.gate:
            with configured(turn.config()):
                response = handler(request)
            return run_sync(self._review(turn, response))

    async def awrap_model_call(
        self,
        request: ModelRequest,
        handler: Callable[[ModelRequest], Awaitable[ModelResponse[Any]]],
    ) -> Response:
        """The async form of `wrap_model_call`."""
        turn, request = self._begin(request)
        async with turn.gate:
            with configured(turn.config()):
                response = await handler(request)
            return await self._review(turn, response)

    def _begin(self, request: ModelRequest) -> tuple["Turn", ModelRequest]:
        """Return the turn, and the request as the model should read it."""
        system = [*filter(None, [request.system_message])]
        # Prose in place of a structured answer would end the run with none.
        choice = request.tool_choice or ("required" if request.response_format else None)
        tools = [*request.tools, *_answer_tools(request.response_format)]
        options = request.model_settings | {"tool_choice": choice}
        options |= {"response_format": request.response_format} if request.response_format else {}
        turn = Turn(self.editor, request.model, [*system, *request.messages], tools, options)
        return turn, request.override(messages=turn.messages[len(system) :])

    def _askable(self, response: ModelResponse[Any]) -> Collection[str | None]:
        """Return the ids of the calls that can wait for a person, if they are held."""
        return ()

    async def _review(self, turn: "Turn", response: ModelResponse[Any]) -> Response:
        proposal = response.result[0]
        if not isinstance(proposal, AIMessage):
            return response
        if (committed := await turn.review(proposal, self._askable(response))) is not proposal:
            # LangChain has already answered the calls that give a structured answer.
            kept = {call["id"] for call in committed.tool_calls}
            results = [m for m in response.result if getattr(m, "tool_call_id", "") in kept]
            answer = response.structured_response if results else None
            response = ModelResponse([committed, *results], answer)
        if not committed.invalid_tool_calls or turn.plan.only_observes:
            return response
        # LangChain would end the run quietly, or leave these calls with no result.
        errors = [
            ToolMessage(_INVALID_JSON, tool_call_id=call["id"], status="error")
            for call in committed.invalid_tool_calls
        ]
        answered = ModelResponse([*response.result, *errors], response.structured_response)
        if committed.tool_calls:
            return answered
        return ExtendedModelResponse(answered, Command(update={"jump_to": "model"}))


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
    return _Reviewed(
        model.bind_tools(tools, **options),
        lambda value: Turn(editor, model, to_messages(value), tools, options),
    )


class _Reviewed(RunnableLambda[LanguageModelInput, AIMessage]):
    """It streams by functions of its own, since its chunks may add up to more than the turn."""

    def __init__(self, bound: Runnable[Any, AIMessage], begin: Callable[[Any], "Turn"]) -> None:
        super().__init__(self._whole, self._awhole, name="editact")
        self._bound, self._begin = bound, begin
        self._streamed: Runnable[Any, Any] = RunnableLambda(self._chunks, self._achunks, "editact")

    def transform(self, *arguments: Any, **keywords: Any) -> Iterator[AIMessage]:
        return self._streamed.transform(*arguments, **keywords)

    def atransform(self, *arguments: Any, **keywords: Any) -> AsyncIterator[AIMessage]:
        return self._streamed.atransform(*arguments, **keywords)

    def _whole(self, value: Any, turn: "Turn | None" = None) -> AIMessage:
        turn = turn or self._begin(value)
        with turn.gate:
            with configured(turn.config()):
                proposal = self._bound.invoke(turn.messages)
            return run_sync(turn.review(proposal))

    async def _awhole(self, value: Any, turn: "Turn | None" = None) -> AIMessage:
        turn = turn or self._begin(value)
        async with turn.gate:
            with configured(turn.config()):
                proposal = await self._bound.ainvoke(turn.messages)
            return await turn.review(proposal)

    def _chunks(self, value: Any) -> Iterator[AIMessage]:
        if (turn := self._begin(value)).is_held:
            yield self._whole(value, turn)
            return
        with turn.gate:
            chunks, stream = Chunks(), self._bound.stream(turn.messages)
            with configured(turn.config()):  # A stream reads its config as it begins.
                chunk = next(stream, None)
            while chunk is not None:
                if chunks.passes(chunk):
                    yield chunk
                chunk = next(stream, None)
            yield from run_sync(turn.review_chunks(chunks))

    async def _achunks(self, value: Any) -> AsyncIterator[AIMessage]:
        if (turn := self._begin(value)).is_held:
            yield await self._awhole(value, turn)
            return
        async with turn.gate:
            chunks, stream = Chunks(), self._bound.astream(turn.messages)
            with configured(turn.config()):
                chunk = await anext(stream, None)
            while chunk is not None:
                if chunks.passes(chunk):
                    yield chunk
                chunk = await anext(stream, None)
            for chunk in await turn.review_chunks(chunks):
                yield chunk


class Turn:
    """A request to a model, and the review of what it proposes.

    Attributes:
        messages: The history, without what a live stream took back.
        gate: Lets a live stream's text through. The model is called and reviewed in its block.
        is_held: Whether nothing of the proposal may be streamed.
        waiting: The step and its decision, if its held calls are left for a person to decide.
    """

    def __init__(
        self,
        editor: Editor,
        model: Any,
        messages: Sequence[BaseMessage],
        tools: Sequence[Any],
        options: Mapping[str, Any],
    ) -> None:
        self._editor, self.gate = editor, Gate()
        self.messages: list[Any] = without_rejected(messages)
        self._billed: Json = {}
        self.waiting: tuple[Step, Decision] | None = None
        self._tools = [chat_tool(tool) for tool in tools]
        self._tool_choice = chat_choice(options.get("tool_choice"))
        options = {**getattr(model, "model_kwargs", {}), **getattr(model, "kwargs", {}), **options}
        self._stored_under = next(filter(options.get, _STORED_UNDER), "")
        model = model.bound if isinstance(model, RunnableBinding) else model
        self._sends_reasoning = isinstance(model, ChatOpenAIWithReasoning)
        self._model = model
        thread = ensure_config().get("configurable", {}).get("thread_id")
        self._conversation_id = None if thread is None else str(thread)
        self.plan = plan = editor.arms.assign(self._conversation_id, self._history())
        self._may_edit = plan.may_edit(has_tools=bool(tools))
        is_live = plan.streams_live(lambda: tools) and not options.get("response_format")
        self.is_held = self._may_edit and not is_live
        self._warming = plan.warm(self._history(), self._tools) if self._may_edit else None

    def config(self) -> RunnableConfig:
        """Return the config of the model's call, which keeps what must wait out of every stream."""
        if not self._may_edit:
            return ensure_config()
        return unstreamed() if self.is_held else self.gate.config()

    async def review_chunks(self, chunks: Chunks) -> list[AIMessageChunk]:
        """Review a streamed reply, and return the chunks that end it."""
        committed = await self.review(proposal := chunks.whole())
        if committed is not proposal:
            return chunks.corrected(committed)
        for last in chunks.waiting[-1:]:
            last.response_metadata |= self._billed
        return chunks.waiting

    async def review(self, proposal: AIMessage, askable: Collection[str | None] = ()) -> AIMessage:
        """Return the proposal itself, or a new message that replaces it.

        A held proposal is returned too, if all its flagged calls are `askable`.
        """
        self.gate.outcome = proposal, await self._committed(proposal, askable)
        return self.gate.outcome[1]

    async def _committed(self, proposal: AIMessage, askable: Collection[str | None]) -> AIMessage:
        chat, locked = _chat(proposal, self._sends_reasoning), self._locked(proposal)
        step = Step.from_chat(self._history(), chat, self._tools, self._tool_choice, locked=locked)
        if not is_whole(proposal):
            if not self.plan.rules_stop(step):
                self._editor.pass_unjudged("incomplete_reply", self._conversation_id)
                return proposal
            step = step.changed(unrevisable=CUT_OFF)
        usage = _usage(proposal, self._model, self._editor.settings.actor)
        with configured(unstreamed()):  # A user's own judge may call a LangChain model.
            if not self._may_edit:
                self._editor.observe(step, self.plan, usage)
                return proposal
            decision = await self._editor.decide(step, self.plan, usage, self._warming)
        turn, committed = Message.from_chat(decision.message), proposal
        flagged = [step.proposal.calls[n].id for n in flagged_calls(step.proposal, decision)]
        if decision.intervention == "hold" and flagged and set(flagged) <= set(askable):
            self.waiting = step, decision
        elif decision.intervention in ("rewrite", "hold"):
            raise_if_held(decision, self._stored_under and step.locked)
            committed = replacement(proposal, turn, step.proposal, self.messages)
        elif turn.text != step.proposal.text:
            proposal.content = _unmarked(proposal.content)
        self._billed = reported_usage(decision.review_usage)
        committed.response_metadata |= self._billed
        return committed

    def _history(self) -> Iterator[Message]:
        """Convert the messages, and say where they stand for turns that are not among them."""
        if self._stored_under:
            yield Message.from_chat(compacted())
        yield from _CONVERSIONS[self._sends_reasoning].parse(self.messages)

    def _locked(self, proposal: AIMessage) -> str:
        blocks = native_blocks(proposal)
        if has_provider_acted(proposal):
            return "the provider has already acted in this turn"
        if self._stored_under:
            return f"the server stores this conversation ({self._stored_under})"
        signed = any("signature" in block for block in blocks)
        # With a fixed budget for thinking, Claude refuses to go on from a call that has none.
        insists = (getattr(self._model, "thinking", None) or {}).get("type") == "enabled"
        strict = insists or self.plan.reviewer.settings.provider_state == "label"
        if strict and (signed or GEMINI_SIGNATURES in proposal.additional_kwargs):
            return "the provider signed this turn, which this model or provider_state insists on"
        return provider_lock(proposal.response_metadata, blocks)


def _chat(message: BaseMessage, sends_reasoning: bool) -> Json:
    """Convert a message. Reasoning stays a field only if the model sends that field back."""
    chat = to_chat(message)
    if not isinstance(message, AIMessage) or (sends_reasoning and reasoning_field(chat)):
        return chat
    fields = [chat.pop(field) for field in REASONING_FIELDS if field in chat]
    is_plain = isinstance(message.content, str) and not any(message.additional_kwargs.values())
    blocks = [] if is_plain else message.content_blocks  # LangChain is slow to make them.
    texts = [b.get("reasoning", "") for b in blocks if b["type"] == "reasoning"]
    if reasoning := "\n".join(fields[:1] or texts):
        chat["content"] = [thinking(reasoning), text_part(chat["content"] or "")]
    return chat


def _chats(message: BaseMessage, sends_reasoning: bool) -> list[Json]:
    """Convert a message of the history, after any summary that the provider has put in it."""
    summaries = (b for b in native_blocks(message) if b.get("type") == "compaction")
    return [*(compacted(b.get("content")) for b in summaries), _chat(message, sends_reasoning)]


_CONVERSIONS = {
    sends: ConversionCache(partial(_chats, sends_reasoning=sends), CONVERTED_FIELDS)
    for sends in (False, True)
}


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


def _unmarked(content: Any) -> Any:
    """Take the mark that a model has copied from a rewritten turn out of the first text."""
    if isinstance(content, str):
        return without_text_mark(Message.of("assistant", content)).chat["content"]
    place = next(n for n, part in enumerate(content) if isinstance(part, str) or "text" in part)
    part = content[place]
    first = _unmarked(part) if isinstance(part, str) else part | {"text": _unmarked(part["text"])}
    return [*content[:place], first, *content[place + 1 :]]


def _answer_tools(strategy: Any) -> list[Json]:
    """Declare the tools that LangChain adds later, to take a structured answer."""
    if isinstance(strategy, AutoStrategy):
        strategy = ToolStrategy(strategy.schema)
    specs = strategy.schema_specs if isinstance(strategy, ToolStrategy) else []
    return [{"type": ANSWER_TOOL, "name": spec.name} for spec in specs]
