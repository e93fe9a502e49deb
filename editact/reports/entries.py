"""Converting a run's events to rows of text, which the terminal and the HTML page both show."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, Self

from editact.core.decisions import Decision
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.text import clip
from editact.core.usage import Usage
from editact.records.format import DecisionEvent, Event, HistoryEvent, MessageEvent, Run
from editact.records.side_files import Mark
from editact.reports.text import call_line, plural

Tone = Literal["", "faint", "note", "bad", "good", "strong"]

_ENDINGS = {
    "running": "unfinished (still running, or killed)",
    "held": "stopped to ask for a confirmation",
    "step_budget": "stopped at the step budget",
    "time_budget": "stopped at the time budget",
    "token_budget": "stopped at the token budget",
    "cost_budget": "stopped at the cost budget",
    "error": "stopped by an error",
}
_SIMULATION_NOTES = {
    "untagged": "the simulator's reply had no tags, so all of it is taken",
    "cut": "the simulator's reply hit the token cap",
    "fault": "an injected fault ({})",
    "withheld": "the answer was masked ({} in all)",
}


class Row(NamedTuple):
    """A name in the margin, a text, and the calls that follow it."""

    name: str
    text: str
    tone: Tone = ""
    calls: tuple[str, ...] = ()

    def clipped(self, max_bytes: int) -> Self:
        """Shorten the text and each call to `max_bytes`."""
        calls = tuple(clip(call, max_bytes) for call in self.calls)
        return self._replace(text=clip(self.text, max_bytes), calls=calls)


class Entry(NamedTuple):
    """Rows, under a title if they are a step. A flagged turn has its `event`, and any `mark`."""

    rows: list[Row]
    title: str = ""
    label: str = ""
    intervention: str = ""
    event: int | None = None
    mark: str | None = None

    def clipped(self, max_bytes: int | None) -> Self:
        """Shorten each row's texts to `max_bytes`, if that is set."""
        if max_bytes is None:
            return self
        return self._replace(rows=[row.clipped(max_bytes) for row in self.rows])

    def flagged(self, event: int, marks: Mapping[int, Mark]) -> Self:
        """Return the entry as that of a flagged turn, which can be marked."""
        return self._replace(event=event, mark=marks[event].mark if event in marks else None)


class Entries:
    """Turns a run's events into entries, numbering the steps. `full` adds the system prompt."""

    def __init__(self, full: bool = False) -> None:
        self._full, self._steps = full, 0

    def of(self, event: Event) -> Entry:
        """Return what to show of the next event."""
        if isinstance(event, DecisionEvent):
            self._steps += 1
            return decision_entry(event.decision, f"Step {self._steps}", event.extra)
        if isinstance(event, HistoryEvent):
            return Entry([Row("history", "rewritten or compacted by the agent", "faint")])
        if isinstance(event, MessageEvent):
            message = Message.from_chat(event.message)
            if event.simulated:
                return Entry(list(_prediction_rows({"text": message.text} | event.extra)))
            if message.role == "tool":
                return Entry([Row("result", message.text, "faint")])
            if self._full or not message.is_instruction:
                return Entry([turn_row(message.role, message.chat)])
        return Entry([])


def unreadable(error: Exception) -> Entry:
    """Return what to show in place of a damaged record."""
    return Entry([Row("record", str(error), "note")])


