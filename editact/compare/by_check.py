"""Counts of a strategy's flagged turns and their outcomes, by check and in total."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from editact.compare.episode import Episode, outcome_of
from editact.core.jsonio import Json

COUNTS = ("flags", "rewritten", "no_valid_revision", "only_labelled", "forks", "rescued", "broken")
_COUNTED_AS = {
    "rewrite": "rewritten",
    "fallback": "no_valid_revision",
    "hold": "no_valid_revision",
    "none": "only_labelled",
}


def by_check(episodes: Sequence[Episode], base: Sequence[Episode]) -> Json:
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
            outcome = outcome_of(episode, react_episodes.get((episode.task, episode.trial)))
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
