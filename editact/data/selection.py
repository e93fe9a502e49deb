"""Which runs an export takes, and how its rows are balanced."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from editact.core.digests import digest_of
from editact.core.errors import InputError
from editact.data.sources import Source
from editact.editing.policy import matches
from editact.io.files import read_text
from editact.loop.strategies import ABLATIONS
from editact.records.format import Event
from editact.records.history import final_history
from editact.records.reader import read_events
from editact.tasks.suites.find import is_suite, read_suite
from editact.tasks.task import Broken

log = logging.getLogger("editact")

# A shorter instruction could be a part of another task's by chance.
TELLING_CHARACTERS = 40


class Filters(NamedTuple):
    """`unverified` lets in runs that failed or have no reward. `exclude` names test sets."""

    unverified: bool = False
    ablations: bool = False
    exclude: Sequence[str] = ()
    max_per_task: int | None = None
    limit: int | None = None


def selected(sources: Sequence[Source], filters: Filters, dropped: Counter[str]) -> list[Source]:
    """Apply the filters in order."""
    is_test, seen, per_task = _test_sets(filters.exclude, sources), set[str](), Counter[str]()

    def fault(source: Source) -> str | None:
        run, events = source.run, list(read_events(source.folder))
        if run.simulated or any(event.simulated for event in events):
            return "simulated"
        if not (run.passed or filters.unverified):
            return "no reward is known" if run.reward is None else "did not pass"
        if run.settings.get("strategy") in ABLATIONS and not filters.ablations:
            return "an ablation"
        if is_test(source):
            return "in a test set"
        if (digest := _what_was_done(run.task_key, events)) in seen:
            return "a duplicate"
        seen.add(digest)
        per_task[run.task_key] += 1
        return "over the cap for its task" if per_task[run.task_key] > most else None

    most, kept = filters.max_per_task or len(sources), []
    for source in sources:
        if reason := fault(source):
            dropped[f"run: {reason}"] += 1
        else:
            kept.append(source)
    if filters.limit and len(kept) > filters.limit:
        dropped["run: over the limit"] = len(kept) - filters.limit
        kept = sorted(random.Random(0).sample(kept, filters.limit), key=lambda each: each.name)
    return kept


def held_back(sources: Sequence[Source], share: float) -> set[str]:
    """Choose about a share of the tasks, each by its own digest, so that exports choose alike.

    Where that would leave one side empty, one task crosses over.
    """
    draws = {source.run.task_key: random.Random(source.run.task_key).random() for source in sources}
    if share and len(draws) < 2:
        raise InputError("a split by task needs runs of at least two tasks")
    count = min(max(sum(draw < share for draw in draws.values()), 1), len(draws) - 1)
    return set(sorted(draws, key=draws.__getitem__)[:count] if share else ())


def balanced(strata: Sequence[tuple[str, str, str]]) -> set[int]:
    """Given each row's kind, domain and label, choose as many of each kind and domain.

    Within those, each label is equally common.
    """
    cells: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in random.Random(0).sample(range(len(strata)), len(strata)):
        cells[strata[row][:2]][strata[row][2]].append(row)
    evened = [list(chain(*zip(*cell.values(), strict=False))) for cell in cells.values()]
    return set(chain(*(rows[: min(map(len, evened))] for rows in evened)))


def in_turns(groups: Sequence[Iterator[int]]) -> Iterator[int]:
    """Take one from each group, again and again."""
    return (each for each in chain.from_iterable(zip_longest(*groups)) if each is not None)


def _what_was_done(task: str, events: list[Event]) -> str:
    """Ids and timings differ between two runs that did just the same."""
    turns = [m for m in final_history(events) if m.role == "assistant"]
    said = (f"{turn.thought}{[(c.name, c.values) for c in turn.calls]}" for turn in turns)
    return digest_of(task, *said)


def _test_sets(names: Sequence[str], sources: Sequence[Source]) -> Callable[[Source], bool]:
    """Each name is a suite, a text file of task ids, or a pattern of ids."""
    ids, wordings, patterns = set[str](), set[str](), list[str]()
    for name in names:
        if name.lower().endswith(".txt"):
            ids.update(listed := read_text(Path(name)).split())
            if {source.run.task_key for source in sources}.isdisjoint(listed):
                log.warning(
                    "no run has an id from %s; one has %.80r", name, sources[0].run.task_key
                )
        elif is_suite(name):
            tasks = read_suite(name)
            ids.update(task.id for task in tasks)
            wordings.update(
                " ".join(t.instruction.split()) for t in tasks if not isinstance(t, Broken)
            )
        elif any(matches(source.run.task_key, (name,)) for source in sources):
            patterns.append(name)
        else:
            raise InputError(f"--exclude {name}: no such suite or file, and no task has such an id")
    telling = [wording for wording in wordings if len(wording) >= TELLING_CHARACTERS]

    def is_test(source: Source) -> bool:
        key, task = source.run.task_key, " ".join(source.run.task.split())
        named = key in ids or matches(key, tuple(patterns))
        return named or task in wordings or any(wording in task for wording in telling)

    return is_test