def decision_entry(decision: Decision, title: str, notes: Json | None = None) -> Entry:
    """Return a step's verdicts and, for a rewrite, the turn before and after."""
    rows, notes = [], notes or {}
    for number, verdict in enumerate(decision.verdicts, start=1):
        is_numbered = len(decision.verdicts) > 1 and decision.label is not None
        prefix = f"call {number}, {verdict.label or 'unjudged'}: " * is_numbered
        prefix += f"{verdict.check}: " * bool(verdict.check)
        rows += [Row("judge", prefix + verdict.reason, "faint")] * bool(prefix or verdict.reason)
    predictions = dict(enumerate(notes.get("simulated", ()), start=1))
    for number, candidate in enumerate(notes.get("candidates", ()), start=1):
        if number != notes.get("chosen"):
            rows.append(turn_row("not chosen", candidate, "faint"))
            rows += _prediction_rows(*predictions.get(number, ()))
    rows += [Row("selector", str(notes.get("reason")), "faint")] * bool(notes.get("reason"))
    rows += [Row("tried", f"{t.action}\n{t.error}", "faint") for t in decision.failed_tries]
    rows += [Row("because", decision.reason, "note")] * bool(decision.reason)
    if decision.intervention == "hold" and decision.message == decision.proposal:  # By a hook.
        rows.append(turn_row("denied", decision.proposal, "bad"))
    elif decision.intervention in ("rewrite", "hold"):
        rows.append(turn_row("before", decision.proposal, "bad"))
        rows.append(turn_row("after", decision.message, "good"))
    else:
        rows.append(turn_row("before" if decision.suggestion else "agent", decision.proposal))
    rows += _prediction_rows(*predictions.get(notes.get("chosen", 0), ()))
    if decision.suggestion:
        rows.append(turn_row("would be", decision.suggestion, "good"))
    intervention = "" if decision.intervention == "none" else decision.intervention
    return Entry(rows, title, decision.label or "", intervention)


def flagged_entry(decision: Decision, title: str, task: str) -> Entry:
    """Return a step under its run's task, for a list of steps from many runs."""
    entry = decision_entry(decision, title)
    return entry._replace(rows=[Row("task", task, "faint"), *entry.rows])


def ending_rows(run: Run) -> Iterator[Row]:
    """Yield rows that say how a run ended, and what it used."""
    counts = [plural(run.steps, "step"), plural(run.rewrites, "rewrite")]
    counts += [plural(run.fallbacks, "fallback")] + [plural(run.holds, "hold")] * bool(run.holds)
    took = f" in {run.ended - run.started:.0f} s" if run.ended else ""
    yield Row("status", f"{_ENDINGS.get(run.status, run.status)}{took}: {', '.join(counts)}")
    if run.simulated:
        yield Row("simulated", "A model made up each result. Nothing ran, or was verified.", "note")
    if selection := run.extra.get("selection"):
        which = f"attempt {selection['chosen']} of {len(selection['rewards'])}"
        yield Row("chosen", f"{which}. {selection['reason']}")
    for name, value in (("answer", run.answer), ("error", run.error), ("reward", run.reward)):
        if value is not None:
            yield Row(name, str(value), "strong")
    if output := run.extra.get("verifier"):
        yield Row("verifier", str(output), "faint")
    yield from usage_rows(run.usage)


def usage_rows(usage: dict[str, Usage]) -> Iterator[Row]:
    """Yield a row with each role's calls, tokens and cost."""
    for role, used in usage.items():
        cost = "" if used.cost_usd is None else f", ${used.cost_usd:.4f}"
        read = f"{used.prompt_tokens:,} tokens in ({used.cached_tokens:,} cached)"
        line = f"{plural(used.calls, 'call')}, {read}, {used.completion_tokens:,} out{cost}"
        yield Row(role, line, "faint")
    if len(costs := [used.cost_usd for used in usage.values() if used.cost_usd is not None]) > 1:
        partly = "" if len(costs) == len(usage) else ", for the roles that have a price"
        yield Row("total", f"${sum(costs):.4f}{partly}", "faint")


def _prediction_rows(*predictions: Json) -> Iterator[Row]:
    for each in predictions:
        yield Row("simulated", each["text"], "faint")
        notes = (text.format(each[key]) for key, text in _SIMULATION_NOTES.items() if key in each)
        yield from (Row("note", text, "note") for text in notes)


def turn_row(name: str, chat: Json, tone: Tone = "") -> Row:
    """Return a row with a message's text and calls."""
    message = Message.from_chat(chat)
    thought = message.text if message.reasoning == message.text else message.thought
    return Row(name, thought, tone, tuple(map(call_line, message.calls)))
