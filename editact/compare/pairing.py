"""Comparing a strategy with a baseline on the tasks that both have a score for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from editact.compare import statistics
from editact.compare.episode import Episode
from editact.compare.plan import Plan
from editact.compare.statistics import Sample
from editact.core.jsonio import Json


class Match(NamedTuple):
    """The scored episodes of a strategy and of its baseline, on one task or in one trial."""

    episodes: list[Episode]
    baseline: list[Episode]

    @property
    def difference(self) -> float:
        return fmean(_rewards(self.episodes)) - fmean(_rewards(self.baseline))

    @property
    def rescued(self) -> float:
        """The share of pairs of episodes in which only the strategy passed."""
        return statistics.flip_chance(_rewards(self.baseline), _rewards(self.episodes))

    @property
    def broken(self) -> float:
        """The share of pairs of episodes in which only the baseline passed."""
        return statistics.flip_chance(_rewards(self.episodes), _rewards(self.baseline))

    @property
    def pass_difference(self) -> float:
        return _pass_rate(self.episodes) - _pass_rate(self.baseline)


def paired(episodes: Sequence[Episode], baseline: Sequence[Episode], plan: Plan) -> Json | None:
    """Return `versus` of `summary.json`, or None if no task is scored for both strategies.

    Strategies that share their ReAct runs are matched trial by trial. So a trial that one of them
    has no score for is left out of both, and a run with no rewrite differs by exactly 0.
    """
    if not (episodes and baseline):
        return None
    forked = plan.share_runs(episodes[0].strategy, baseline[0].strategy)
    if not (tasks := _matches(episodes, baseline, by_trial=forked)):
        return None

    def by_task(figure: Callable[[Match], float]) -> list[float]:
        return [fmean(map(figure, matches)) for matches in tasks.values()]

    def ratio(top: Callable[[Match], float], bottom: Callable[[Match], float]) -> float | None:
        return sum(by_task(top)) / total if (total := sum(by_task(bottom))) else None

    def mean_ratio(cost: Callable[[Episode], float]) -> float | None:
        return ratio(lambda m: fmean(map(cost, m.episodes)), lambda m: fmean(map(cost, m.baseline)))

    families = plan.families_of(tasks)
    differences = Sample.of(by_task(lambda m: m.difference), families)
    low, high = statistics.difference_interval(differences)
    return {
        "baseline": baseline[0].strategy,
        "forked": forked,
        "tasks": len(tasks),
        "families": len(set(families)),
        "difference": differences.mean,
        "interval": (low, high),
        "within_noise": low <= 0 <= high,
        "to_settle": _tasks_to_settle(differences, low, high),
        "rescued": sum(by_task(lambda m: m.rescued)),
        "broken": sum(by_task(lambda m: m.broken)),
        "flip_anyway": _baseline_flips(tasks),
        "rescued_tasks": [
            t for t, each in tasks.items() if any(m.pass_difference > 0 for m in each)
        ],
        "broken_tasks": [
            t for t, each in tasks.items() if any(m.pass_difference < 0 for m in each)
        ],
        "token_ratio": mean_ratio(lambda e: e.tokens),
        "token_ratio_on_passed": ratio(
            lambda m: fmean(e.tokens for e in m.episodes) * _pass_rate(m.baseline),
            lambda m: fmean(e.tokens * statistics.passed(e.reward or 0) for e in m.baseline),
        ),
        "time_ratio": mean_ratio(lambda e: e.seconds),
    }


def _matches(
    episodes: Iterable[Episode], baseline: Iterable[Episode], by_trial: bool
) -> dict[str, list[Match]]:
    matches: dict[tuple[str, int], Match] = defaultdict(lambda: Match([], []))
    for side, members in enumerate((episodes, baseline)):
        for episode in members:
            if episode.reward is not None:
                matches[episode.task, episode.trial if by_trial else 0][side].append(episode)
    tasks = defaultdict(list)
    for (task, _), match in matches.items():
        if match.episodes and match.baseline:
            tasks[task].append(match)
    return dict(tasks)


def _baseline_flips(tasks: dict[str, list[Match]]) -> float | None:
    """Estimate how many tasks go from fail to pass between two trials of the baseline."""
    trials = ([e for match in matches for e in match.baseline] for matches in tasks.values())
    repeated = [_rewards(each) for each in trials if len(each) > 1]
    return fmean(map(statistics.own_flip_chance, repeated)) * len(tasks) if repeated else None


def _tasks_to_settle(differences: Sample, low: float, high: float) -> Json | None:
    """Return the further tasks needed, if the interval holds both 0 and a large difference."""
    if not low <= 0 <= high or max(-low, high) <= statistics.NEGLIGIBLE_DIFFERENCE:
        return None
    needed = {
        "difference": statistics.tasks_to_show(differences),
        "negligible": statistics.tasks_to_bound(differences),
    }
    more, shows = min((more, shows) for shows, more in needed.items() if more is not None)
    return {"more_tasks": more, "shows": shows}


def _rewards(episodes: Iterable[Episode]) -> list[float]:
    return [episode.reward or 0 for episode in episodes]


def _pass_rate(episodes: Iterable[Episode]) -> float:
    return fmean(map(statistics.passed, _rewards(episodes)))
