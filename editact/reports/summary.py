"""The totals of a decision log."""

import statistics
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

from editact.core.decisions import LABELS, Decision
from editact.core.jsonio import Json
from editact.core.usage import Usage, add_usage
from editact.io.files import exists
from editact.records.format import Run
from editact.records.reader import read_decisions, read_run_file, runs_in
from editact.records.side_files import UNJUDGED_FILE, count_unjudged
from editact.reports.entries import Entry, Row, flagged_entry, usage_rows
from editact.reports.text import plural, the_rest

LATEST_FLAGGED = 10


class Summary:
    """A log's totals, and its latest noisy turns or with `full` all of them.

    A conversation that several processes logged counts once.
    """

    def __init__(self, log: Path, full: bool) -> None:
        self.full, self.unjudged = full, count_unjudged(log)
        self.labels = Counter(unjudged=self.unjudged.total())
        self.interventions, self.reasons = Counter[str](), Counter[str]()
        self.conversations: set[str | Path] = set()
        self.usage: dict[str, Usage] = {}
        self.waits_sec, self.background_sec = list[float](), 0.0
        self.flagged = deque[tuple[str, str, Decision]](maxlen=None if full else LATEST_FLAGGED)
        for folder in runs_in(log):
            run = read_run_file(folder)
            self.conversations.add(run.conversation_id or folder)
            for number, event in enumerate(read_decisions(folder), start=1):
                self._add(event.decision)
                if event.decision.label == "noisy":
                    title = f"{name_of(folder, run)}, step {number}"
                    self.flagged.append((title, run.task, event.decision))

    @property
    def noisy_turns(self) -> Iterator[Entry]:
        """An entry for each noisy turn in `flagged`."""
        yield from (flagged_entry(decision, title, task) for title, task, decision in self.flagged)
        if left_out := self.labels["noisy"] - len(self.flagged):
            yield Entry([], f"... and {plural(left_out, 'earlier noisy turn')}; see --full")

    @property
    def totals(self) -> Entry:
        """The share of each label, the edits, and what they added in time and tokens."""
        turns = self.labels.total()
        rows = [
            Row(label, f"{self.labels[label]:,} ({self.labels[label] / max(turns, 1):.0%})")
            for label in (*LABELS, *["no flag"] * bool(self.labels["no flag"]), "unjudged")
        ]
        rows += [
            Row("because", f"{n:,} x {cause}", "note") for cause, n in self.unjudged.most_common()
        ]
        edits = (plural(self.interventions[kind], kind) for kind in ("rewrite", "fallback", "hold"))
        rows.append(Row("edits", ", ".join(edits)))
        reasons = self.reasons.most_common()
        shown = len(reasons) if self.full else 3
        rows += [Row("because", f"{count:,} x {why}", "note") for why, count in reasons[:shown]]
        rows += [Row("because", line, "note") for line in the_rest(reasons[shown:])]
        median = statistics.median(self.waits_sec or [0])
        waited = f"{sum(self.waits_sec):.1f} s, a median of {median:.2f} s a review"
        if self.background_sec:
            waited += f"; {self.background_sec:.1f} s more in the background"
        title = f"{plural(len(self.conversations), 'conversation')}, {plural(turns, 'turn')}"
        rows += [Row("added time", waited), *usage_rows(self.usage)]
        if cost_usd := sum(self.usage.values(), Usage()).cost_usd:
            actor_usd = self.usage.get("actor", Usage()).cost_usd
            added = f"; reviews add {cost_usd / actor_usd - 1:.1%}" if actor_usd else ""
            each = f"${cost_usd / len(self.conversations):.4f} a conversation"
            rows.append(Row("cost", each + added, "faint"))
        return Entry(rows, title)

    def as_json(self) -> Json:
        """Return the totals, and the noisy turns in `flagged`."""
        return {
            "conversations": len(self.conversations),
            "turns": self.labels.total(),
            "labels": self.labels,
            "interventions": self.interventions,
            "unjudged": self.unjudged,
            "usage": {role: used.model_dump() for role, used in self.usage.items()},
            "wait_sec": sum(self.waits_sec),
            "noisy_turns": [decision.model_dump() for _, _, decision in self.flagged],
        }

    def _add(self, decision: Decision) -> None:
        has_failed = decision.intervention == "fallback" or decision.unjudged
        was_judged = decision.verdicts and not has_failed
        self.labels[decision.label or ("no flag" if was_judged else "unjudged")] += 1
        self.unjudged.update([decision.unjudged] if decision.unjudged else [])
        self.interventions[decision.intervention] += 1
        self.reasons.update([decision.reason] if decision.reason else [])
        self.usage = add_usage(self.usage, decision.usage)
        seconds = sum(spent for role, spent in decision.seconds.items() if role != "actor")
        if not decision.waited:
            self.background_sec += seconds
        elif seconds:
            self.waits_sec.append(seconds)


def name_of(folder: Path, run: Run) -> str:
    """Name a run by its folder, and by its conversation's id if it has one."""
    return f"{run.conversation_id} in {folder.name}" if run.conversation_id else folder.name


def is_log(path: Path) -> bool:
    """Whether a folder holds runs, or at least a list of replies that could not be reviewed."""
    return bool(runs_in(path)) or exists(path / UNJUDGED_FILE)
