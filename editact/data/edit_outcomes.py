"""What editing did to each task or conversation, from forks or from a rollout's outcomes."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from editact.batch.journal import read_results
from editact.compare.episode import EPISODES_FILE, RUNS_FOLDER, Episode
from editact.compare.plan import read_batch
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.records.format import DecisionEvent
from editact.records.index import read_index
from editact.records.reader import read_events, read_run_file
from editact.records.totals import ConversationTotals, conversations_in
from editact.rollout.balance import is_compared, stratum_of


class EditOutcome(NamedTuple):
    """The reward and the tokens with editing, minus those without.

    Attributes:
        family: Those of one family are never split between fitting and testing.
        check: The check behind the first flag, or "" if a judge gave it or there was none.
        probability: The first flag's probability of being noisy, if the judge gave one.
        rewrites: How many turns were rewritten, or 0 if the data cannot show what a cap does.
    """

    family: Hashable
    gain: float
    tokens: float
    is_flagged: bool
    check: str = ""
    probability: float | None = None
    rewrites: int = 0


class EditOutcomes(NamedTuple):
    """The outcomes, the settings that they were made with, and how many could not be used."""

    outcomes: list[EditOutcome]
    settings: Json
    unit: str
    left_out: int


def read_edit_outcomes(path: Path, name: str | None) -> EditOutcomes:
    """Read a forked comparison or a decision log. `name` is a strategy's or a variant's."""
    return _of_forks(path, name) if (path / EPISODES_FILE).exists() else _of_rollout(path, name)


def _of_forks(folder: Path, name: str | None) -> EditOutcomes:
    plan, episodes = read_batch(folder)[1], list(read_results(folder / EPISODES_FILE, Episode))
    forked = {each.strategy for each in episodes if each.fork}
    if not forked:
        raise InputError(f"{folder}: no episode is a fork; run editact compare with --fork")
    editing = {each for each in forked if each.partition("@")[0] == "editact"}
    name = _chosen(name, forked if name or not editing else editing, folder)
    by_key = {(each.task, each.strategy, each.trial): each for each in episodes}
    own, outcomes = [each for each in episodes if each.strategy == name], []
    for each in own:
        base = by_key.get((each.task, each.fork.base, each.trial)) if each.fork else None
        if base is None or base.reward is None or each.reward is None:
            continue
        (family,), run = plan.families_of([each.task]), folder / RUNS_FOLDER / each.key
        gain, tokens = each.reward - base.reward, each.tokens - base.tokens
        flag = _first_flag(run, only_rewritten=True) if each.rewrites else None
        outcomes.append(
            EditOutcome(family, gain, tokens, bool(flag), *flag or ("", None), each.rewrites)
        )
    settings = read_run_file(folder / RUNS_FOLDER / own[0].key).settings
    return EditOutcomes(outcomes, settings, "episode", len(own) - len(outcomes))


def _of_rollout(log: Path, name: str | None) -> EditOutcomes:
    every = conversations_in(read_index(log))
    compared = [each for each in every if is_compared(each.total) and each.reward is not None]
    if not compared:
        raise InputError(
            f"{log}: it is no comparison, and no conversation of a rollout in it has an outcome"
        )
    name = _chosen(name, {each.total.variant for each in compared}, log)
    strata = defaultdict[Hashable, list[ConversationTotals]](list)
    for each in (each for each in compared if each.total.variant == name):
        flag = each.total.first_flagged and each.total.first_check
        strata[stratum_of(each.total), flag].append(each)
    outcomes = [outcome for stratum in strata.values() for outcome in _weighted(stratum, log)]
    newest = max((c for stratum in strata.values() for c in stratum), key=lambda c: c.total.started)
    settings = read_run_file(log / newest.total.source).settings
    return EditOutcomes(outcomes, settings, "conversation", len(every) - len(outcomes))


def _weighted(stratum: list[ConversationTotals], log: Path) -> Iterator[EditOutcome]:
    """A conversation is seen in one arm, so it is weighted by the inverse of that arm's chance.

    The mean of such values over any group that was fixed by the first flag is its effect.
    """
    used = [
        each.total.actor_tokens + each.total.review_tokens * (each.total.arm == "edit")
        for each in stratum
    ]
    usual_reward, usual_tokens = fmean(each.reward or 0 for each in stratum), fmean(used)
    for each, tokens in zip(stratum, used, strict=True):
        run = each.total
        chance = run.share / (run.share + (1 - run.share) * run.control_share)
        weight = 1 / chance if run.arm == "edit" else -1 / (1 - chance)
        flagged = min(each.runs, key=lambda own: own.first_flagged or float("inf"))
        if flag := run.first_flagged and _first_flag(log / flagged.source, only_rewritten=False):
            gain = weight * ((each.reward or 0) - usual_reward)
            yield EditOutcome(each.name, gain, weight * (tokens - usual_tokens), True, *flag)
        else:
            yield EditOutcome(each.name, 0, run.review_tokens, False)


def _first_flag(run: Path, *, only_rewritten: bool) -> tuple[str, float | None] | None:
    decisions = (event.decision for event in read_events(run) if isinstance(event, DecisionEvent))
    for decision in (d for d in decisions if d.intervention == "rewrite" or not only_rewritten):
        for verdict in (each for each in decision.verdicts if each.label == "noisy"):
            return verdict.check, (verdict.probabilities or {}).get("noisy")
    return None


def _chosen(name: str | None, names: set[str], path: Path) -> str:
    if name is None and len(names) == 1:
        return min(names)
    if name is None or name not in names:
        raise InputError(f"{path}: choose one of {', '.join(sorted(names))} with --strategy")
    return name
