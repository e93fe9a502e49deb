"""A comparison in words, tables and a page. It is made from the folder alone."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from editact.batch.journal import read_results
from editact.compare.episode import EPISODES_FILE, RUNS_FOLDER, Episode
from editact.compare.plan import read_batch
from editact.compare.summary import summarise
from editact.core.errors import InputError
from editact.core.files import write_whole
from editact.core.jsonio import Json
from editact.reports.charts import Point
from editact.reports.page import write_page
from editact.reports.run_page import RunPage, room_for
from editact.reports.tables import Table, percent
from editact.reports.text import plural

# Past this share of steps, a strategy has not really been tried.
MANY_FALLBACKS = 0.1
_FLIPS = ("rescued", "broken", "flip_anyway")
_PAGE = Path(__file__).with_name("templates") / "report.html"


class Comparison:
    """The episodes in a folder, whether or not all have run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        _, asked = read_batch(folder)
        stored = list(read_results(folder / EPISODES_FILE, Episode))
        self.plan = asked.covering(stored) if asked.bases else asked
        self.episodes, self._stored = self.plan.among(stored), len(stored)
        self.summary = summarise(self.plan, self.episodes, asked)
        self.strategies: dict[str, Json] = self.summary["strategies"]
        self.scored = {name: s for name, s in self.strategies.items() if s["score"] is not None}
        self.pending: int = sum(each["pending"] for each in self.strategies.values())

    @property
    def all_failed(self) -> bool:
        """Whether every episode that ran was an infrastructure error."""
        return bool(self.episodes) and all(each.error is not None for each in self.episodes)

    def write(self) -> None:
        """Write `summary.json` and `report.html`."""
        try:
            summary = json.dumps(self.summary, indent=2)
            write_whole(self.folder / "summary.json", f"{summary}\n".encode())
        except OSError as error:
            raise InputError(f"{self.folder}: cannot write there: {error.strerror}") from None
        self.write_page(self.folder / "report.html")

    def write_page(self, file: Path) -> None:
        """Write the page, one run at a time."""
        write_page(file, _PAGE, report=self)

    @property
    def verdicts(self) -> list[str]:
        """What the comparison shows, a sentence or two for each strategy."""
        paired = [
            _verdict(name, s, self.strategies) for name, s in self.scored.items() if "versus" in s
        ]
        alone = [f"{name} scores {_score(s)}." for name, s in self.scored.items()]
        made_up = ", ".join(name for name, s in self.strategies.items() if s["simulated"])
        warning = f"Simulated: for {made_up}, a model made up each result, and nothing is verified."
        return [warning] * bool(made_up) + (paired or alone or ["No episode was scored."])

    @property
    def notes(self) -> Iterator[str]:
        """What limits those verdicts."""
        errors = Counter(episode.error for episode in self.episodes if episode.error is not None)
        if errors:
            count = plural(errors.total(), "episode")
            yield f"Infrastructure errors in {count}: not scored, and run again on resuming."
        yield from (f"{count:,} x {error:.400}" for error, count in errors.most_common(3))
        if unscored := sum(e.reward is None and e.error is None for e in self.episodes):
            yield f"Not scored, since only real files could show it: {plural(unscored, 'episode')}."
        if self.pending:
            yield f"Not yet run: {plural(self.pending, 'episode')}. The same command resumes."
        if others := self._stored - len(self.episodes):
            yield f"Not shown: {plural(others, 'earlier episode')}. Name them all to see them."
        if self.plan.until:
            yield "Sampling stopped at each task's quota of passes, so this is no fair score."
        if len({each["tasks"] for each in self.scored.values()}) > 1:
            yield "The scores are over different tasks, so trust only the paired differences."
        yield from self._troubles()
        if sum("versus" in each for each in self.scored.values()) > 2:
            yield "Each interval is for one pair. Among many pairs, one may stand out by chance."

    def _troubles(self) -> Iterator[str]:
        for name, each in self.scored.items():
            if each["fallback_rate"] > MANY_FALLBACKS:
                share = f"{each['fallback_rate']:.0%}"
                yield f"In {name}, {share} of its choices fell back, so it ran partly as ReAct."
            if crashed := each["statuses"].get("error"):
                yield f"In {name}, the agent broke down in {plural(crashed, 'scored episode')}."

    @property
    def tables(self) -> list[Table]:
        """Scores, paired differences and effort."""
        return [table for table in (self._scores(), self._pairs(), self._effort()) if table.rows]

    @property
    def cost_title(self) -> str:
        """Dollars where every model has a price, and else tokens."""
        priced = all(each["mean_cost_usd"] is not None for each in self.scored.values())
        return f"{'US dollars' if priced else 'Tokens of all roles'} for an episode"

    @property
    def points(self) -> Iterator[Point]:
        """Each strategy's score against its cost."""
        for name, each in self.scored.items():
            in_dollars = self.cost_title.startswith("US")
            cost = each["mean_cost_usd"] if in_dollars else sum(each["mean_tokens"].values())
            low, high = (100 * end for end in each["interval"])
            kind = "ours" if name.startswith("editact") else "other"
            yield Point(name, 100 * each["score"], low, high, kind, cost)

    @property
    def grid(self) -> dict[tuple[str, str], list[Episode]]:
        """The trials of each task and strategy."""
        cells = defaultdict(list)
        for episode in self.episodes:
            cells[episode.task, episode.strategy].append(episode)
        return cells

    @property
    def runs(self) -> Iterator[tuple[Episode, RunPage]]:
        """Each episode with its record."""
        room = room_for(sum(episode.steps for episode in self.episodes))
        return ((e, RunPage(self.folder / RUNS_FOLDER / e.key, room)) for e in self.episodes)

    def _scores(self) -> Table:
        rows = [
            [
                name + " (simulated)" * s["simulated"],
                _score(s),
                *(f"{s[key]:,}" for key in ("tasks", "episodes", "errors")),
                _ceiling(s),
            ]
            for name, s in self.strategies.items()
        ]
        heads = ["Strategy", "Score", "Tasks", "Episodes", "Errors", "Ceiling"]
        note = (
            "The score is the mean over tasks of mean reward, in percent, with its 95% interval. "
            "The ceiling is what a selector that saw the verifier would reach, so it is no score."
        )
        return Table("Scores", heads, rows, note)

    def _pairs(self) -> Table:
        rows = [
            [name, v["baseline"], _gap(v), *(_tasks(v[key]) for key in _FLIPS)]
            for name, v in ((name, s.get("versus")) for name, s in self.strategies.items())
            if v
        ]
        heads = ["Strategy", "Baseline", "Difference", "Rescued", "Broken", "Flip anyway"]
        note = (
            "Tasks rescued and broken are averaged over all pairs of trials. Between two trials of "
            "the baseline itself, so many flip anyway in each direction."
        )
        return Table("Paired by task", heads, rows, note)

    def _effort(self) -> Table:
        roles = list(dict.fromkeys(role for s in self.scored.values() for role in s["mean_tokens"]))
        rows = [
            [name, f"{s['mean_steps']:.1f}", f"{s['mean_seconds']:,.1f}"]
            + [f"{s['mean_tokens'].get(role, 0):,.0f}" for role in roles]
            + ["no price" if s["mean_cost_usd"] is None else f"${s['mean_cost_usd']:.4f}"]
            + [f"{s[rate]:.0%}" for rate in ("rewrite_rate", "fallback_rate")]
            for name, s in self.scored.items()
        ]
        tokens = [f"{role.capitalize()} tokens" for role in roles]
        heads = ["Strategy", "Steps", "Seconds", *tokens, "Cost", "Rewritten", "Fell back"]
        return Table("Effort", heads, rows, "Means for an episode, with every sample and attempt.")


