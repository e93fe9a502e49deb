"""A fork as the report shows it: the step before it, both turns and both outcomes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from editact.compare.episode import Episode, Fork, Outcome, outcome_of
from editact.core.decisions import Decision
from editact.core.errors import InputError
from editact.loop.strategies.forking import RecordedStep, recorded_steps
from editact.records.reader import read_events, read_run
from editact.reports.entries import Row, Tone, turn_row
from editact.reports.text import plural

MAX_TEXT_BYTES = 1200


class ForkView(NamedTuple):
    """An episode that differs from its ReAct episode. The records are read only when shown."""

    episode: Episode
    base: Episode
    fork: Fork
    runs: Path
    max_bytes: int

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.episode, self.base)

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
            return [Row("record", str(error), "note")], []
        for step in base_steps[: number - 1][-1:]:
            rows += _step_rows(step, number - 1, "faint")
        for step in forked_steps[number - 1 : number]:
            rows += _evidence(step.decision)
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


def fork_views(
    episodes: Sequence[Episode], runs: Path, max_bytes: int
) -> dict[str, list[ForkView]]:
    """List each strategy's forks, rescued and broken first. `max_bytes` limits each text."""
    completed = {(e.task, e.strategy, e.trial): e for e in episodes if e.error is None}
    views: dict[str, list[ForkView]] = {}
    for episode in completed.values():
        fork = episode.fork
        if fork and fork.step and (base := completed.get((episode.task, fork.base, episode.trial))):
            views.setdefault(episode.strategy, []).append(
                ForkView(episode, base, fork, runs, max_bytes)
            )
    order = get_args(Outcome)
    return {
        name: sorted(each, key=lambda view: order.index(view.outcome))
        for name, each in views.items()
    }


def _step_rows(step: RecordedStep, number: int, tone: Tone) -> list[Row]:
    results = (Row("result", each.message["content"], "faint") for each in step.results)
    return [turn_row(f"step {number}", step.decision.message, tone), *results]


def _evidence(decision: Decision) -> list[Row]:
    noisy = (each for each in decision.verdicts if each.label == "noisy")
    return [Row("flagged", each.reason, "note") for each in noisy if each.reason]
