"""Counting a run's noisy turns by the check that flagged each."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from editact.core.decisions import Decision
from editact.loop.models import AgentModels
from editact.records.format import DecisionEvent, Event


def check_of(decision: Decision, models: AgentModels) -> str:
    """Name what flagged a noisy turn: its check, or its cascade stage, or the kind of judge."""
    verdict = next(each for each in decision.verdicts if each.label == "noisy")
    kind = models.settings.judge.kind
    return verdict.check or verdict.stage or ("model" if kind == "auto" else kind)


def count_flags(events: Iterable[Event], models: AgentModels) -> dict[str, dict[str, int]]:
    """For each check, count its noisy turns by the intervention that followed."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for event in events:
        if isinstance(event, DecisionEvent) and event.decision.label == "noisy":
            counts[check_of(event.decision, models)][event.decision.intervention] += 1
    return {check: dict(each) for check, each in counts.items()}
