"""The figures of a benchmark, as `metrics.json` holds them."""

import math
from collections.abc import Sequence

import numpy as np

from editact.core.decisions import turn_label
from editact.core.jsonio import Json
from editact.core.usage import Usage
from judge_bench.cases import Case, Mode
from judge_bench.metrics import OUTCOMES, Outcomes, Scorer, outcomes_of
from judge_bench.predictions import Entrant, Guess, deciding_stage

FORMAT_VERSION = 1
CONFIDENCES = (0.0, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99, 1.0)
AS_MAJORITY = "abstaining as majority"


def summarise(
    cases: Sequence[Case], mode: Mode, entrant: Entrant, others: Sequence[Entrant]
) -> Json:
    """Score a judge on each slice of the cases, with_lead the baselines and the other judges."""
    summary: Json = {"version": FORMAT_VERSION, "mode": mode, "judge": entrant.name}
    scored: dict[tuple[Case, ...], Json] = {}
    for name, members in slices(cases).items():
        key = tuple(members)
        summary[name] = scored[key] = scored.get(key) or _score_slice(members, entrant, others)
    overall = summary["overall"] | _cost(cases, entrant)
    if curve := _cascade_curve(cases, entrant, others):
        overall["cascade"] = curve
    return summary | {"overall": overall}


def slices(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """Return all cases pooled, each domain, the balanced core, and the steps with a tool call."""
    groups = {"overall": list(cases)}
    for domain in sorted({case.domain for case in cases}):
        groups[domain] = [case for case in cases if case.domain == domain]
    groups["balanced_core"] = [case for case in cases if case.core]
    groups["tool_calls"] = [case for case in cases if case.has_call]
    return {name: members for name, members in groups.items() if members}


def _score_slice(cases: Sequence[Case], entrant: Entrant, others: Sequence[Entrant]) -> Json:
    scorer, own_outcomes = Scorer(cases), outcomes_of(entrant, cases)

    def with_lead(outcomes: Outcomes) -> Json:
        return scorer.scores(outcomes) | {"lead": scorer.difference(own_outcomes, outcomes)}

    baselines = {"majority": scorer.majority(), "random": scorer.random()}
    rivals = {other.name: outcomes_of(other, cases) for other in others}
    # In use, a step that a judge abstains on goes ahead, so score it with those filled in too.
    for name, outcomes in {entrant.name: own_outcomes, **rivals}.items():
        if (abstained := outcomes == OUTCOMES.index("abstained")).any():
            rivals[f"{name}, {AS_MAJORITY}"] = np.where(abstained, scorer.commonest, outcomes)
    return scorer.scores(own_outcomes) | {
        "tasks": scorer.tasks,
        "baselines": {name: with_lead(outcomes) for name, outcomes in baselines.items()},
        "others": {name: with_lead(outcomes) for name, outcomes in rivals.items()},
    }


def _cost(cases: Sequence[Case], entrant: Entrant) -> Json:
    predictions = [found for case in cases if (found := entrant.rounds[0].get(case.id))]
    times = [
        p.latency_seconds for p in predictions if p.latency_seconds is not None and not p.error
    ]
    cost: Json = {
        "usage": sum((p.usage for p in predictions), Usage()).model_dump(),
        "extra_usage": sum((p.extra_usage for p in predictions), Usage()).model_dump(),
    }
    if times:
        median, p95 = map(float, np.percentile(times, (50, 95)))
        cost["latency_seconds"] = {"mean": float(np.mean(times)), "median": median, "p95": p95}
    return cost


def _cascade_curve(cases: Sequence[Case], entrant: Entrant, others: Sequence[Entrant]) -> Json:
    """Score each confidence threshold, for a cascade or for the judge before the first other."""
    rounds = [[_guesses(c.id, by_id, others) for c in cases] for by_id in entrant.rounds]
    if not (calls := [call for turns in rounds for turn in turns for call in turn]):
        return {}
    scorer, points = Scorer(cases), []
    for confidence in (*CONFIDENCES, None):
        threshold = math.inf if confidence is None else confidence
        scores = scorer.scores(
            np.array([[_outcome(t, threshold) for t in turns] for turns in rounds])
        )
        saved = sum(deciding_stage(call, threshold) < len(call) - 1 for call in calls) / len(calls)
        figures = {name: scores[name] for name in ("macro_f1", "noisy_precision", "intervals")}
        points.append({"confidence": confidence, "calls_saved": saved, **figures})
    return {"last_stage": calls[0][-1].stage, "points": points}


def _outcome(turn: Sequence[Sequence[Guess]], confidence: float) -> int:
    label = turn_label(call[deciding_stage(call, confidence)].label for call in turn)
    return OUTCOMES.index(label or "invalid")


def _guesses(name: str, by_id: Json, others: Sequence[Entrant]) -> Sequence[Sequence[Guess]]:
    if (own := by_id.get(name)) is None or own.error:
        return ()
    if own.stages or own.confidence is None or not others:
        return tuple(own.stages)
    second = others[0].rounds[0].get(name) or own.changed(pred_action_type=None)
    return [[Guess.of("first", own), Guess.of(others[0].name, second)]]
