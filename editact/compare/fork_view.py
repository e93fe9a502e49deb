"""A fork as the page shows it: the step, both turns and both outcomes."""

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

MOST_TEXT_BYTES = 1200


class Side(NamedTuple):
    """One way on from the step."""

    episode: Episode
    rows: list[Row]


class ForkView(NamedTuple):
    """An episode that departs from its ReAct episode. The records are read only when drawn."""

    episode: Episode
    base: Episode
    fork: Fork
    runs: Path
    room: int

    @property
    def outcome(self) -> Outcome:
        """How it ended, against ReAct."""
        return outcome_of(self.episode, self.base)

    def read(self) -> tuple[list[Row], list[Side]]:
        """Return what led to the step, then ReAct's side and the other. Damage is shown."""
        number = self.fork.step or 1
        try:
            theirs, ours = (
                recorded_steps(read_events(self.runs / each.key))
                for each in (self.base, self.episode)
            )
            rows = [Row("task", read_run(self.runs / self.base.key).task)]
            sides = [
                Side(each, self._fitted(self._from_the_step(each, steps[number - 1 :])))
                for each, steps in ((self.base, theirs), (self.episode, ours))
            ]
        except InputError as error:
            return [Row("record", str(error), "note")], []
        for step in theirs[: number - 1][-1:]:
            rows += _step_rows(step, number - 1, "faint")
        for step in ours[number - 1 : number]:
            rows += _evidence(step.decision)
        rows += [Row("differs", text, "note") for text in self.fork.differences]
        return self._fitted(rows), sides

    def _from_the_step(self, episode: Episode, steps: Sequence[RecordedStep]) -> Iterator[Row]:
        for step in steps[:1]:
            yield from _step_rows(step, self.fork.step or 1, "")
        if len(steps) > 1:
            yield Row("then", plural(len(steps) - 1, "more step"), "faint")
        if (answer := read_run(self.runs / episode.key).answer) is not None:
            yield Row("answer", answer, "strong")
        elif episode.is_complete:
            yield Row("ended", episode.status.replace("_", " "), "faint")

    def _fitted(self, rows: Iterable[Row]) -> list[Row]:
        return [row.clipped(min(self.room, MOST_TEXT_BYTES)) for row in rows]


def fork_views(episodes: Sequence[Episode], runs: Path, room: int) -> dict[str, list[ForkView]]:
    """List each strategy's forks, with the rescued and the broken first.

    Args:
        episodes: All those of a comparison.
        runs: The folder of their records.
        room: The bytes that one text may take.
    """
    found = {(e.task, e.strategy, e.trial): e for e in episodes if e.error is None}
    views: dict[str, list[ForkView]] = {}
    for episode in found.values():
        fork = episode.fork
        if fork and fork.step and (base := found.get((episode.task, fork.base, episode.trial))):
            views.setdefault(episode.strategy, []).append(ForkView(episode, base, fork, runs, room))
    order = get_args(Outcome)
    return {
        name: sorted(own, key=lambda view: order.index(view.outcome)) for name, own in views.items()
    }


def _step_rows(step: RecordedStep, number: int, tone: Tone) -> list[Row]:
    results = (Row("result", each.message["content"], "faint") for each in step.results)
    return [turn_row(f"step {number}", step.decision.message, tone), *results]


def _evidence(decision: Decision) -> list[Row]:
    noisy = (each for each in decision.verdicts if each.label == "noisy")
    return [Row("flagged", each.reason, "note") for each in noisy if each.reason]