def _verdict(name: str, scores: Json, strategies: dict[str, Json]) -> str:
    versus = scores["versus"]
    baseline, tasks = versus["baseline"], plural(versus["tasks"], "task")
    if versus["within_noise"]:
        opening = f"{name} and {baseline} are within noise of each other on {tasks}"
    else:
        opening = (
            f"{name} {'beats' if versus['difference'] > 0 else 'loses to'} {baseline} on {tasks}"
        )
    theirs = sum(strategies[baseline]["mean_tokens"].values())
    price = (
        f", for {sum(scores['mean_tokens'].values()) / theirs:.1f} times the tokens"
        if theirs
        else ""
    )
    moved = f"It rescued {_tasks(versus['rescued'])} and broke {_tasks(versus['broken'])}"
    if versus["flip_anyway"] is not None:
        moved += f", where {_tasks(versus['flip_anyway'])} flip each way anyway"
    return f"{opening}: {_gap(versus)} points{price}. {moved}."


def _score(scores: Json) -> str:
    return "none" if scores["score"] is None else percent(scores["score"], scores["interval"])


def _gap(versus: Json) -> str:
    return percent(versus["difference"], versus["interval"], signed=True)


def _ceiling(scores: Json) -> str:
    return f"pass@{top['k']} {percent(top['value'])}" if (top := scores["pass_at_k"]) else ""


def _tasks(count: float | None) -> str:
    return "needs --trials 2" if count is None else f"{round(count, 1):g}"
