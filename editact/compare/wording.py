"""The sentences of a comparison's report: verdicts, and the warnings that limit them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from editact.compare.episode import Episode
from editact.compare.statistics import NEGLIGIBLE_DIFFERENCE
from editact.core.jsonio import Json
from editact.reports.tables import percent
from editact.reports.text import plural

# Past this share of steps, a strategy has not really been tried.
MANY_FALLBACKS = 0.1
SHOWN_CAUSES = 3


def verdict(name: str, versus: Json) -> str:
    """Say what a pair of strategies shows, in a sentence or two."""
    baseline, tasks = versus["baseline"], plural(versus["tasks"], "task")
    if versus["within_noise"]:
        opening = f"{name} and {baseline} are within noise of each other on {tasks}"
    else:
        verb = "beats" if versus["difference"] > 0 else "loses to"
        opening = f"{name} {verb} {baseline} on {tasks}"
    cost = f", for {ratio:.1f} times the tokens" if (ratio := versus["token_ratio"]) else ""
    changes = f"It rescued {count(versus['rescued'])} and broke {count(versus['broken'])}"
    if versus["flip_anyway"] is not None and not versus["forked"]:
        changes += f", where {count(versus['flip_anyway'])} flip each way anyway"
    return f"{opening}: {difference(versus)} points{cost}. {changes}."


def open_question(name: str, versus: Json) -> str:
    """Say how many more tasks would settle a pair that is within noise."""
    settle, points = versus["to_settle"], f"{100 * NEGLIGIBLE_DIFFERENCE:g} points"
    pair = f"{name} and {versus['baseline']}"
    if settle is None:
        return f"Any difference between {pair} is under {points}."
    where = ", in new families," * (versus["families"] < versus["tasks"])
    aim = "tell them apart" if settle["shows"] == "difference" else f"put it under {points}"
    return (
        f"If the difference between {pair} is as measured, about "
        f"{plural(more_tasks(versus), 'more task')}{where} would {aim}."
    )


def notes_on_episodes(episodes: Sequence[Episode]) -> Iterator[str]:
    """Say which episodes have no score, and why."""
    errors = Counter(episode.error for episode in episodes if episode.error is not None)
    if errors:
        total = plural(errors.total(), "episode")
        yield f"Infrastructure errors in {total}: not scored, and run again on resuming."
    yield from (f"{times:,} x {error:.400}" for error, times in errors.most_common(SHOWN_CAUSES))
    if unscored := sum(e.reward is None and e.is_complete for e in episodes):
        yield f"Not scored, since only real files could show it: {plural(unscored, 'episode')}."
    forks = [(e, e.fork) for e in episodes if e.fork and e.error is None]
    if unrestored := [(e, fork) for e, fork in forks if fork.differences]:
        yield (
            "Not scored, since the restored state differs from the original: "
            f"{plural(len(unrestored), 'fork')}. Paired figures leave out the ReAct run too."
        )
    for episode, fork in unrestored[:SHOWN_CAUSES]:
        yield f"{episode.task}, {episode.strategy}, trial {episode.trial}: {fork.differences[0]}"
    if unchecked := sum(not fork.files_checked for _, fork in forks):
        yield (
            f"In {plural(unchecked, 'fork')}, the working directory could not be listed, "
            "so only the results of the repeated calls were compared."
        )


def notes_on_strategy(name: str, figures: Json) -> Iterator[str]:
    """Warn if a strategy often fell back, or if its agent crashed."""
    if figures["fallback_rate"] > MANY_FALLBACKS:
        share = f"{figures['fallback_rate']:.0%}"
        yield f"In {name}, {share} of its choices fell back, so it ran partly as ReAct."
    if crashed := figures["statuses"].get("error"):
        yield f"In {name}, the agent broke down in {plural(crashed, 'scored episode')}."


def score(figures: Json) -> str:
    """Format a strategy's score with its interval."""
    return "none" if figures["score"] is None else percent(figures["score"], figures["interval"])


def difference(versus: Json) -> str:
    """Format a pair's difference with its interval."""
    return percent(versus["difference"], versus["interval"], signed=True)


def count(tasks: float) -> str:
    """Format a number of tasks, which is a mean over trials."""
    return f"{round(tasks, 1):g}"


def more_tasks(versus: Json) -> int:
    """Return the tasks that would settle an open question, rounded up to two digits."""
    needed: int = max(1, versus["to_settle"]["more_tasks"])
    unit: int = 10 ** max(0, len(str(needed)) - 2)
    return -(-needed // unit) * unit
