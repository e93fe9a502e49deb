"""`editact compare --fork` by simulation: coverage, and the episodes that forking saves.

No model runs. Outcomes are drawn for an agent whose true gain is known, and go through the
report's own intervals.
"""

import sys
from typing import NamedTuple

import numpy as np
from measure import heading

from editact.compare.statistics import (
    Sample,
    difference_interval,
    score_interval,
    tasks_to_show,
)


class Agent(NamedTuple):
    """The chances of an agent and its judge, as means over all families.

    `related` is the correlation of a chance within a family, and `repeatable` that of ReAct's
    outcome between two runs of one task.
    """

    passes: float = 0.4
    flags_failing: float = 0.75
    flags_passing: float = 0.05
    rescues: float = 0.35
    breaks: float = 0.3
    related: float = 0.2
    repeatable: float = 0.5

    @property
    def gain(self):
        rescued = (1 - self.passes) * self.flags_failing * self.rescues
        return rescued - self.passes * self.flags_passing * self.breaks


class Outcomes(NamedTuple):
    """For each task: ReAct's run, the edited run forked from it, and a second ReAct run."""

    react: np.ndarray
    forked: np.ndarray
    other_react: np.ndarray
    flagged: np.ndarray
    families: list[int]

    def gaps(self, forked=True, by_family=True):
        gaps = self.forked - (self.react if forked else self.other_react)
        return Sample.of(gaps.tolist(), self.families if by_family else None)


def around(mean, correlation, random):
    """Draw chances with this mean, so that two events at one chance have this correlation."""
    if correlation == 0:
        return mean
    if correlation == 1:
        return 1.0 * (random.random(mean.shape) < mean)
    mean, weight = np.clip(mean, 1e-9, 1 - 1e-9), 1 / correlation - 1
    return random.beta(mean * weight, (1 - mean) * weight)


def draw(agent, sizes, random):
    """Play one comparison, on families of these sizes."""
    families = np.repeat(np.arange(len(sizes)), sizes)

    def in_families(mean):
        return around(np.full(len(sizes), mean), agent.related, random)[families]

    def happens(chance):
        return random.random(len(families)) < chance

    passes = around(in_families(agent.passes), agent.repeatable, random)
    react = happens(passes)
    flagged = happens(np.where(react, agent.flags_passing, agent.flags_failing))
    flips = happens(np.where(react, in_families(agent.breaks), in_families(agent.rescues)))
    forked = react ^ (flagged & flips)
    return Outcomes(1.0 * react, 1.0 * forked, 1.0 * happens(passes), flagged, families.tolist())


def coverage(agent, sizes, rounds, random):
    """Return how often the true value is in the interval: by family, ignoring them, and scores."""
    hits = []
    for _ in range(rounds):
        played = draw(agent, sizes, random)
        intervals = (
            (agent.gain, difference_interval(played.gaps())),
            (agent.gain, difference_interval(played.gaps(by_family=False))),
            (agent.passes, score_interval(Sample.of(played.react.tolist(), played.families))),
        )
        hits.append([low <= truth <= high for truth, (low, high) in intervals])
    return np.mean(hits, axis=0)


def power(agent, tasks, forked, rounds, random):
    """Return how often the interval lies above 0, on so many unrelated tasks."""
    played = (draw(agent, [1] * tasks, random) for _ in range(rounds))
    return np.mean([difference_interval(each.gaps(forked))[0] > 0 for each in played])


def tasks_needed(agent, forked, rounds, random):
    """Search for the fewest unrelated tasks that show the gain four times in five."""
    low, high = 5, 10
    while power(agent, high, forked, rounds // 10, random) < 0.9:
        high *= 2
    while high - low > max(1, high // 50):
        middle = (low + high) // 2
        is_enough = power(agent, middle, forked, rounds, random) >= 0.8
        low, high = (low, middle) if is_enough else (middle, high)
    return high


def predicted_tasks(agent, random):
    """Return the tasks that the report would ask for, had a pilot seen the true difference."""
    gaps = draw(agent, [1] * 200_000, random).gaps()
    return 10 + tasks_to_show(gaps._replace(tasks=10, size=10, families=10))


NO_GAIN = Agent(flags_failing=0.4, flags_passing=0.4, rescues=0.2)
COVERAGE = {
    "50 unrelated tasks": (Agent(), [1] * 50),
    "200 unrelated tasks": (Agent(), [1] * 200),
    "20 families of 10": (Agent(), [10] * 20),
    "20 families of 10, closely related": (Agent(related=0.6), [10] * 20),
    "20 families of 10, no gain": (NO_GAIN, [10] * 20),
    "20 families of 10, rare rescues": (Agent(rescues=0.05, related=0.6), [10] * 20),
    "5 families of 40": (Agent(), [40] * 5),
    "20 families of 1 to 58": (Agent(), [58, 40, 25, 20, 15, 10, 8, 5, 4, 3, 2, 2] + [1] * 8),
}
SAVINGS = {
    "two runs of a task are independent": Agent(related=0, repeatable=0),
    "their correlation is 0.5": Agent(related=0),
    "the same, for a third of the rescues": Agent(related=0, rescues=0.12),
    "the actor repeats itself exactly": Agent(related=0, repeatable=1),
}


def main(rounds):
    random = np.random.default_rng(0)
    heading(f"Coverage of the 95% intervals, in {rounds:,} comparisons each")
    print(f"  {'':<40}{'difference':>12}{'ignoring families':>19}{'score':>8}")
    for name, (agent, sizes) in COVERAGE.items():
        ours, naive, score = coverage(agent, sizes, rounds, random)
        print(f"  {name:<40}{ours:>12.1%}{naive:>19.1%}{score:>8.1%}")
    heading("Tasks, and episodes played, for an 80% chance of showing the gain")
    print(f"  {'':<40}{'gain':>6}{'paired':>12}{'forked':>12}{'fewer':>7}{'predicted':>11}")
    for name, agent in SAVINGS.items():
        plain, forked = (tasks_needed(agent, each, rounds // 2, random) for each in (False, True))
        # A fork counts as a whole episode, though it plays only the steps after its rewrite.
        episodes = round(forked * (1 + draw(agent, [1] * 100_000, random).flagged.mean()))
        print(
            f"  {name:<40}{100 * agent.gain:>+6.1f}{f'{plain}, {2 * plain}':>12}"
            f"{f'{forked}, {episodes}':>12}{1 - episodes / (2 * plain):>7.0%}"
            f"{predicted_tasks(agent, random):>11}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4000)
