"""A comparison's summary in words and tables: verdicts, the warnings that limit them, figures."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from editact.compare.results import Episode
from editact.compare.statistics import NEGLIGIBLE_DIFFERENCE, finding
from editact.compare.summary import COUNTS
from editact.core.jsonio import Json
from editact.reports.tables import Cell, Table, percent
from editact.reports.text import commonest, dollars, heading, plural

# Past this share of steps, a strategy has not really been tried.
MANY_FALLBACKS = 0.1
SHOWN_CAUSES = 3
ABOUT_PAIRS = (
    "Each interval is for one pair, so among many one may stand out by chance. Flip anyway, with "
    "several trials, is how many tasks the second strategy rescues against itself. Tokens are "
    "relative to the second's, on all tasks and on those that it passed."
)
_NEGLIGIBLE = f"{100 * NEGLIGIBLE_DIFFERENCE:g} points"
# For each finding, the words where it stands and those where it is in doubt.
_CLAIMS = {
    "better": ("beats", "may beat"),
    "worse": ("loses to", "may lose to"),
    "same": (f"is within {_NEGLIGIBLE} of", f"may be within {_NEGLIGIBLE} of"),
    "unknown": ("is within noise of",) * 2,
}


class Sentence(NamedTuple):
    """A claim, and after a colon its grounds. `pair` holds the figures of the two strategies."""

    claim: str
    grounds: str
    pair: Json | None = None
    tone: str = "note"


def answer(pair: Json) -> Sentence:
    """Answer one of the summary's `questions`, with all that puts the answer in doubt."""
    one, other = pair["strategy"], pair["baseline"]
    if not pair["tasks"]:
        return Sentence(f"No verdict on {one} against {other}", "no task has a score under both")
    found, doubts = finding(pair["interval"]), []
    if finding(pair["adjusted_interval"]) != found:
        doubts.append("with several questions asked, that could be chance")
    if finding(pair["as_failures"]["interval"]) != found:
        doubts.append(f"with unscored episodes as failures, it is {_points(pair['as_failures'])}")
    grounds = f"{_points(pair)} on {plural(pair['tasks'], 'task')}"
    if pair["forked"]:  # Without forks, many tasks would flip anyway.
        grounds += f", with {_count(pair['rescued'])} rescued and {_count(pair['broken'])} broken"
    if ratio := pair["token_ratio"]:
        grounds += f", for {ratio:,.2f} times the tokens"
    clauses = [grounds, *(doubts or _what_would_settle(pair))]
    tone = "note" if doubts else {"better": "good", "worse": "bad"}.get(found, "faint")
    return Sentence(f"{one} {_CLAIMS[found][bool(doubts)]} {other}", "; ".join(clauses), pair, tone)


def _what_would_settle(pair: Json) -> Iterator[str]:
    if settle := pair["to_settle"]:
        where = ", in new families," * (pair["families"] < pair["tasks"])
        shows_gap = settle["shows"] == "difference"
        aim = "tell them apart" if shows_gap else f"show them to be within {_NEGLIGIBLE}"
        yield f"about {plural(_more_tasks(pair), 'more task')}{where} might {aim}"


def notes_on_episodes(episodes: Sequence[Episode]) -> Iterator[str]:
    """Say which episodes have no score or no grade, and why."""
    if errors := [episode.error for episode in episodes if episode.error is not None]:
        yield f"Not scored, and run again on resuming: {plural(len(errors), 'episode')} in error."
    yield from commonest(errors, SHOWN_CAUSES)
    if ungraded := Counter(episode.strategy for episode in episodes if episode.no_grade):
        counts = (f"{plural(count, 'episode')} of {name}" for name, count in ungraded.items())
        yield f"Scored 0, since the verifier gave no grade: {', '.join(counts)}."
    yield from commonest((episode.no_grade for episode in episodes), SHOWN_CAUSES)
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
    if cut := unrestored[SHOWN_CAUSES:]:
        yield f"... and {plural(len(cut), 'more fork')}"
    if unchecked := sum(not fork.files_checked for _, fork in forks):
        yield (
            f"In {plural(unchecked, 'fork')}, the working directory could not be listed, "
            "so only the results of the repeated calls were compared."
        )


def notes_on_strategy(name: str, figures: Json) -> Iterator[str]:
    """Warn if a strategy often fell back or never rewrote, or if its agent crashed."""
    if figures["fallback_rate"] > MANY_FALLBACKS:
        share = f"{figures['fallback_rate']:.0%}"
        yield f"In {name}, {share} of its choices fell back, so it ran partly as ReAct."
    if "flags" in figures and not figures["rewrite_rate"]:
        yield f"In {name}, no step was rewritten."
    if crashed := figures["statuses"].get("error"):
        yield f"In {name}, the agent broke down in {plural(crashed, 'scored episode')}."


