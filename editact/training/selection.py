"""Which runs an export takes, and how its rows are balanced."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from editact.core.errors import InputError
from editact.core.grouping import group_by
from editact.core.progress import log
from editact.core.text import digest_of
from editact.io.files import read_text
from editact.records.format import DecisionEvent, Event
from editact.records.history import turns_in
from editact.records.reader import read_events
from editact.records.side_files import read_branches, read_labels, read_marks
from editact.replay.past_runs import PastRun
from editact.tasks.suites.find import is_suite, read_suite
from editact.tasks.task import Broken
from editact.transcript.actions import matches

# A shorter instruction could be a part of another task's by chance.
MIN_SUBSTRING_CHARACTERS = 40
UNKNOWN_STRATEGY = "unknown"


class Filters(NamedTuple):
    """`unverified` lets in runs that failed or have no reward. `exclude` names test sets."""

    unverified: bool = False
    ablations: bool = False
    exclude: Sequence[str] = ()
    max_per_task: int | None = None
    limit: int | None = None
    strategies: Sequence[str] = ()
    by_proposals: bool = False  # Whether runs differ if only their rejected turns do.
    branched: bool = False  # Whether a run with measured steps counts, however it ended.


class RowKey(NamedTuple):
    """What rows are split and balanced by. `split` is empty for a training row."""

    split: str
    kind: str
    domain: str
    label: str


def select_runs(
    sources: Sequence[PastRun], filters: Filters, dropped: Counter[str]
) -> list[PastRun]:
    """Return the runs that pass the filters, and count the others in `dropped`."""
    is_test = _test_sets(filters.exclude, sources)
    strategies = {source.run.strategy or UNKNOWN_STRATEGY for source in sources}
    for name in set(filters.strategies) - strategies:
        raise InputError(
            f"--strategy {name}: no run has it; they have {', '.join(sorted(strategies))}"
        )

    def reason_to_drop(source: PastRun) -> str | None:
        run = source.run
        if filters.strategies and (run.strategy or UNKNOWN_STRATEGY) not in filters.strategies:
            return "another strategy"
        is_measured = filters.branched and read_branches(source.folder)
        if not (run.passed or filters.unverified or run.simulated or is_measured):
            advice = "; report it with editact outcomes" * (run.status == "logged")
            return f"no reward is known{advice}" if run.reward is None else "did not pass"
        if not filters.ablations and _is_ablation(run.settings.get("strategy") or run.strategy):
            return "an ablation"
        return "in a test set" if is_test(source) else None

    by_reason = group_by(sources, reason_to_drop)
    allowed = by_reason.pop(None, [])
    dropped.update({f"run: {reason}": len(own) for reason, own in by_reason.items()})
    cap, kept, per_task = filters.max_per_task or len(sources), [], Counter[str]()
    for source in _real_and_distinct(allowed, filters.by_proposals, dropped):
        per_task[source.run.task_key] += 1
        if per_task[source.run.task_key] > cap:
            dropped["run: over the cap for its task"] += 1
        else:
            kept.append(source)
    if filters.limit and len(kept) > filters.limit:
        dropped["run: over the limit"] = len(kept) - filters.limit
        kept = sorted(random.Random(0).sample(kept, filters.limit), key=lambda each: each.name)
    return kept


def _is_ablation(strategy: str | None) -> bool:
    if not strategy:  # As in another agent's log, which then needs no LangGraph loaded.
        return False
    from editact.loop.strategies import ABLATIONS

    return strategy in ABLATIONS


def _real_and_distinct(
    sources: Iterable[PastRun], by_proposals: bool, dropped: Counter[str]
) -> list[PastRun]:
    """Of the runs with the same turns, keep the one with the most labels."""
    best: dict[str, tuple[int, PastRun]] = {}
    for source in sources:
        events = list(read_events(source.folder))
        if source.run.simulated or any(event.simulated for event in events):
            dropped["run: simulated"] += 1
            continue
        digest = _turns_digest(source.run.task_key, events, by_proposals)
        found = _labels(source, events), source
        dropped["run: a duplicate"] += digest in best
        best[digest] = max(best.get(digest, found), found, key=lambda each: each[0])
    return [source for _, source in best.values()]


def validation_tasks(sources: Sequence[PastRun], share: float) -> set[str]:
    """Choose about a share of the tasks, but neither none nor all. Each export chooses alike."""
    if not (share and sources):
        return set()
    draws = {source.run.task_key: random.Random(source.run.task_key).random() for source in sources}
    if len(draws) < 2:
        raise InputError("a split by task needs runs of at least two tasks")
    count = min(max(sum(draw < share for draw in draws.values()), 1), len(draws) - 1)
    return set(sorted(draws, key=draws.__getitem__)[:count])


def balanced(rows: dict[int, RowKey]) -> set[int]:
    """Choose equally many rows of each kind and domain, and within those, of each label."""
    cells: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, key in random.Random(0).sample(list(rows.items()), len(rows)):
        cells[key.kind, key.domain][key.label].append(number)
    evened = [list(chain(*zip(*cell.values(), strict=False))) for cell in cells.values()]
    return set(chain(*(numbers[: min(map(len, evened))] for numbers in evened)))


def _labels(source: PastRun, events: list[Event]) -> int:
    """Count what a run says of its turns beyond the turns themselves."""
    turns = [event for event in events if isinstance(event, DecisionEvent)]
    said = sum(bool(turn.decision.label) + ("weight" in turn.extra) for turn in turns)
    added = (read_labels(source.folder) or (), read_marks(source.folder))
    return said + sum(map(len, added)) + len(events) * len(read_branches(source.folder))


def _turns_digest(task: str, events: list[Event], by_proposals: bool) -> str:
    """Hash a run's thoughts and calls, without the ids and times that differ between runs."""
    turns = (m for t in turns_in(events) for m in (t.committed, *[t.step.proposal] * by_proposals))
    texts = (
        f"{turn.thought}{[(c.name, c.values or c.arguments) for c in turn.calls]}" for turn in turns
    )
    return digest_of(task, *texts)


def _test_sets(names: Sequence[str], sources: Sequence[PastRun]) -> Callable[[PastRun], bool]:
    """Return a test for a run being in a named suite, text file of ids, or pattern of ids."""
    ids, texts, patterns = set[str](), set[str](), list[str]()
    keys = [source.run.task_key for source in sources]
    for name in names:
        if name.lower().endswith(".txt"):
            ids.update(listed := read_text(Path(name)).split())
            if set(keys).isdisjoint(listed):
                log.warning("no run has an id from %s; one has %.80r", name, keys[0])
        elif is_suite(name):
            tasks = read_suite(name)
            ids.update(task.id for task in tasks)
            texts |= {" ".join(t.instruction.split()) for t in tasks if not isinstance(t, Broken)}
        elif any(matches(key, (name,)) for key in keys):
            patterns.append(name)
        else:
            raise InputError(f"--exclude {name}: no such suite or file, and no task has such an id")
    long_texts = [text for text in texts if len(text) >= MIN_SUBSTRING_CHARACTERS]

    def is_test(source: PastRun) -> bool:
        key, task = source.run.task_key, " ".join(source.run.task.split())
        named = key in ids or matches(key, tuple(patterns))
        return named or task in texts or any(text in task for text in long_texts)

    return is_test
