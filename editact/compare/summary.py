"""The figures of a comparison, as `summary.json` holds them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from statistics import fmean

from editact.compare import statistics
from editact.compare.results import Episode, Plan
from editact.compare.statistics import Sample
from editact.core.grouping import group_by
from editact.core.jsonio import Json
from editact.core.usage import Usage, add_usage
from editact.reports.text import plural

FORMAT_VERSION = 1
# Past this share of the runs that needed a review, an outage hides what editing does.
MANY_OUTAGES = 0.1
COUNTS = ("flags", "rewritten", "no_valid_revision", "only_labelled", "forks", "rescued", "broken")
_COUNTED_AS = {
    "rewrite": "rewritten",
    "fallback": "no_valid_revision",
    "hold": "no_valid_revision",
    "none": "only_labelled",
}

# The scored episodes of a strategy and of its baseline, on one task or in one trial.
Match = tuple[list[Episode], list[Episode]]


def paired(
    episodes: Sequence[Episode], baseline: Sequence[Episode], plan: Plan, among: int = 0
) -> Json | None:
    """Return `versus` of `summary.json`, or None if no task is scored for both strategies.

    Strategies that share their ReAct runs are matched trial by trial. So a trial that one of them
    has no score for is left out of both, and a run with no rewrite differs by exactly 0.
    One `among` several questions also gets an interval that allows for their number.
    """
    if not (episodes and baseline):
        return None
    forked = plan.share_runs(episodes[0].strategy, baseline[0].strategy)
    if not (tasks := _matches(episodes, baseline, by_trial=forked)):
        return None

    def by_task(figure: Callable[[list[Episode], list[Episode]], float]) -> list[float]:
        return [fmean(figure(*match) for match in matches) for matches in tasks.values()]

    def ratio(cost: Callable[[Episode], float], on_passed: bool = False) -> float | None:
        ours = by_task(lambda a, b: fmean(map(cost, a)) * (_pass_rate(b) if on_passed else 1))
        theirs = by_task(lambda _, b: fmean(cost(e) * (_passed(e) or not on_passed) for e in b))
        return sum(ours) / sum(theirs) if sum(theirs) else None

    families = plan.families_of(tasks)
    differences = Sample.of(by_task(lambda a, b: fmean(_rewards(a)) - fmean(_rewards(b))), families)
    low, high = interval = statistics.difference_interval(differences)
    changes = {task: [_pass_rate(a) - _pass_rate(b) for a, b in own] for task, own in tasks.items()}
    return {
        "strategy": episodes[0].strategy,
        "baseline": baseline[0].strategy,
        "forked": forked,
        "tasks": len(tasks),
        "families": len(set(families)),
        "difference": differences.mean,
        "interval": interval,
        "within_noise": low <= 0 <= high,
        "to_settle": _to_settle(differences) if statistics.finding(interval) == "unknown" else None,
        "rescued": sum(by_task(lambda a, b: _pass_rate(a) * (1 - _pass_rate(b)))),
        "broken": sum(by_task(lambda a, b: _pass_rate(b) * (1 - _pass_rate(a)))),
        "flip_anyway": _baseline_flips(tasks),
        "rescued_tasks": [task for task, each in changes.items() if max(each) > 0],
        "broken_tasks": [task for task, each in changes.items() if min(each) < 0],
        "token_ratio": ratio(lambda e: e.tokens),
        "token_ratio_on_passed": ratio(lambda e: e.tokens, on_passed=True),
        "time_ratio": ratio(lambda e: e.seconds),
    } | ({"adjusted_interval": statistics.difference_interval(differences, among)} if among else {})


def _matches(
    episodes: Iterable[Episode], baseline: Iterable[Episode], by_trial: bool
) -> dict[str, list[Match]]:
    matches: dict[tuple[str, int], Match] = defaultdict(lambda: ([], []))
    for side, members in enumerate((episodes, baseline)):
        for episode in members:
            if episode.reward is not None:
                matches[episode.task, episode.trial if by_trial else 0][side].append(episode)
    return group_by(filter(all, matches.values()), lambda match: match[0][0].task)


def _baseline_flips(tasks: dict[str, list[Match]]) -> float | None:
    """Estimate how many tasks go from fail to pass between two trials of the baseline."""
    trials = ([e for _, baseline in matches for e in baseline] for matches in tasks.values())
    repeated = [_rewards(each) for each in trials if len(each) > 1]
    return fmean(map(statistics.own_flip_chance, repeated)) * len(tasks) if repeated else None


def _to_settle(differences: Sample) -> Json:
    """Return the further tasks that would show a difference, or that it is negligible."""
    needed = {
        "difference": statistics.tasks_to_show(differences),
        "negligible": statistics.tasks_to_bound(differences),
    }
    more, shows = min((more, shows) for shows, more in needed.items() if more is not None)
    return {"more_tasks": more, "shows": shows}


def _rewards(episodes: Iterable[Episode]) -> list[float]:
    return [episode.reward or 0 for episode in episodes]


def _passed(episode: Episode) -> bool:
    return statistics.passed(episode.reward or 0)


def _pass_rate(episodes: Iterable[Episode]) -> float:
    return fmean(map(_passed, episodes))


def summarise(plan: Plan, episodes: Sequence[Episode], requested: Plan | None = None) -> Json:
    """Score and pair the plan's strategies. Only what was `requested` last can be pending."""
    by_name = {name: [e for e in episodes if e.strategy == name] for name in plan.strategies}
    strategies, requested = {}, requested or plan
    untried = {name: why for name, members in by_name.items() if (why := _why_untried(members))}
    tried = {name: members for name, members in by_name.items() if name not in untried}
    for name, members in by_name.items():
        pending = requested.pending(members) if name in requested.strategies else 0
        figures = _scores(members, plan) | {"pending": pending} | _effort(members)
        baseline = tried.get(plan.baseline_of(name) or "", [])
        strategies[name] = figures | _by_check(members, baseline)
        if name in untried:
            strategies[name]["no_verdict"] = untried[name]
        elif versus := paired(members, baseline, plan):
            strategies[name]["versus"] = versus
    return {
        "version": FORMAT_VERSION,
        "tasks": len(plan.tasks),
        "families": len(set(plan.families_of(plan.tasks))),
        "trials": plan.trials,
        "strategies": strategies,
        "questions": list(_answers(tried, plan)),
        "pairs": list(_other_pairs(tried, plan)),
    }


