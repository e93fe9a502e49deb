"""Whether editing helps, from a log's conversations and their outcomes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from editact.core.messages import Frozen
from editact.records.index import Contents
from editact.records.rows import RunRow
from editact.records.totals import ConversationTotals, conversations_in, unknown_outcomes
from editact.rollout.balance import imbalances, is_compared, stratum_of
from editact.rollout.interval import ALPHA, PRIOR_SD, Estimate, Finding, TwoArms

FORMAT_VERSION = 1
MAX_POINTS = 200
ARMS = ("edit", "control")

Conversations = Sequence[ConversationTotals]


class Difference(Frozen):
    """The mean reward with editing minus that without, over some conversations with an outcome."""

    verdict: Finding = "unknown"
    difference: float | None = None
    interval: tuple[float, float] = (-1, 1)
    conversations: int = 0


class ArmTotals(Frozen):
    """An arm's counts, and its means for a conversation. A cost is `None` if it has no price."""

    conversations: int
    with_outcome: int
    flagged: int
    flagged_with_outcome: int
    flagged_reward: float | None
    rewrites: int
    actor_tokens: float | None
    review_tokens: float | None
    actor_cost_usd: float | None
    review_cost_usd: float | None
    wait_sec: float | None


class OutcomeCounts(Frozen):
    """The conversations with and with no outcome, and the reports that were not a first one."""

    recorded: int
    missing: int
    repeats: int
    corrections: int
    unknown_ids: int


class Effect(Difference):
    """The answer. Its own fields are for the flagged conversations.

    Attributes:
        all_traffic: That difference, spread over all conversations.
        not_compared: The number of conversations that are in no comparison, by cause.
    """

    version: int = FORMAT_VERSION
    all_traffic: Difference
    arms: dict[str, ArmTotals]
    by_variant: dict[str, Difference]
    by_check: dict[str, Difference]
    by_tool: dict[str, Difference]
    outcomes: OutcomeCounts
    not_compared: dict[str, int]
    warnings: list[str]


def effect_of(contents: Contents, every: Conversations | None = None) -> Effect:
    """Compare the arms. `every` is the log's conversations, if the caller has them."""
    every = conversations_in(contents) if every is None else every
    compared = [each for each in every if is_compared(each.total)]
    flagged = flagged_with_outcome(compared)
    return Effect(
        **_difference(flagged, ALPHA).model_dump(),
        all_traffic=_on_all_traffic(flagged, sum(each.reward is not None for each in compared)),
        arms={arm: _totals([each for each in compared if each.total.arm == arm]) for arm in ARMS},
        by_variant={name: found for name, found in by_variant(flagged).items() if name},
        by_check=_split(flagged, lambda run: run.first_check),
        by_tool=_split(flagged, lambda run: run.first_tool),
        outcomes=outcome_counts(contents, every),
        not_compared=_not_compared(every),
        warnings=[*imbalances(compared), *_unreadable(contents.errors)],
    )


def flagged_with_outcome(conversations: Conversations) -> list[ConversationTotals]:
    """Select the conversations in which an edit came or would have come, and that have a reward.

    Up to its first flag a conversation is the same in both arms, so this favours neither.
    """
    return [
        each
        for each in conversations
        if each.total.first_flagged and each.reward is not None and is_compared(each.total)
    ]


def by_variant(flagged: Conversations) -> dict[str, Difference]:
    return _split(flagged, lambda run: run.variant)


def over_time(conversations: Conversations) -> list[tuple[float, Difference]]:
    """Return the answer as it stood at up to `MAX_POINTS` times, with the latest rewards."""
    flagged = sorted(flagged_with_outcome(conversations), key=_reported_at)
    arms, points, stride = TwoArms(), [], len(flagged) // MAX_POINTS + 1
    for count, each in enumerate(flagged, 1):
        _add(arms, each)
        if (len(flagged) - count) % stride == 0 and (estimate := arms.estimate()):
            points.append((_reported_at(each), _described(estimate, ALPHA, count)))
    return points


