"""`--agent`: the user's agent in place of our loop, recorded and held to the same budget."""

import asyncio
import inspect
from collections.abc import Sequence
from typing import Any

from editact.compare.budget_guard import BudgetGuard, GuardedTool
from editact.config import plugins
from editact.config.fingerprints import source_digest
from editact.config.sections.models import Endpoint
from editact.config.sections.runs import Budget
from editact.config.settings import Settings
from editact.config.unused import without_loop
from editact.core.concurrency import in_thread
from editact.core.decisions import Decision, Step, measured, with_cost
from editact.core.errors import InputError, ModelError, describe
from editact.core.jsonio import Json
from editact.core.progress import log
from editact.core.protocols import Completion, Request, Sandbox
from editact.core.usage import charge
from editact.editing.background import flush
from editact.editing.editor import Collaborators, Editor
from editact.editing.parts import NoReviser
from editact.editing.review import Review, Trial
from editact.integrations.http.wrap import wrap
from editact.io.redaction import redact
from editact.loop.models import AgentModels, RandomGate
from editact.loop.strategies.ablations import REWRITES, Ablation
from editact.loop.strategies.best_of_n import keep_best_turn
from editact.loop.toolbox import Toolbox
from editact.models.passthrough import RepeatingModel
from editact.records.conversations import Entry
from editact.records.log import DecisionLog
from editact.records.writer import RunWriter


class UserAgent:
    """A user's function that takes the instruction, a client and the sandbox, and answers."""

    def __init__(self, reference: str) -> None:
        self.function = plugins.load(reference)
        try:
            signature = inspect.signature(self.function)
            self._keywords = {"model", "tools"}.intersection(list(signature.parameters)[3:])
            signature.bind(1, 2, 3, **dict.fromkeys(self._keywords))
        except (TypeError, ValueError):
            raise InputError(f"{reference} must take (instruction, client, sandbox)") from None
        self.fingerprint = f"{reference.rpartition(':')[2]} {source_digest(reference)}"

    def check(self, actors: Sequence[Endpoint]) -> None:
        """Refuse actors that the agent's client could not reach, or could not tell apart."""
        if not all(actor.base_url for actor in actors):
            raise InputError(
                "--agent needs an actor on a server: set ACTOR_MODEL and ACTOR_BASE_URL"
            )
        if len({actor.model for actor in actors}) > 1 and "model" not in self._keywords:
            raise InputError("to compare several actors, the agent must take a `model` argument")

    def check_takes_tools(self) -> None:
        if "tools" not in self._keywords:
            raise InputError("to search or use MCP servers, the agent must take a `tools` argument")

    async def run(
        self,
        models: AgentModels,
        sandbox: Sandbox | None,
        tools: Sequence[Any],
        budget: Budget,
        record: RunWriter,
    ) -> Json:
        """Run the agent in a thread, and return how it ended.

        A crash of the agent is a result. A failure of the model's server or the sandbox is raised.
        """
        guard = BudgetGuard(sandbox, budget, record, models.actor.model.endpoint)
        decision_log = _EpisodeLog(record.folder, record)
        editor = _editor_of(models, guard, decision_log)
        toolbox = Toolbox(tools, models)
        is_async = inspect.iscoroutinefunction(self.function)
        share = models.actor.model.context_tokens
        given = [GuardedTool(spec, toolbox, share, guard, is_async) for spec in toolbox.specs]
        try:
            async with asyncio.timeout(budget.seconds):
                ending = await in_thread(self._call, record.run.task, editor, guard, given)
        except TimeoutError:
            ending = {"status": "time_budget"}
        finally:
            guard.close()
            await in_thread(flush)
            decision_log.is_closed = True
        if (fault := guard.outage or guard.fault) and ending["status"] in ("finished", "error"):
            raise fault
        if ending["status"] == "finished" and not guard.requests:
            raise InputError(
                "the agent sent no request through the client that it was given, so no strategy "
                "could apply; use that client in place of one of its own"
            )
        if guard.unseen:
            raise InputError(
                f"the agent sent a request to {guard.unseen[0]} with a client of its own, which no "
                "strategy or budget could apply to; use the client that it was given"
            )
        if ending["status"] == "error":
            log.warning("the agent crashed, which counts as its failure: %s", ending["error"])
        return ending | {"usage": guard.usage()}

    def _call(
        self, instruction: str, editor: Editor, guard: BudgetGuard, tools: list[GuardedTool]
    ) -> Json:
        guard.watch_other_clients()
        offered = {"model": guard.endpoint.model, "tools": tools}
        keywords = {name: offered[name] for name in self._keywords}
        sandbox = guard if guard.has_sandbox else None

        def call(client: Any) -> Any:
            wrapped = wrap(client, editor, conversation_id="episode")
            return self.function(instruction, wrapped, sandbox, **keywords)

        async def call_async() -> Any:
            async with guard.async_client() as client:
                return await call(client)

        try:
            if inspect.iscoroutinefunction(self.function):
                answer = asyncio.run(call_async())
            else:
                with guard.client() as client:
                    answer = call(client)
        except BaseException as error:  # An agent may well end in `sys.exit`.
            if guard.status:
                return {"status": guard.status}
            return {"status": "error", "error": redact(describe(error))}
        return {"status": "finished", "answer": None if answer is None else str(answer)}


