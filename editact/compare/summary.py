"""A comparison's figures, as they stand in `summary.json`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from editact.compare import statistics
from editact.compare.episode import Episode
from editact.compare.plan import Plan
from editact.core.jsonio import Json
from editact.core.usage import Usage, add_usage

FORMAT_VERSION = 1
Rewards = dict[str, list[float]]


def summarise(plan: Plan, episodes: Sequence[Episode], asked: Plan | None = None) -> Json:
    """Score each strategy, and pair it with its baseline task by task."""
    by_name = {name: [e for e in episodes if e.strategy == name] for name in plan.strategies}
    rewards = {name: _rewards(own) for name, own in by_name.items()}
    strategies = {}
    for name, own in by_name.items():
        latest = asked or plan
        pending = latest.pending(latest.among(own)) if name in latest.strategies else 0
        strategies[name] = _scores(rewards[name], own, plan) | {"pending": pending} | _effort(own)
        if (baseline := plan.baseline_of(name)) and rewards[name].keys() & rewards[baseline].keys():
            paired = _paired(rewards[name], rewards[baseline])
            strategies[name]["versus"] = {"baseline": baseline} | paired
    sizes = {"tasks": len(plan.tasks), "trials": plan.trials}
    return {"version": FORMAT_VERSION, **sizes, "strategies": strategies}


def _rewards(episodes: Iterable[Episode]) -> Rewards:
    rewards = defaultdict(list)
    for episode in episodes:
        if episode.reward is not None:
            rewards[episode.task].append(episode.reward)
    return dict(rewards)


def _scores(rewards: Rewards, episodes: Sequence[Episode], plan: Plan) -> Json:
    means = [fmean(each) for each in rewards.values()]
    attempts: Rewards = defaultdict(list)
    for episode in episodes:
        attempts[episode.task] += episode.attempts
    k = max((len(episode.attempts) for episode in episodes), default=0)
    pool, k = (attempts, k) if k else (rewards, plan.trials)
    chances = [p for runs in pool.values() if (p := statistics.pass_at(k, runs)) is not None]
    ceiling = (
        {"k": k, "value": fmean(chances), "tasks": len(chances)} if k > 1 and chances else None
    )
    return {
        "score": fmean(means) if means else None,
        "interval": statistics.score_interval(means) if means else None,
        "pass_at_k": ceiling,
        "tasks": len(means),
        "simulated": any(episode.simulated for episode in episodes),
        "episodes": len(episodes),
        "errors": sum(episode.error is not None for episode in episodes),
    }


def _effort(episodes: Sequence[Episode]) -> Json:
    """Means are over the scored episodes, and `usage` is the total over all."""
    scored = [episode for episode in episodes if episode.error is None]
    count, steps = max(len(scored), 1), sum(episode.steps for episode in scored)
    choices = sum(1 if episode.attempts else episode.steps for episode in scored)
    used = add_usage(*(episode.usage for episode in scored))
    priced = used and all(each.cost_usd is not None for each in used.values())
    total = add_usage(*(episode.usage for episode in episodes))
    return {
        "statuses": dict(Counter(episode.status for episode in scored)),
        "mean_steps": steps / count,
        "mean_seconds": sum(episode.seconds for episode in scored) / count,
        "mean_tokens": {role: each.total_tokens / count for role, each in used.items()},
        "mean_cost_usd": (sum(used.values(), Usage()).cost_usd or 0) / count if priced else None,
        "rewrite_rate": sum(episode.rewrites for episode in scored) / max(steps, 1),
        "fallback_rate": sum(episode.fallbacks for episode in scored) / max(choices, 1),
        "usage": {role: each.model_dump() for role, each in total.items()},
    }


def _paired(ours: Rewards, theirs: Rewards) -> Json:
    tasks = [task for task in ours if task in theirs]
    gaps = [fmean(ours[task]) - fmean(theirs[task]) for task in tasks]
    low, high = statistics.difference_interval(gaps)
    repeated = [theirs[task] for task in tasks if len(theirs[task]) > 1]
    flips = fmean(map(statistics.own_flip_chance, repeated)) * len(tasks) if repeated else None
    return {
        "tasks": len(tasks),
        "difference": fmean(gaps),
        "interval": (min(low, fmean(gaps)), max(high, fmean(gaps))),
        "within_noise": low <= 0 <= high,
        "rescued": sum(statistics.flip_chance(theirs[task], ours[task]) for task in tasks),
        "broken": sum(statistics.flip_chance(ours[task], theirs[task]) for task in tasks),
        "flip_anyway": flips,
        "rescued_tasks": [
            t
            for t in tasks
            if sum(map(statistics.passed, ours[t])) / len(ours[t])
            > sum(map(statistics.passed, theirs[t])) / len(theirs[t])
        ],
        "broken_tasks": [
            t
            for t in tasks
            if sum(map(statistics.passed, ours[t])) / len(ours[t])
            < sum(map(statistics.passed, theirs[t])) / len(theirs[t])
        ],
    }
