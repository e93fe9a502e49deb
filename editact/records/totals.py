"""A log's conversations, each with its runs added up and its outcome."""

from collections import defaultdict
from typing import Any, NamedTuple

from editact.records.index import Contents
from editact.records.rows import OutcomeRow, RunRow

_COUNTS = ("steps", "flags", "rewrites", "fallbacks", "actor_tokens", "review_tokens", "wait_sec")


class ConversationTotals(NamedTuple):
    """One conversation. It has several runs if it went through several processes."""

    total: RunRow
    runs: list[RunRow]
    outcome: OutcomeRow | None

    @property
    def name(self) -> str:
        """Its id, or else its run's folder."""
        return self.total.conversation_id or self.total.source

    @property
    def cost_usd(self) -> float | None:
        """What the agent and its reviews cost, if every model has a price."""
        actor, review = self.total.actor_cost_usd, self.total.review_cost_usd
        return None if actor is None or review is None else actor + review

    @property
    def reward(self) -> float | None:
        return self.outcome.reward if self.outcome else self.total.reward


def conversations_in(contents: Contents) -> list[ConversationTotals]:
    """List the conversations, in the order in which they began."""
    outcomes = {outcome.conversation_id: outcome for outcome in contents.outcomes}
    grouped = defaultdict[tuple[bool, str], list[RunRow]](list)
    for run in sorted(contents.runs, key=lambda run: run.started):
        grouped[run.conversation_id is None, run.conversation_id or run.source].append(run)
    return [
        ConversationTotals(_added(runs), runs, outcomes.get(runs[0].conversation_id or ""))
        for runs in grouped.values()
    ]


def unknown_outcomes(contents: Contents) -> list[OutcomeRow]:
    """List the outcomes whose id is in no run."""
    known = {run.conversation_id for run in contents.runs}
    return [outcome for outcome in contents.outcomes if outcome.conversation_id not in known]


def _added(runs: list[RunRow]) -> RunRow:
    if len(runs) == 1:
        return runs[0]
    assigned = next((run for run in runs if run.arm), runs[0])
    first = min(runs, key=lambda run: run.first_flagged or float("inf"))
    sums: dict[str, Any] = {name: sum(getattr(run, name) for run in runs) for name in _COUNTS}
    for name in ("actor_cost_usd", "review_cost_usd"):
        costs = [getattr(run, name) for run in runs]
        sums[name] = None if None in costs else sum(costs)
    return assigned._replace(
        started=runs[0].started,
        updated=max(run.updated for run in runs),
        first_flagged=first.first_flagged,
        first_check=first.first_check,
        first_tool=first.first_tool,
        **sums,
    )
