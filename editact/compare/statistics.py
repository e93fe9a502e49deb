"""Estimates from rewards. The unit is the task, since trials of one task are not independent."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

Z = 1.959964


def passed(reward: float) -> bool:
    """Only a full reward is a pass."""
    return reward >= 1


def score_interval(means: Sequence[float]) -> tuple[float, float]:
    """Return Wilson's 95% interval. Unlike a bootstrap's, it has a width at 0 and at 1."""
    count, score = len(means), fmean(means)
    centre = (score + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * math.sqrt(score * (1 - score) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return max(0, min(score, centre - half)), min(1, max(score, centre + half))


def difference_interval(gaps: Sequence[float]) -> tuple[float, float]:
    """Return a 95% t interval for paired differences, with one win and one loss added.

    That is Bonett and Price's adjustment. Without it, three wins in three tasks would look certain.
    """
    from scipy import special

    padded = [*gaps, 1, -1]
    half = float(special.stdtrit(len(padded) - 1, 0.975)) * stdev(padded) / math.sqrt(len(padded))
    return max(-1, fmean(padded) - half), min(1, fmean(padded) + half)


def pass_at(k: int, rewards: Sequence[float]) -> float | None:
    """Return the unbiased chance that any of `k` runs passes. It is undefined with fewer runs."""
    failures = sum(not passed(reward) for reward in rewards)
    return None if len(rewards) < k else 1 - math.comb(failures, k) / math.comb(len(rewards), k)


def flip_chance(before: Sequence[float], after: Sequence[float]) -> float:
    """Return the share of pairs of trials in which `before` fails and `after` passes."""
    return (1 - fmean(map(passed, before))) * fmean(map(passed, after))


def own_flip_chance(rewards: Sequence[float]) -> float:
    """Return that share for two different trials of one strategy."""
    return flip_chance(rewards, rewards) * len(rewards) / (len(rewards) - 1)
