"""`Editor`: the one entry point that every surface calls."""

import asyncio
import concurrent.futures
import inspect
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from editact.config.endpoints import is_embedded
from editact.config.loading import Config, load_settings, underlaid
from editact.config.settings import Settings
from editact.core.concurrency import in_background, run_sync
from editact.core.decisions import Decision, Step
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolSpec
from editact.core.protocols import Judge, Model, Reviser
from editact.core.usage import Usage, add_usage
from editact.editing import background
from editact.editing.parts import build_parts
from editact.editing.review import Review
from editact.records.conversations import Entry
from editact.records.log import DecisionLog

log = logging.getLogger("editact")

Warming = concurrent.futures.Future[dict[str, Usage]] | None


class Editor:
    """Judges proposed turns and rewrites the noisy ones. One serves many conversations at once.

    `model` is the world model: a name on the server at `base_url`, `hf:ID`, or a `Model`.
    `judge` and `reviser` take that section's settings or your own object. Any other setting is a
    keyword, and wins over `config`, which is a YAML file or a preset's name. `on_decision` is
    called with each decision.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        judge: Judge | Mapping[str, Any] | None = None,
        reviser: Reviser | Mapping[str, Any] | None = None,
        config: Config = None,
        on_decision: Callable[[Decision], object] | None = None,
        **settings: Any,
    ) -> None:
        name, own_model = (model, None) if isinstance(model, str) else (None, model)
        if isinstance(judge, Mapping):
            settings["judge"], judge = judge, None
        if isinstance(reviser, Mapping):
            settings["reviser"], reviser = reviser, None
        world_model = {"model": name, "base_url": base_url, "api_key": api_key}
        self.settings = load_settings(load_settings(config, **settings), world_model=world_model)
        if judge is None and own_model is None and _embedded_model_would_judge(self.settings):
            self.settings = underlaid(self.settings, "careful")
        self.reviewer = Review(self.settings, build_parts(self.settings, own_model, judge, reviser))
        self.counts: Counter[str] = Counter()
        self._on_decision = on_decision
        self.decision_log = DecisionLog.at(self.settings.log) if self.settings.log else None

    @classmethod
    def from_config(cls, config: Config, **settings: Any) -> Self:
        """Make an editor from a YAML file or a preset's name."""
        return cls(config=config, **settings)

    async def areview(
        self,
        messages: Iterable[Any],
        proposal: Any,
        tools: Iterable[Any] | None = None,
        *,
        tool_choice: str | Json | None = None,
        conversation_id: str | None = None,
    ) -> Decision:
        """Decide which turn to commit after `messages`: the proposal, or one in its place.

        If the judge or the reviser fails, times out or answers nonsense, the proposal comes back as
        a `fallback` with the reason, and a warning is logged.
        """
        step = Step.from_chat(messages, proposal, tools, tool_choice)
        return await self.decide(step, conversation_id)

    def review(
        self,
        messages: Iterable[Any],
        proposal: Any,
        tools: Iterable[Any] | None = None,
        *,
        tool_choice: str | Json | None = None,
        conversation_id: str | None = None,
    ) -> Decision:
        """Do what `areview` does, blocking. It works inside a running event loop too."""
        return run_sync(
            self.areview(
                messages, proposal, tools, tool_choice=tool_choice, conversation_id=conversation_id
            )
        )

    def may_edit(self, has_tools: bool) -> bool:
        """Whether a request's reply could be changed, so that it must be held back until judged."""
        judged = has_tools or self.settings.judge_replies or self.settings.text_actions.action
        return self.settings.mode == "edit" and bool(judged)

    @property
    def may_write_prose(self) -> bool:
        """Whether an edit could be a turn with no call."""
        settings, patterns = self.settings, self.settings.text_actions
        holds = settings.protected_tools or patterns.protected
        return bool(holds or settings.revise_to_reply or patterns.action)

    def warm(self, messages: Iterable[Any], tools: Iterable[Any]) -> Warming:
        """With `warm_cache`, start the judge's server on a request that the actor is answering."""
        if not self.settings.warm_cache:
            return None
        history, specs = (
            list(map(Message.from_chat, messages)),
            tuple(map(ToolSpec.from_chat, tools)),
        )
        return in_background(self.reviewer.warm(history, specs))

    async def decide(
        self,
        step: Step,
        conversation_id: str | None,
        actor: Usage | None = None,
        warming: Warming = None,
    ) -> Decision:
        """Review a step that a surface has translated. `actor` is what the proposal cost."""
        warmed = await asyncio.wrap_future(warming) if warming else None
        decision = await self._review(step, conversation_id, actor)
        decision = decision.changed(usage=add_usage(decision.usage, warmed)) if warmed else decision
        await self._publish(decision, self._place(step, decision.message, conversation_id))
        return decision

    def observe(self, step: Step, conversation_id: str | None, actor: Usage | None = None) -> None:
        """Review a step that has already gone ahead, and return at once."""
        entry = self._place(step, step.proposal.chat, conversation_id)
        skip = background.is_full()

        async def review() -> None:
            decision = await self._review(step, conversation_id, actor, skip=skip)
            await self._publish(decision.changed(waited=False), entry)

        background.start(review())

    async def _review(
        self, step: Step, conversation_id: str | None, actor: Usage | None, skip: bool = False
    ) -> Decision:
        if skip:
            decision = self.reviewer.skip(step, f"{background.MAX_WAITING} reviews are waiting")
        else:
            decision = await self.reviewer.judge(step)
        if self.reviewer.needs_revision(decision):
            decision = await self.reviewer.revise(step, decision)
        usage = ({"actor": actor} if actor else {}) | decision.usage
        return decision.changed(conversation_id=conversation_id, usage=usage)

    def _place(self, step: Step, turn: Json, conversation_id: str | None) -> Entry | None:
        return (
            self.decision_log.place(step, turn, conversation_id, self.settings)
            if self.decision_log
            else None
        )

    async def _publish(self, decision: Decision, entry: Entry | None) -> None:
        self.counts[decision.intervention] += 1
        if self.decision_log and entry:
            self.decision_log.write(entry, decision)
        try:
            if self._on_decision and inspect.isawaitable(called := self._on_decision(decision)):
                await called
        except Exception:
            log.exception("on_decision failed")


def _embedded_model_would_judge(settings: Settings) -> bool:
    """Its verdicts do more harm than good, so it edits by them only where `judge` is configured."""
    unset = not settings.judge.model_fields_set
    return settings.mode == "edit" and unset and is_embedded(settings, "judge")
