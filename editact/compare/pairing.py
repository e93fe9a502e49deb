"""Two strategies on the tasks that both have a score for."""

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
    """Scored episodes of one task that are set against each other."""

    ours: list[Episode]
    theirs: list[Episode]

    @property
    def gap(self) -> float:
        """Our mean reward less theirs."""
        return fmean(_rewards(self.ours)) - fmean(_rewards(self.theirs))

    @property
    def rescued(self) -> float:
        """The share of pairs of episodes in which only ours passed."""
        return statistics.flip_chance(_rewards(self.theirs), _rewards(self.ours))

    @property
    def broken(self) -> float:
        """The share of pairs of episodes in which only theirs passed."""
        return statistics.flip_chance(_rewards(self.ours), _rewards(self.theirs))

    @property
    def pass_gap(self) -> float:
        """Our pass rate less theirs."""
        return _pass_rate(self.ours) - _pass_rate(self.theirs)


def paired(ours: Sequence[Episode], theirs: Sequence[Episode], plan: Plan) -> Json | None:
    """Compare two strategies, as `versus` in `summary.json` holds it.

    Strategies that share their ReAct runs are matched trial by trial. So a trial that one of them
    has no score for is left out of both, and a run with no rewrite differs by exactly 0.

    Args:
        ours: The episodes of one strategy.
        theirs: Those of the strategy that it is compared with.
        plan: It has the tasks' families, and what each strategy forks from.

    Returns:
        None if they have no scored task in common.
    """
    if not (ours and theirs):
        return None
    forked = plan.share_runs(ours[0].strategy, theirs[0].strategy)
    if not (tasks := _matches(ours, theirs, by_trial=forked)):
        return None

    def by_task(figure: Callable[[Match], float]) -> list[float]:
        return [fmean(map(figure, matches)) for matches in tasks.values()]

    def ratio(above: Callable[[Match], float], below: Callable[[Match], float]) -> float | None:
        return sum(by_task(above)) / total if (total := sum(by_task(below))) else None

    families = plan.families_of(tasks)
    gaps = Sample.of(by_task(lambda m: m.gap), families)
    low, high = statistics.difference_interval(gaps)
    return {
        "baseline": theirs[0].strategy,
        "forked": forked,
        "tasks": len(tasks),
        "families": len(set(families)),
        "difference": gaps.mean,
        "interval": (low, high),
        "within_noise": low <= 0 <= high,
        "to_settle": _to_settle(gaps, low, high),
        "rescued": sum(by_task(lambda m: m.rescued)),
        "broken": sum(by_task(lambda m: m.broken)),
        "flip_anyway": _own_flips(tasks),
        "rescued_tasks": [t for t, each in tasks.items() if any(m.pass_gap > 0 for m in each)],
        "broken_tasks": [t for t, each in tasks.items() if any(m.pass_gap < 0 for m in each)],
        "token_ratio": ratio(
            lambda m: fmean(e.tokens for e in m.ours), lambda m: fmean(e.tokens for e in m.theirs)
        ),
        "token_ratio_on_passed": ratio(
            lambda m: fmean(e.tokens for e in m.ours) * _pass_rate(m.theirs),
            lambda m: fmean(e.tokens * statistics.passed(e.reward or 0) for e in m.theirs),
        ),
        "time_ratio": ratio(
            lambda m: fmean(e.seconds for e in m.ours), lambda m: fmean(e.seconds for e in m.theirs)
        ),
    }


def _matches(
    ours: Iterable[Episode], theirs: Iterable[Episode], by_trial: bool
) -> dict[str, list[Match]]:
    found: dict[tuple[str, int], Match] = defaultdict(lambda: Match([], []))
    for side, episodes in enumerate((ours, theirs)):
        for episode in episodes:
            if episode.reward is not None:
                found[episode.task, episode.trial if by_trial else 0][side].append(episode)
    tasks = defaultdict(list)
    for (task, _), match in found.items():
        if match.ours and match.theirs:
            tasks[task].append(match)
    return dict(tasks)


def _own_flips(tasks: dict[str, list[Match]]) -> float | None:
    trials = ([e for match in matches for e in match.theirs] for matches in tasks.values())
    repeated = [_rewards(each) for each in trials if len(each) > 1]
    return fmean(map(statistics.own_flip_chance, repeated)) * len(tasks) if repeated else None


def _to_settle(gaps: Sample, low: float, high: float) -> Json | None:
    """A question is open while the interval holds both 0 and a difference that matters."""
    if not low <= 0 <= high or max(-low, high) <= statistics.NEGLIGIBLE_DIFFERENCE:
        return None
    ways = {
        "difference": statistics.tasks_to_show(gaps),
        "negligible": statistics.tasks_to_bound(gaps),
    }
    more, shows = min((more, shows) for shows, more in ways.items() if more is not None)
    return {"more_tasks": more, "shows": shows}


def _rewards(episodes: Iterable[Episode]) -> list[float]:
    return [episode.reward or 0 for episode in episodes]


def _pass_rate(episodes: Iterable[Episode]) -> float:
    return fmean(map(statistics.passed, _rewards(episodes)))
