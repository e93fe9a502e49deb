"""The turns of recorded runs, each as the step that a judge would have been asked about."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

from editact.core.decisions import Decision, Step
from editact.core.messages import ToolSpec
from editact.data.sources import Source, digest_of_events
from editact.data.tool_schemas import inferred
from editact.records.format import Event
from editact.records.history import turns_in
from editact.records.reader import read_events


class RecordedTurns:
    """Iterates over each turn's run, number, step and logged decision, with one run in memory.

    Args:
        sources: The runs.
        tools: The tools of every step. If empty, they are the logged ones, or else inferred.
        limit: The most turns, taken from whole runs in a seeded random order.
    """

    def __init__(
        self, sources: Sequence[Source], tools: tuple[ToolSpec, ...], limit: int | None
    ) -> None:
        self.sources, self._tools, self._limit = list(sources), tools, limit
        if limit:
            random.Random(0).shuffle(self.sources)
        self._by_origin = defaultdict[str, list[Source]](list)
        for source in self.sources:
            self._by_origin[_origin(source)].append(source)
        self._digests: dict[str, str] = {}
        self._events, self._inferred = lru_cache(1)(self._read), cache(self._infer_tools)

    def __iter__(self) -> Iterator[tuple[Source, int, Step, Decision]]:
        turns = (
            (source, number, self._with_tools(turn.step, source), turn.event.decision)
            for source in self.sources
            for number, turn in enumerate(
                turns_in(self._events(source.folder, source.name)), start=1
            )
        )
        return islice(turns, self._limit)

    def digests(self) -> dict[str, str]:
        """Return each run's digest by its name. A run that was iterated over is not read again."""
        return {each.name: self._digests.get(each.name) or each.digest for each in self.sources}

    def _read(self, folder: Path, name: str) -> list[Event]:
        events = list(read_events(folder))
        if name not in self._digests:
            self._digests[name] = digest_of_events(events)
        return events

    def _with_tools(self, step: Step, source: Source) -> Step:
        return step.changed(tools=self._tools or step.tools or self._inferred(_origin(source)))

    def _infer_tools(self, origin: str) -> tuple[ToolSpec, ...]:
        """Infer tool schemas from the calls of all runs that were imported from one file."""
        return inferred(
            call
            for source in self._by_origin[origin]
            for turn in turns_in(self._events(source.folder, source.name))
            for call in (() if turn.step.tools else turn.step.proposal.calls)
        )


def _origin(source: Source) -> str:
    return str(source.run.extra.get("source", source.name)).rpartition(":")[0] or source.name