def outcome_counts(contents: Contents, every: Conversations) -> OutcomeCounts:
    recorded = sum(each.reward is not None for each in every)
    return OutcomeCounts(
        recorded=recorded,
        missing=len(every) - recorded,
        repeats=sum(outcome.repeats for outcome in contents.outcomes),
        corrections=sum(outcome.corrections for outcome in contents.outcomes),
        unknown_ids=len(unknown_outcomes(contents)),
    )


def _reported_at(conversation: ConversationTotals) -> float:
    return conversation.outcome.time if conversation.outcome else conversation.total.updated


def _add(arms: TwoArms, conversation: ConversationTotals) -> None:
    run = conversation.total
    arms.add(stratum_of(run), run.arm == "edit", conversation.reward or 0)


def _estimate(conversations: Conversations) -> Estimate | None:
    arms = TwoArms()
    for conversation in conversations:
        _add(arms, conversation)
    return arms.estimate()


def _difference(conversations: Conversations, alpha: float) -> Difference:
    return _described(_estimate(conversations), alpha, len(conversations))


def _described(estimate: Estimate | None, alpha: float, count: int) -> Difference:
    if estimate is None:
        return Difference(conversations=count)
    return Difference(
        verdict=estimate.finding(alpha),
        difference=estimate.difference,
        interval=estimate.interval(alpha),
        conversations=count,
    )


def _split(flagged: Conversations, key: Callable[[RunRow], str]) -> dict[str, Difference]:
    """Compare within groups, the largest first. Their intervals hold all at once (Bonferroni)."""
    groups = defaultdict[str, list[ConversationTotals]](list)
    for conversation in flagged:
        groups[key(conversation.total)].append(conversation)
    ordered = sorted(groups, key=lambda name: -len(groups[name]))
    return {name: _difference(groups[name], ALPHA / len(groups)) for name in ordered}


def _on_all_traffic(flagged: Conversations, count: int) -> Difference:
    """Scale by the share that is flagged, since editing changes no other conversation."""
    if (estimate := _estimate(flagged)) is None:
        return Difference(conversations=count)
    share = len(flagged) / count
    variance = share**2 * estimate.variance + estimate.difference**2 * share * (1 - share) / count
    scaled = Estimate(share * estimate.difference, variance)
    low, high = scaled.interval(ALPHA, share * PRIOR_SD)
    return Difference(
        verdict="helps" if low > 0 else "hurts" if high < 0 else "unknown",
        difference=scaled.difference,
        interval=(low, high),
        conversations=count,
    )


def _totals(arm: Conversations) -> ArmTotals:
    def mean(name: str) -> float | None:
        values = [getattr(each.total, name) for each in arm]
        return fmean(values) if values and None not in values else None

    rewards = [each.reward or 0 for each in flagged_with_outcome(arm)]
    return ArmTotals(
        conversations=len(arm),
        with_outcome=sum(each.reward is not None for each in arm),
        flagged=sum(bool(each.total.first_flagged) for each in arm),
        flagged_with_outcome=len(rewards),
        flagged_reward=fmean(rewards) if rewards else None,
        rewrites=sum(each.total.rewrites for each in arm),
        actor_tokens=mean("actor_tokens"),
        review_tokens=mean("review_tokens"),
        actor_cost_usd=mean("actor_cost_usd"),
        review_cost_usd=mean("review_cost_usd"),
        wait_sec=mean("wait_sec"),
    )


def _not_compared(every: Conversations) -> dict[str, int]:
    counts = defaultdict[str, int](int)
    for run in (each.total for each in every if not is_compared(each.total)):
        if run.arm == "skipped":
            counts["not_sampled"] += 1
        else:
            counts["no_id" if run.arm and not run.conversation_id else "outside_rollout"] += 1
    return dict(counts)


def _unreadable(errors: list[str]) -> list[str]:
    return [f"{len(errors):,} of the records cannot be read, such as {errors[0]}"] if errors else []
