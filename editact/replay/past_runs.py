"""Recorded runs as the input of a batch, and their turns as steps.

Each run has the settings needed to read it, and tools from its log, a file or its own calls.
"""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from editact.apis.parts import any_tool
from editact.batch.journal import ModelResult
from editact.config.loading import load_settings
from editact.config.prices import priced
from editact.config.sections.models import Endpoint
from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.decisions import Decision, Step
from editact.core.errors import InputError
from editact.core.grouping import group_by
from editact.core.jsonio import Json
from editact.core.messages import ToolCall, ToolSpec
from editact.core.usage import Usage
from editact.io.json_files import read_each
from editact.io.secret_scan import scrub
from editact.records.format import Event, Run
from editact.records.history import Turn, turns_in
from editact.records.reader import read_events, read_run
from editact.records.writer import Draft
from editact.reports.text import plural

TOKENS_PER_REPLY = 200
_AGENT_SETTINGS = (
    *("text_actions", "domain", "judge_replies"),
    *("shell_tools", "read_only_tools", "exempt_tools", "finish_tools"),
)
_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


class PastRun(NamedTuple):
    """A recorded run. Its `name` is its folder's, with a number added if that is not unique.

    While it has a `draft`, its folder does not exist, and its `run` and events are not masked.
    """

    name: str
    folder: Path
    run: Run
    settings: Settings
    draft: Draft | None = None

    def events(self) -> list[Event]:
        return self.draft.events() if self.draft else list(read_events(self.folder))

    def written(self) -> "PastRun":
        """Write its draft, if it has one, and return the masked run."""
        if not self.draft:
            return self
        self.draft.write()
        return self._replace(run=read_run(self.folder), draft=None)

    @property
    def digest(self) -> str:
        return digest_of_events(read_events(self.folder))


def digest_of_events(events: Iterable[Event]) -> str:
    """Hash the events without their times, so that each import of a log gives the same."""
    digest = hashlib.sha256()
    for event in events:
        digest.update(jsonio.encode(event.model_dump(exclude={"time"})))
    return digest.hexdigest()[:16]


class TurnResult(ModelResult):
    """A batch's result for one turn of a run."""

    run: str
    turn: int

    @property
    def key(self) -> str:
        return f"{self.run}:{self.turn}"

    @property
    def inputs(self) -> Mapping[str, str]:
        return {"runs": self.run}


def sources_in(
    folders: Sequence[Path], settings: Settings, drafts: Mapping[Path, Draft] | None = None
) -> list[PastRun]:
    """Read the runs. Each run's own settings say how to read its actions, unless the user's do."""
    sources, names, loaded = [], Counter[str](), dict[bytes, Settings]()
    for folder in folders:
        draft = drafts.get(folder) if drafts else None
        run, name = draft.run if draft else read_run(folder), folder.resolve().name
        saved = {
            k: run.settings.get(k) for k in _AGENT_SETTINGS if k not in settings.model_fields_set
        }
        if (key := jsonio.encode(saved)) not in loaded:
            loaded[key] = load_settings(settings, **saved)
        names[name] += 1
        sources.append(
            PastRun(name + f"-{names[name]}" * (names[name] > 1), folder, run, loaded[key], draft)
        )
    return sources


def estimate(calls: int, prompt_tokens: int, endpoint: Endpoint | None) -> str:
    """Describe what a batch will cost."""
    if endpoint is None:
        return "Estimated cost: none, since no model is called."
    usage = Usage(
        calls=calls, prompt_tokens=prompt_tokens, completion_tokens=calls * TOKENS_PER_REPLY
    )
    cost = priced(usage, endpoint).cost_usd
    dollars = "set a price to see it in dollars" if cost is None else f"about ${cost:,.2f}"
    return (
        f"Estimated cost: {plural(calls, 'call')} to {endpoint.model} with {prompt_tokens:,} "
        f"prompt tokens, before any cache hits or thinking; {dollars}."
    )


def read_tools(file: Path) -> tuple[ToolSpec, ...]:
    """Read a list of tools in OpenAI's, Anthropic's or MCP's form, bare or under `tools`."""
    if not (tools := tuple(tool for listed in read_each(file, _tools_in) for tool in listed)):
        raise InputError(f"{file}: there is no tool in it")
    return tools


