"""A comparison's report: its verdicts, tables and HTML page, built from its folder."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from editact.compare import wording
from editact.compare.results import RUNS_FOLDER, Episode, Fork, Outcome, read_batch, read_episodes
from editact.compare.summary import summarise
from editact.compare.wording import Sentence
from editact.core.errors import InputError
from editact.core.grouping import group_by
from editact.core.jsonio import Json
from editact.io.json_files import write_json
from editact.loop.strategies.forking import RecordedStep, recorded_steps
from editact.records.reader import read_events, read_run
from editact.reports.entries import Row, Tone, turn_row, unreadable
from editact.reports.page import Point, page_text, write_page
from editact.reports.run_page import RunPage, room_for
from editact.reports.tables import Table
from editact.reports.text import plural

MAX_TEXT_BYTES = 1200
_PAGE = Path(__file__).with_name("templates") / "report.html"


class ForkView(NamedTuple):
    """An episode that differs from its ReAct episode. The records are read only when shown."""

    episode: Episode
    base: Episode
    fork: Fork
    runs: Path
    max_bytes: int

    @property
    def outcome(self) -> Outcome:
        return self.episode.against(self.base)

    def read(self) -> tuple[list[Row], list[tuple[Episode, list[Row]]]]:
        """Return the rows before the fork, then each episode with its rows after it."""
        number = self.fork.step or 1
        try:
            base_steps, forked_steps = (
                recorded_steps(read_events(self.runs / each.key))
                for each in (self.base, self.episode)
            )
            rows = [Row("task", read_run(self.runs / self.base.key).task)]
            sides = [
                (each, self._clipped(self._rows_from_fork(each, steps[number - 1 :])))
                for each, steps in ((self.base, base_steps), (self.episode, forked_steps))
            ]
        except InputError as error:
            return unreadable(error).rows, []
        for step in base_steps[: number - 1][-1:]:
            rows += _step_rows(step, number - 1, "faint")
        for step in forked_steps[number - 1 : number]:
            noisy = (each for each in step.decision.verdicts if each.label == "noisy")
            rows += [Row("flagged", each.reason, "note") for each in noisy if each.reason]
        rows += [Row("differs", text, "note") for text in self.fork.differences]
        return self._clipped(rows), sides

    def _rows_from_fork(self, episode: Episode, steps: Sequence[RecordedStep]) -> Iterator[Row]:
        for step in steps[:1]:
            yield from _step_rows(step, self.fork.step or 1, "")
        if len(steps) > 1:
            yield Row("then", plural(len(steps) - 1, "more step"), "faint")
        if (answer := read_run(self.runs / episode.key).answer) is not None:
            yield Row("answer", answer, "strong")
        elif episode.is_complete:
            yield Row("ended", episode.status.replace("_", " "), "faint")

    def _clipped(self, rows: Iterable[Row]) -> list[Row]:
        return [row.clipped(min(self.max_bytes, MAX_TEXT_BYTES)) for row in rows]


def _step_rows(step: RecordedStep, number: int, tone: Tone) -> list[Row]:
    results = (Row("result", each.message["content"], "faint") for each in step.results)
    return [turn_row(f"step {number}", step.decision.message, tone), *results]


class Comparison:
    """The report on the episodes in a folder, whether or not all have run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        batch, requested = read_batch(folder)
        stored = read_episodes(folder)
        self.plan = requested.covering(stored) if requested.bases else requested
        self.episodes, self._stored = self.plan.select(stored), len(stored)
        self.summary = summarise(self.plan, self.episodes, requested)
        self.strategies: dict[str, Json] = self.summary["strategies"]
        self.scored = {name: s for name, s in self.strategies.items() if s["score"] is not None}
        fingerprints = (batch.settings.get("strategies", {}).get(n, {}) for n in self.strategies)
        self.actors = [each.get("actor", {}).get("model") for each in fingerprints]
        self.pending: int = sum(each["pending"] for each in self.strategies.values())
        self.untried = {n: s["no_verdict"] for n, s in self.strategies.items() if "no_verdict" in s}
        self.scores = wording.scores(self.strategies)
        self.grid = group_by(self.episodes, lambda episode: (episode.task, episode.strategy))
        self._suites = requested.by_suite(self.episodes)
        self.is_priced = all(each["mean_cost_usd"] is not None for each in self.scored.values())
        self._max_bytes = room_for(sum(episode.steps for episode in self.episodes))

    @property
    def all_failed(self) -> bool:
        """Whether every episode that ran was an infrastructure error."""
        return bool(self.episodes) and all(each.error is not None for each in self.episodes)

    def write(self) -> None:
        """Write `summary.json` and `report.html`."""
        write_json(self.folder / "summary.json", self.summary)
        self.write_page(self.folder / "report.html")

    def write_page(self, file: Path) -> None:
        """Write the HTML page, with one run in memory at a time."""
        write_page(file, _PAGE, report=self)

    def page_text(self, home: str) -> str:
        """Return the HTML page, with a link to `home`."""
        return page_text(_PAGE, report=self, home=home)

    @property
    def scope(self) -> str:
        """A line on what was run, which stands above the scores."""
        tasks, families = self.summary["tasks"], self.summary["families"]
        kinds = f" in {families:,} {'family' if families == 1 else 'families'}" * (families < tasks)
        trials = "up to " * bool(self.pending) + plural(self.plan.trials, "trial")
        return f"{plural(tasks, 'task')}{kinds}, {trials} of each. Tokens and time are per episode."

    @property
    def verdicts(self) -> Iterator[Sentence]:
        """One sentence for each question that the choice of strategies asks."""
        if simulated := ", ".join(name for name, s in self.strategies.items() if s["simulated"]):
            why = f"for {simulated}, a model made up each result, and nothing is verified"
            yield Sentence("Simulated", why)
        yield from map(wording.answer, self.summary["questions"])
        yield from (Sentence(f"No verdict on {name}", why) for name, why in self.untried.items())

    @property
    def tables(self) -> list[Table]:
        """The tables that only the page shows."""
        versus = [each["versus"] for each in self.strategies.values() if "versus" in each]
        tables = [wording.pairs("Every pair", versus + self.summary["pairs"], wording.ABOUT_PAIRS)]
        for suite, own in self._suites.items() if len(self._suites) > 1 else ():
            tables.append(wording.pairs(f"On {suite}", summarise(self.plan, own)["questions"]))
        tables += [wording.effort(self.scored), wording.by_check(self.strategies)]
        return [table.without_empty_columns() for table in tables if table.rows]

    @property
    def pass_count(self) -> str:
        """A sentence on how many runs passed, for `editact collect`."""
        runs = plural(sum(each.reward is not None for each in self.episodes), "run")
        passes = [each.task for each in self.episodes if each.passed]
        return (
            f"{self.folder}: {len(passes):,} of {runs} of {self.plan.strategies[0]} "
            f"passed, on {len(set(passes)):,} of {plural(len(self.plan.tasks), 'task')}."
        )

    @property
    def notes(self) -> Iterator[str]:
        """Warnings that limit the verdicts."""
        yield from wording.notes_on_episodes(self.episodes)
        if self.pending:
            yield f"Not yet run: {plural(self.pending, 'episode')}. The same command resumes."
        if others := self._stored - len(self.episodes):
            yield f"Not shown: {plural(others, 'earlier episode')} of other tasks or strategies."
        if len(self._suites) > 1:
            yield f"These figures pool {len(self._suites)} suites. report.html gives each apart."
        if self.plan.until:
            yield "Sampling stopped at each task's quota of passes, so this is no fair score."
        scored = [episode for episode in self.episodes if episode.reward is not None]
        if len({frozenset(e.task for e in scored if e.strategy == n) for n in self.scored}) > 1:
            yield "The scores are over different tasks, so trust only the paired differences."
        for name, each in self.scored.items():
            yield from wording.notes_on_strategy(name, each)

    @property
    def points(self) -> Iterator[Point]:
        """Each strategy's score against its cost."""
        for name, each in self.scored.items():
            cost = each["mean_cost_usd"] if self.is_priced else sum(each["mean_tokens"].values())
            low, high = (100 * end for end in each["interval"])
            kind = "ours" if name.startswith("editact") else "other"
            yield Point(name, 100 * each["score"], low, high, kind, cost)

    @property
    def forks(self) -> dict[str, list[ForkView]]:
        """For each strategy, the episodes that differ from ReAct's, rescued and broken first."""
        completed = {(e.task, e.strategy, e.trial): e for e in self.episodes if e.error is None}
        views = (
            ForkView(e, base, e.fork, self.folder / RUNS_FOLDER, self._max_bytes)
            for e in completed.values()
            if e.fork and e.fork.step and (base := completed.get((e.task, e.fork.base, e.trial)))
        )
        return {
            name: sorted(own, key=lambda view: get_args(Outcome).index(view.outcome))
            for name, own in group_by(views, lambda view: view.episode.strategy).items()
        }

    @property
    def runs(self) -> Iterator[tuple[Episode, RunPage]]:
        """Each episode with its record."""
        for episode in self.episodes:
            yield episode, RunPage(self.folder / RUNS_FOLDER / episode.key, self._max_bytes)
