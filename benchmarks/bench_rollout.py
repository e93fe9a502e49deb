"""False alarms and power of `editact effect`, by seeded simulation with a look after every outcome.

Each simulated conversation is a flagged one, which passes or fails at random.
"""

import itertools
import random
import statistics

from measure import heading, row

from editact.rollout.interval import TwoArms

NULL_ROLLOUTS, NULL_CONVERSATIONS, ROLLOUTS = 500, 5000, 200
# For each conversation's number: the share that is edited, and the control's pass rate.
WITH_NO_EFFECT = {
    "half are edited, and 50% pass": lambda _: (0.5, 0.5),
    "a tenth are edited, and 50% pass": lambda _: (0.1, 0.5),
    "a tenth are edited, and 95% pass": lambda _: (0.1, 0.95),
    "a tenth, then half, as passes go from 30% to 70%": lambda number: (
        (0.1, 0.3) if number < 1000 else (0.5, 0.7)
    ),
}


def first_verdict(seed, traffic, gain, numbers):
    """Return the first verdict that is not "unknown", and how many conversations it took."""
    chance, arms = random.Random(seed), TwoArms()
    for number in numbers:
        share, rate = traffic(number)
        is_edited = chance.random() < share
        arms.add(share, is_edited, chance.random() < rate + gain * is_edited)
        if (estimate := arms.estimate()) and (found := estimate.finding()) != "unknown":
            return found, number
    return None


def false_alarms(name, traffic):
    numbers = range(1, NULL_CONVERSATIONS + 1)
    found = (first_verdict(f"{name} {n}", traffic, 0, numbers) for n in range(NULL_ROLLOUTS))
    row(name, f"{statistics.fmean(map(bool, found)):.1%}", "target: at most 5%")


def conversations_needed(share, gain):
    seeds = (f"{share} {gain} {number}" for number in range(ROLLOUTS))
    found = [first_verdict(s, lambda _: (share, 0.5), gain, itertools.count(1)) for s in seeds]
    deciles = statistics.quantiles([number for _, number in found], n=10)
    wrong = sum(verdict != ("helps" if gain > 0 else "hurts") for verdict, _ in found)
    rest = f"80% by {deciles[7]:,.0f}; {wrong} of {ROLLOUTS} have the wrong sign"
    row(f"{gain * 100:+.0f} points, with {share:.0%} edited", f"{deciles[4]:,.0f}", rest)


heading(f"Rollouts with no effect that get a verdict in {NULL_CONVERSATIONS:,} looks")
for name, traffic in WITH_NO_EFFECT.items():
    false_alarms(name, traffic)
heading("Median flagged conversations until a verdict, where 50% of the control pass")
for gain, share in itertools.product((0.3, 0.1, -0.1, 0.05, -0.05), (0.5, 0.1)):
    conversations_needed(share, gain)