class _EpisodeLog(DecisionLog):
    """Writes nothing once closed, since the agent's thread can outlive its time budget."""

    is_closed = False

    def write(self, entry: Entry, decision: Decision) -> None:
        if not self.is_closed:
            super().write(entry, decision)


def _editor_of(models: AgentModels, guard: BudgetGuard, decision_log: DecisionLog) -> Editor:
    """Return an editor for one episode. Under a strategy that does not judge, it flags nothing."""
    selects, review = models.strategy.proposals > 1, models.review
    if review is None:
        settings = Settings(judge_replies=selects)
        review = Editor(judge=RandomGate(0), reviser=NoReviser(), config=settings).reviewer
    if selects or models.strategy.kind in REWRITES:
        review = _StrategyReview(review, models, guard)
    given = Collaborators(reviewer=review, decision_log=decision_log)
    return Editor(config=without_loop(review.settings), collaborators=given)


class _StrategyReview(Review):
    """Best@N or an ablation. Each further turn comes from the agent's own request, sent again."""

    def __init__(self, review: Review, models: AgentModels, guard: BudgetGuard) -> None:
        super().__init__(review.settings, review.parts)
        self._models, self._guard, self._ablation = models, guard, Ablation(review, self._ask)
        self._actor = RepeatingModel(guard.endpoint)

    async def run(self, step: Step, *, raise_judge_error: bool = False) -> Decision:
        if self._models.strategy.proposals > 1:
            return await self._select(step)
        return await super().run(step, raise_judge_error=raise_judge_error)

    async def revise(self, step: Step, judged: Decision, trial: Trial | None = None) -> Decision:
        return await self._ablation.revise(self._models.strategy.kind, step, judged)

    async def _select(self, step: Step) -> Decision:
        decision, selector = Decision.unchanged(step.proposal.chat), self._models.selector
        assert selector
        if step.locked:
            return decision.changed(intervention="fallback", reason=step.locked)
        with measured("actor") as sampling:
            more = range(self._models.strategy.proposals - 1)
            replies = await asyncio.gather(*(self._ask(step, 0, "") for _ in more))
        turns = [step.proposal, *(reply.message for reply in replies if not reply.cut)]
        best, _ = await keep_best_turn(selector, with_cost(decision, sampling), step.history, turns)
        return best

    async def _ask(self, step: Step, temperature: float, hint: str) -> Completion:
        request = Request(messages=step.history, min_temperature=temperature, extension=hint)
        try:
            reply = await self._actor.complete(request)
        except ModelError as error:
            self._guard.outage = error
            raise
        charge({"actor": reply.usage})
        return reply