def inferred(calls: Iterable[ToolCall]) -> tuple[ToolSpec, ...]:
    """Return schemas that all these calls fit. An argument is required if every call has it.

    A tool that only ever gets free text is a custom tool.
    """
    types: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    required: dict[str, set[str]] = {}
    given_text: set[str] = set()
    for call in calls:
        seen = types[call.name]
        if call.values is None and not call.arguments.lstrip().startswith("{"):
            given_text.add(call.name)
        if call.values is not None:
            required[call.name] = required.get(call.name, set(call.values)) & set(call.values)
            for name, value in call.values.items():
                seen[name].add(_TYPES.get(type(value), "null"))
    return tuple(
        ToolSpec.from_chat({"type": "custom", "custom": {"name": name}})
        if name in given_text and name not in required
        else ToolSpec.of(name, "", _schema(seen, required.get(name, set())))
        for name, seen in sorted(types.items())
        if name
    )


def _schema(types: dict[str, set[str]], required: set[str]) -> Json:
    properties: Json = {
        name: {"type": min(kinds) if len(kinds) == 1 else sorted(kinds)}
        | ({"items": {}} if "array" in kinds else {})  # OpenAI refuses an array without it.
        for name, kinds in types.items()
    }
    return {"type": "object", "properties": properties, "required": sorted(required)}


def _tools_in(record: Json) -> list[ToolSpec]:
    listed = record.get("tools", [record])
    tools = listed if isinstance(listed, list) else [listed]
    return [ToolSpec.from_chat(any_tool(t) if isinstance(t, dict) else t) for t in tools]


class RecordedTurns:
    """Iterates over each turn's run, number, step and logged decision, with one run in memory.

    Args:
        sources: The runs.
        tools: The tools of every step. If empty, they are the logged ones, or else inferred.
        limit: The most turns, taken from whole runs in a seeded random order.
    """

    def __init__(
        self, sources: Sequence[PastRun], tools: tuple[ToolSpec, ...], limit: int | None
    ) -> None:
        self.sources, self._tools, self._limit = list(sources), tools, limit
        if limit:
            random.Random(0).shuffle(self.sources)
        self._by_origin = group_by(self.sources, _origin)
        self._latest: tuple[PastRun | None, list[Event]] = None, []
        self._inferred = cache(self._infer_tools)

    def __iter__(self) -> Iterator[tuple[PastRun, int, Step, Decision]]:
        return islice(self.of(self.sources), self._limit)

    def of(self, sources: Iterable[PastRun]) -> Iterator[tuple[PastRun, int, Step, Decision]]:
        """Yield all the turns of some of the runs."""
        for source in sources:
            for number, turn in enumerate(self._turns(source), start=1):
                yield source, number, self._with_tools(turn.step, source), turn.event.decision

    def write_drafts(self, names: Set[str]) -> None:
        """Write the drafts among these runs, so that their turns are masked from now on."""
        if any(each.draft and each.name in names for each in self.sources):
            self.sources[:] = [e.written() if e.name in names else e for e in self.sources]
            self._by_origin = group_by(self.sources, _origin)
            self._inferred.cache_clear()  # A mask turns a number into a text.

    def _turns(self, source: PastRun) -> Iterator[Turn]:
        if self._latest[0] is not source:
            self._latest = source, source.events()
        return turns_in(self._latest[1])

    def _with_tools(self, step: Step, source: PastRun) -> Step:
        tools = self._tools or step.tools or self._inferred(_origin(source))
        return step if tools is step.tools else step.changed(tools=tools)

    def _infer_tools(self, origin: str) -> tuple[ToolSpec, ...]:
        """Infer tool schemas from the calls of all runs that were imported from one file.

        A flag may list the tools, so the names in a draft are masked.
        """
        return inferred(
            _with_masked_name(call) if source.draft else call
            for source in self._by_origin[origin]
            if not source.draft or source.draft.has_calls
            for turn in self._turns(source)
            for call in (() if turn.tools else turn.proposal.calls)
        )


def _with_masked_name(call: ToolCall) -> ToolCall:
    return call if (name := scrub(call.name)) == call.name else call.changed(name=name)


def _origin(source: PastRun) -> str:
    return str(source.run.extra.get("source", source.name)).rpartition(":")[0] or source.name
