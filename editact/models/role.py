"""A model in one role: its prompts fitted to its context, and its use counted."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from editact.config import plugins
from editact.config.endpoints import is_class, resolve, runs_in_process
from editact.config.settings import Endpoint, Price, Role, Settings
from editact.core.errors import ContextOverflowError
from editact.core.folding import fold
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.protocols import Completion, Model, Request
from editact.core.usage import Usage, charge
from editact.models import passthrough
from editact.models.local.trained import read_trained
from editact.models.repair import with_recovered_calls
from editact.models.replies import prompt_was_cut, words_in
from editact.models.server import ServerModel
from editact.models.text_actions import as_text, from_text

log = logging.getLogger("editact")

DEFAULT_CONTEXT_TOKENS = 128_000
# The rest of the context is for instructions, tools, the proposal and the reply.
HISTORY_SHARE = 0.75


class RoleModel:
    """One role's model. `model` stands in, unless that role's own settings name another."""

    def __init__(self, settings: Settings, role: Role, model: Model | None = None) -> None:
        self.role = role
        model = None if role != "actor" and getattr(settings, role).model else model
        self.endpoint = resolve(settings, role) if model is None else _for_object(settings, role)
        self.model = model or _connect(self.endpoint)
        here = runs_in_process(self.endpoint)
        self.trained = read_trained(Path(self.endpoint.model or "")) if here else None
        usual = self.trained.actions if self.trained else "text" if here else "native"
        self.writes_text = (self.endpoint.actions or usual) == "text"
        self.context_tokens = self.endpoint.context_tokens or DEFAULT_CONTEXT_TOKENS
        self.parser_is_off = False
        # A benchmark turns this on: a prompt that does not fit is then an error, and never folded.
        self.whole_prompts = False

    @property
    def fingerprint(self) -> Json:
        """The settings that can change an answer, unlike keys, deadlines and prices."""
        names = {
            "model",
            "base_url",
            "temperature",
            "max_tokens",
            "actions",
            "extra_body",
            "options",
        }
        folding = set() if self.whole_prompts else {"context_tokens", "reasoning_field"}
        given = names | (folding & self.endpoint.model_fields_set)
        return self.endpoint.model_dump(mode="json", include=given)

    @property
    def is_greedy(self) -> bool:
        """Whether it gives the same reply each time, whatever a request asks for."""
        temperature = self.endpoint.temperature
        return temperature == 0 or (temperature is None and runs_in_process(self.endpoint))

    async def prepare(self) -> None:
        """Check a server at no cost, or load weights, and learn the context's size."""
        if prepare := getattr(self.model, "prepare", None):
            found = await prepare()
            self.context_tokens = self.endpoint.context_tokens or found or self.context_tokens

    async def ask_about(
        self, history: Sequence[Message], write: Callable[[list[Message]], Request]
    ) -> Completion:
        """Ask what `write` makes of the folded history. On overflow, fold further and ask again."""
        if self.whole_prompts:
            return await self.ask(write(list(history)))
        budget = int(self.context_tokens * HISTORY_SHARE)
        shown = fold(history, budget)
        while True:
            request = write(shown)
            try:
                return await self.ask(request)
            except ContextOverflowError:
                # The context is smaller than this whole request, whoever's conversation it is.
                if self.endpoint.context_tokens is None:
                    self.context_tokens = min(self.context_tokens, _size(request.messages))
                size = _size(shown)
                budget = min(budget, size) // 2
                shown = fold(history, budget)
                if _size(shown) >= size:
                    raise

    async def ask(self, request: Request) -> Completion:
        """Ask once, and charge the role."""
        if (
            self.whole_prompts
            and (most := self.endpoint.context_tokens)
            and words_in(request) > most
        ):
            raise ContextOverflowError(f"the prompt is longer than context_tokens ({most:,})")
        completion = await self.model.complete(as_text(request) if self.writes_text else request)
        charge(self.role, priced(completion.usage, self.endpoint.price))
        if self.whole_prompts and prompt_was_cut(request, completion):
            read = completion.usage.prompt_tokens
            raise ContextOverflowError(f"the server cut the prompt, and read only {read:,} tokens")
        if request.tool_choice == "none":
            return completion
        if self.writes_text:
            return from_text(completion, request.tools, request.prefill)
        message = with_recovered_calls(completion.message, request.tools)
        if message is completion.message:
            return completion
        if self.endpoint.base_url and not self.parser_is_off:
            self.parser_is_off = True
            log.warning(
                "the %s's tool calls arrive as text, so its server's tool-call parser is off or "
                "wrong (vLLM: --enable-auto-tool-choice --tool-call-parser; llama.cpp: --jinja)",
                self.role,
            )
        return completion.changed(message=message)


def _connect(endpoint: Endpoint) -> Model:
    if runs_in_process(endpoint):
        from editact.models.local.embedded import EmbeddedModel

        return EmbeddedModel(endpoint)
    if is_class(endpoint):
        own: Model = plugins.build(endpoint.model or "", endpoint.options, needs="complete")
        return own
    if endpoint.api_key == passthrough.KEY:
        return ServerModel(endpoint, passthrough.PassthroughTransport(endpoint))
    from editact.models.transport import Transport

    return ServerModel(endpoint, Transport(endpoint))


def _for_object(settings: Settings, role: Role) -> Endpoint:
    """Resolve the other settings for a model that was handed over ready-made."""
    section = "actor" if role == "actor" else "world_model"
    named = getattr(settings, section).model_copy(
        update={"model": "editact:Model", "base_url": None}
    )
    return resolve(settings.model_copy(update={section: named}), role)


def _size(messages: list[Message]) -> int:
    return sum(message.tokens for message in messages)


def priced(usage: Usage, price: Price | None) -> Usage:
    """Add what the tokens cost, if the price is known."""
    if price is None:
        return usage
    cached_price = price.input if price.cached_input is None else price.cached_input
    micro_usd = (
        (usage.prompt_tokens - usage.cached_tokens) * price.input
        + usage.cached_tokens * cached_price
        + usage.completion_tokens * price.output
    )
    return usage.changed(cost_usd=micro_usd / 1e6)