def _why_untried(episodes: Sequence[Episode]) -> str:
    """Say why a strategy's scores do not show what it does, or return ""."""
    complete = [each for each in episodes if each.is_complete]
    if complete and all(each.judged == 0 for each in complete):
        return (
            "none of its steps was judged; plain replies need judge_replies, and your own agent "
            "must use the client that it is given, with tools or text_actions"
        )
    if all(each.flags is None for each in complete) and _effort(complete)["fallback_rate"] > 0.5:
        return "most of its choices fell back"
    lost = sum(each.is_unrestored for each in episodes)
    forks = sum(bool(each.fork and each.fork.step) for each in episodes)
    if lost > forks / 3:
        return f"{lost:,} of the {forks:,} runs that it changed could not be restored"
    return many_outages([each.outage for each in complete if each.flags or each.outage], "episode")


def _answers(by_name: dict[str, list[Episode]], plan: Plan) -> Iterator[Json]:
    """Compare each pair that the user asked about, also with its unscored episodes as failures."""
    questions = plan.questions(list(by_name))
    for one, other in questions:
        found = paired(by_name[one], by_name[other], plan, len(questions))
        ours, theirs = (
            [each if each.is_complete else each.changed(reward=0) for each in by_name[name]]
            for name in (one, other)
        )
        if found and (as_failures := paired(ours, theirs, plan)):
            yield found | {"as_failures": {k: as_failures[k] for k in ("difference", "interval")}}
        else:
            yield {"strategy": one, "baseline": other, "tasks": 0}


def _other_pairs(by_name: dict[str, list[Episode]], plan: Plan) -> Iterator[Json]:
    """Pair the strategies of which neither is the other's baseline, with any `editact` first."""
    for one, other in combinations(sorted(by_name, key=lambda n: not n.startswith("editact")), 2):
        is_versus = plan.baseline_of(one) == other or plan.baseline_of(other) == one
        if not is_versus and (versus := paired(by_name[one], by_name[other], plan)):
            yield versus