def scores(strategies: dict[str, Json]) -> Table:
    """Return the one table that the terminal shows."""
    rows: list[list[Cell]] = [
        [
            name + " (simulated)" * s["simulated"],
            "none" if s["score"] is None else percent(s["score"]),
            " to ".join(map(percent, s["interval"] or ())),
            s["tasks"],
            s["errors"] + s["unrestored"] or "",
            round(sum(s["mean_tokens"].values())) or "",
            f"{s['mean_seconds']:,.1f}" if s["statuses"] else "",
            "" if s["mean_cost_usd"] is None else dollars(s["mean_cost_usd"]),
        ]
        for name, s in strategies.items()
    ]
    heads = ["Strategy", "Score", "95% interval", "Tasks", "Unscored", "Tokens", "Seconds", "Cost"]
    return Table("Scores", heads, rows).without_empty_columns()


def pairs(title: str, compared: Iterable[Json], note: str = "") -> Table:
    """Return a row for each pair that has a task in common."""
    rows: list[list[Cell]] = [
        [
            f"{pair['strategy']} against {pair['baseline']}",
            pair["tasks"],
            percent(pair["difference"], pair["interval"], signed=True),
            *(_count(pair[key]) for key in ("rescued", "broken", "flip_anyway")),
            *(_ratio(pair[key]) for key in ("token_ratio", "token_ratio_on_passed", "time_ratio")),
            _more_tasks(pair) if pair["to_settle"] else "",
        ]
        for pair in compared
        if pair["tasks"]
    ]
    heads = ["Pair", "Tasks", "Difference", "Rescued", "Broken", "Flip anyway", "Tokens"]
    return Table(title, [*heads, "Tokens if passed", "Time", "More tasks needed"], rows, note)


def by_check(strategies: dict[str, Json]) -> Table:
    """Return what came of each check's flags."""
    rows = []
    for name, s in strategies.items():
        checks, forked = s.get("checks", {}), s.get("versus", {}).get("forked")
        total = [("all", s["flags"])] if len(checks) > 1 else []
        for check, counts in (*checks.items(), *total):
            cells = {key: f"{counts[key]:,}" for key in COUNTS}
            if (rate := counts["no_valid_revision_rate"]) is not None:
                cells["no_valid_revision"] += f" ({rate:.0%})"
            if not forked:
                cells |= dict.fromkeys(("forks", "rescued", "broken"), "")
            rows.append([f"{name}: {check}", *cells.values()])
    note = (
        "A flag is a turn that was judged noisy. It is only labelled if a cap or another setting "
        "forbids a rewrite, and the share with no valid revision leaves those out. With --fork, an "
        "episode's outcome is counted for the check behind its first rewrite."
    )
    return Table("By check", ["Strategy and check", *map(heading, COUNTS)], rows, note)


def effort(scored: dict[str, Json]) -> Table:
    """Return what an episode of each strategy took."""
    roles = list(dict.fromkeys(role for s in scored.values() for role in s["mean_tokens"]))
    rows = [
        [name, sum(s["statuses"].values())]
        + [f"{s[mean]:.1f}" for mean in ("mean_steps", "mean_failed_tries")]
        + [round(s["mean_tokens"].get(role, 0)) for role in roles]
        + [f"{s[rate]:.0%}" for rate in ("rewrite_rate", "fallback_rate")]
        + [f"pass@{top['k']} {percent(top['value'])}" if (top := s["pass_at_k"]) else ""]
        for name, s in scored.items()
    ]
    tokens = [f"{role.capitalize()} tokens" for role in roles]
    heads = ["Strategy", "Episodes", "Steps", "Failed tries", *tokens]
    heads += ["Rewritten", "Fell back", "Ceiling"]
    note = (
        "Means over the episodes that ran to their end, with every sample and attempt, and any "
        "steps shared with ReAct. A failed try is a revision that was run and dropped. "
        "A ceiling is the chance that any of several runs passes, which no real agent reaches."
    )
    return Table("Effort", heads, rows, note)


def _points(pair: Json) -> str:
    return percent(pair["difference"], pair["interval"], signed=True).replace(" (", " points (")


def _count(tasks: float | None) -> str:
    """Format a number of tasks, which is a mean over trials."""
    return "" if tasks is None else f"{round(tasks, 1):g}"


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:,.2f}x"


def _more_tasks(pair: Json) -> int:
    """Return the tasks that would settle an open question, rounded up to two digits."""
    needed: int = max(1, pair["to_settle"]["more_tasks"])
    unit: int = 10 ** max(0, len(str(needed)) - 2)
    return -(-needed // unit) * unit
