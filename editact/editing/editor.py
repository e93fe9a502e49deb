"""`Editor`, the entry point that `wrap`, the proxy, the middleware and the loop all call."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple, Self

from editact.config.endpoints import is_embedded
from editact.config.loading import Config, load_settings, underlaid, variant_settings
from editact.config.settings import Settings
from editact.core import concurrency
from editact.core.concurrency import run_sync
from editact.core.decisions import Decision, Step
from editact.core.errors import InputError, describe
from editact.core.jsonio import Json
from editact.core.progress import log
from editact.core.protocols import Judge, Model, Reviser
from editact.core.usage import Usage, add_usage
from editact.editing import background
from editact.editing.arms import Arms, ReviewPlan
from editact.editing.background import Warming
from editact.editing.parts import build_parts, reviser_if_missing
from editact.editing.review import Review, fallback
from editact.editing.unjudged import ADVICE
from editact.io.redaction import redact
from editact.io.trace_export import export_traces
from editact.records.conversations import Entry
from editact.records.log import DecisionLog
from editact.records.outcomes import record_outcome
from editact.records.side_files import add_unjudged
from editact.rollout.spending import Spending

APPROVED = "it was held, and then approved"


class Collaborators(NamedTuple):
    """What an integration gives an editor. The editor builds the rest from its settings.

    Attributes:
        reviewer: A review whose models are already loaded.
        decision_log: Where decisions are written, if the settings name no `log`.
        spending: The count of what reviews spend, where several editors share one budget.
        on_unjudged: Is called with the cause of each reply that gets no review.
    """

    reviewer: Review | None = None
    decision_log: DecisionLog | None = None
    spending: Spending | None = None
    on_unjudged: Callable[[str], object] | None = None


class Editor:
    """Judges proposed turns and rewrites the noisy ones. One serves many conversations at once.

    Args:
        model: The world model, which judges and revises: a name on the server at `base_url`,
            `hf:ID` for one that runs in this process, or your own `Model`.
        base_url: The address of an OpenAI-compatible server, ending in `/v1`.
        api_key: That server's key.
        judge: The settings of the `judge` section, or your own `Judge`.
        reviser: The settings of the `reviser` section, or your own `Reviser`.
        config: A YAML file, or a preset's name.
        on_decision: A plain or async function that is called with each `Decision`.
        on_hold: A plain or async function that is asked about each held step, with its `Decision`.
            If it returns `True`, as when a person approves, the proposal goes ahead.
        collaborators: For EditAct's own integrations, and not a stable interface.
        **settings: Any other setting. It wins over `config`.

    Attributes:
        settings: The settings in force.
        counts: The number of decisions so far, by their `intervention`.
        unjudged: The number of replies so far that went by with no review, by cause.

    Raises:
        InputError: If a setting is wrong.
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
        on_hold: Callable[[Decision], object] | None = None,
        collaborators: Collaborators | None = None,
        **settings: Any,
    ) -> None:
        name, own_model = (model, None) if isinstance(model, str) else (None, model)
        if isinstance(judge, Mapping):
            settings["judge"], judge = judge, None
        if isinstance(reviser, Mapping):
            settings["reviser"], reviser = reviser, None
        world_model = {"model": name, "base_url": base_url, "api_key": api_key}
        loaded = load_settings(load_settings(config, **settings), world_model=world_model)
        if loaded.guard and not loaded.log:
            raise InputError("guard needs log, where the outcomes are kept")

        def build(settings: Settings) -> Review:
            if judge is None and own_model is None and _embedded_model_would_judge(settings):
                # Outside a sandbox, only a preset that the user named lets a revision write.
                settings = underlaid(
                    settings, "small-model", "revise_to_write", "profile", "stream"
                )
            elif reviser is None and own_model is None and (absent := reviser_if_missing(settings)):
                return Review(settings, build_parts(settings, None, judge, absent))
            return Review(settings, build_parts(settings, own_model, judge, reviser))

        export_traces()
        given = collaborators or Collaborators()
        self.reviewer = given.reviewer or build(loaded)
        self.settings = loaded if given.reviewer else self.reviewer.settings
        self.decision_log = DecisionLog.at(loaded.log) if loaded.log else given.decision_log
        variants = {name: build(variant_settings(loaded, name)) for name in loaded.variants}
        self.arms = Arms(self.reviewer, variants, given.spending)
        self._on_hold = on_hold
        self.counts: Counter[str] = Counter()
        self.unjudged: Counter[str] = Counter()
        self._on_decision, self._on_unjudged = on_decision, given.on_unjudged

    @classmethod
    def from_config(cls, config: Config, **settings: Any) -> Self:
        """Make an editor from a configuration.

        Args:
            config: A YAML file, or a preset's name.
            **settings: Any argument of `Editor`. It wins over `config`.

        Returns:
            The editor.

        Raises:
            InputError: If the file or a setting is wrong.
        """
        return cls(config=config, **settings)

    def review(
        self,
        messages: Iterable[Any],
        proposal: Any,
        tools: Iterable[Any] | None = None,
        *,
        tool_choice: str | Json | None = None,
        conversation_id: str | None = None,
    ) -> Decision:
        """Judge a proposed assistant message, and revise it if it is noisy.

        It blocks, and works inside a running event loop too.

        Args:
            messages: The history, as OpenAI chat dicts.
            proposal: The assistant message to review.
            tools: The tools offered to the agent, in OpenAI's format.
            tool_choice: The request's tool choice, which a revision obeys.
            conversation_id: Groups decisions in the log, and decides the arm in a rollout.

        Returns:
            A `Decision`. Append its `message` to the history. If the judge or the reviser fails,
                that is the proposal, and the decision is a `fallback` with the reason.

        Raises:
            InputError: If a message or a tool is not in OpenAI's format.
            ReviewError: If the review fails and `on_error` is `raise`.
        """
        step = Step.from_chat(messages, proposal, tools, tool_choice)
        return run_sync(self._decide(step, self.arms.assign(conversation_id, step.history)))

    async def areview(
        self,
        messages: Iterable[Any],
        proposal: Any,
        tools: Iterable[Any] | None = None,
        *,
        tool_choice: str | Json | None = None,
        conversation_id: str | None = None,
    ) -> Decision:
        """The async form of `review`, with the same arguments, result and errors."""
        step = Step.from_chat(messages, proposal, tools, tool_choice)
        return await self._decide(step, self.arms.assign(conversation_id, step.history))

    def record_outcome(self, conversation_id: str, reward: float) -> None:
        """Report how a conversation turned out, at any time after it began. The latest counts.

        Args:
            conversation_id: The id that the conversation's requests had.
            reward: From 0 for a failure to 1 for a success. `True` and `False` work too.

        Raises:
            InputError: If `log` is not set, or the id or the reward is not valid.
            OSError: If the log cannot be written.
        """
        if self.settings.log is None:
            raise InputError("outcomes are kept in the decision log; set log")
        record_outcome(self.settings.log, conversation_id, reward)

    async def decide(
        self, step: Step, plan: ReviewPlan, actor: Usage | None = None, warming: Warming = None
    ) -> Decision:
        """Review a step whose agent waits, or let it go at once if it cannot be replaced.

        `actor` is the usage of the proposal.
        """
        if plan.must_wait(step) and not plan.reviewer.calls.is_side_request(step):
            return await self._decide(step, plan, actor, warming)
        self.observe(step, plan, actor)
        return plan.with_context(Decision.unchanged(step.proposal.chat))

    async def _decide(
        self, step: Step, plan: ReviewPlan, actor: Usage | None = None, warming: Warming = None
    ) -> Decision:
        warmed = await asyncio.wrap_future(warming) if warming else {}
        decision = _with_usage(await plan.review(step), actor, warmed)
        return await self.settle(step, decision)

    def observe(self, step: Step, plan: ReviewPlan, actor: Usage | None = None) -> Future[None]:
        """Review a step that has already gone ahead, in the background."""
        if plan.reviewer.calls.is_side_request(step):  # It is no part of the conversation.
            self.pass_unjudged("side_request", plan.conversation_id)
            return background.start(asyncio.sleep(0))
        entry = self._reserve_entry(step, step.proposal.chat, plan)

        async def review() -> None:
            try:
                async with background.slot():
                    decision = await plan.review(step)
            except Exception as error:  # Later turns wait in the log until this one is written.
                unchanged = plan.with_context(Decision.unchanged(step.proposal.chat))
                decision = fallback(unchanged, redact(describe(error)))
            decision = _with_usage(decision.changed(waited=False), actor, {})
            await self._publish(decision, entry)

        return background.start(review())

    async def settle(self, step: Step, decision: Decision) -> Decision:
        """Ask `on_hold` about a held step, then count and log the decision that stands."""
        if decision.intervention == "hold" and await self._is_approved(decision):
            decision = approved(decision)
        await self._publish(decision, self._reserve_entry(step, decision.message, decision))
        return decision

    async def _is_approved(self, held: Decision) -> bool:
        try:
            return self._on_hold is not None and await concurrency.call(self._on_hold, held) is True
        except Exception:
            log.exception("on_hold failed, so the step stays held")
            return False

    def pass_unjudged(self, cause: str, conversation_id: str | None, detail: str = "") -> None:
        """Count and log a reply that cannot be reviewed. `cause` is a key of `ADVICE`."""
        self._count_unjudged(cause, detail)
        try:
            if self.settings.log:
                add_unjudged(self.settings.log, cause, conversation_id)
        except OSError as error:
            log.warning("an unjudged reply is missing from the log: %s", describe(error))

    def _count_unjudged(self, cause: str, detail: str = "") -> None:
        self.unjudged[cause] += 1
        if self._on_unjudged:
            self._on_unjudged(cause)
        # An agent with tools also makes a few requests without them.
        is_aside = cause == "no_tools" and self.counts.total() > self.unjudged.total()
        if ADVICE[cause] and self.unjudged[cause] == 1 and not is_aside:
            shown = f" ({redact(detail):.200})" if detail else ""
            log.warning(
                "a reply passes unjudged, as %s%s. More are only counted.", ADVICE[cause], shown
            )

    def _reserve_entry(self, step: Step, turn: Json, of: ReviewPlan | Decision) -> Entry | None:
        if self.decision_log is None:
            return None
        settings = self.arms.settings_of(of.assignment)
        return self.decision_log.reserve(step, turn, of.conversation_id, settings)

    async def _publish(self, decision: Decision, entry: Entry | None) -> None:
        self.counts[decision.intervention] += 1
        if decision.unjudged:
            self._count_unjudged(decision.unjudged)
        if self.decision_log and entry:
            self.decision_log.write(entry, decision)
        try:
            called = self._on_decision(decision) if self._on_decision else None
            if called is not None and inspect.isawaitable(called):
                await called
        except Exception:
            log.exception("on_decision failed")


def approved(held: Decision, reason: str = APPROVED) -> Decision:
    """Return the decision that lets a held proposal go ahead."""
    return held.changed(message=held.proposal, intervention="none", reason=reason)


def _with_usage(decision: Decision, actor: Usage | None, warmed: dict[str, Usage]) -> Decision:
    usage = add_usage({"actor": actor} if actor else {}, decision.usage, warmed)
    return decision.changed(usage=usage)


def _embedded_model_would_judge(settings: Settings) -> bool:
    """Its verdicts do more harm than good, so it judges edits only where `judge` is configured."""
    unset = not settings.judge.model_fields_set
    return settings.mode == "edit" and unset and is_embedded(settings, "judge")