def _scores(episodes: Sequence[Episode], plan: Plan) -> Json:
    scored = (episode for episode in episodes if episode.reward is not None)
    rewards = {task: _rewards(own) for task, own in group_by(scored, lambda e: e.task).items()}
    means = [fmean(each) for each in rewards.values()]
    sample = Sample.of(means, plan.families_of(rewards)) if means else None
    attempts: dict[str, list[float]] = defaultdict(list)
    for episode in episodes:
        attempts[episode.task] += episode.attempts
    k = max((len(episode.attempts) for episode in episodes), default=0)
    samples, k = (attempts, k) if k else (rewards, plan.trials)
    chances = [p for runs in samples.values() if (p := statistics.pass_at(k, runs)) is not None]
    ceiling = (
        {"k": k, "value": fmean(chances), "tasks": len(chances)} if k > 1 and chances else None
    )
    return {
        "score": fmean(means) if means else None,
        "interval": statistics.score_interval(sample) if sample else None,
        "pass_at_k": ceiling,
        "tasks": len(means),
        "simulated": any(episode.simulated for episode in episodes),
        "episodes": len(episodes),
        "errors": sum(episode.error is not None for episode in episodes),
        "unrestored": sum(episode.is_unrestored for episode in episodes),
    }


def _effort(episodes: Sequence[Episode]) -> Json:
    """Return mean steps, time and cost of the complete episodes, and the usage of all."""
    scored = [episode for episode in episodes if episode.is_complete]
    count, steps = max(len(scored), 1), sum(episode.steps for episode in scored)
    choices = sum(1 if episode.attempts else episode.steps for episode in scored)
    used = add_usage(*(episode.usage for episode in scored))
    priced = used and all(each.cost_usd is not None for each in used.values())
    total = add_usage(*(episode.usage for episode in episodes))
    return {
        "statuses": dict(Counter(episode.status for episode in scored)),
        "mean_steps": steps / count,
        "mean_failed_tries": sum(episode.failed_tries for episode in scored) / count,
        "mean_seconds": sum(episode.seconds for episode in scored) / count,
        "mean_tokens": {role: each.total_tokens / count for role, each in used.items()},
        "mean_cost_usd": (sum(used.values(), Usage()).cost_usd or 0) / count if priced else None,
        "rewrite_rate": sum(episode.rewrites for episode in scored) / max(steps, 1),
        "fallback_rate": sum(episode.fallbacks for episode in scored) / max(choices, 1),
        "usage": {role: each.model_dump() for role, each in total.items()},
    }


def many_outages(outages: Sequence[str], unit: str) -> str:
    """Say if too many of these runs had an outage. Each had a flag or an outage."""
    if len(failed := list(filter(None, outages))) <= MANY_OUTAGES * len(outages):
        return ""
    return f"in {len(failed):,} of {plural(len(outages), unit)} to review, {failed[0]:.300}"


def _by_check(episodes: Sequence[Episode], base: Sequence[Episode]) -> Json:
    """Count a strategy's flags, and credit each fork's outcome to the check that caused it."""
    judged = [each for each in episodes if each.flags is not None and each.is_complete]
    if not judged:
        return {}
    react_episodes = {(each.task, each.trial): each for each in base}
    checks: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in judged:
        for check, interventions in (episode.flags or {}).items():
            for intervention, count in interventions.items():
                checks[check].update({"flags": count, _COUNTED_AS[intervention]: count})
        if episode.fork and episode.fork.check:
            outcome = episode.against(react_episodes.get((episode.task, episode.trial)))
            checks[episode.fork.check].update(("forks", outcome))
    ordered = sorted(checks, key=lambda check: (-checks[check]["flags"], check))
    return {
        "flags": _figures(sum(checks.values(), Counter())),
        "checks": {check: _figures(checks[check]) for check in ordered},
    }


def _figures(counts: Counter[str]) -> Json:
    attempted = counts["flags"] - counts["only_labelled"]
    rate = counts["no_valid_revision"] / attempted if attempted else None
    return {name: counts[name] for name in COUNTS} | {"no_valid_revision_rate": rate}
