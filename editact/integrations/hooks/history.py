"""The step that a hook event is about, with its history from the agent's own transcript."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from editact.apis.parts import function_tool
from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.decisions import Step
from editact.core.errors import describe
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall, ToolSpec
from editact.importers import claude_code, codex
from editact.importers.log import Log
from editact.importers.parts import dig, summary_message
from editact.transcript import Facts
from editact.transcript.actions import names_tool

# Claude Code writes a finished turn up to half a second late.
LATE_SEC, WAIT_SEC, LONGEST_TURN_SEC, POLL_SEC = 0.5, 2.0, 300.0, 0.02
# As the transcript grows, so many of its old lines are read again with the new ones.
REREAD_LINES = 300
_MISSING = "the session's transcript is missing, or lacks the latest turn"
# Through these Codex runs a program, whose calls the hook sees one by one.
_PROGRAMS = ("exec", "wait")


def preset_of(event: Json) -> str:
    """Name the agent that sent an event, by its preset."""
    return "codex" if "turn_id" in event else "claude-code"


def has_transcript(event: Json) -> bool:
    """Whether the agent or subagent that sent an event has written a transcript."""
    return bool((file := _file_of(event)) and file.exists())


class Transcript:
    """One agent's or subagent's transcript, read as it grows.

    Each call is a turn of its own here, since a hook judges it alone, and after those before it.
    Claude Code starts a call while its turn still streams, and writes the turn only afterwards.
    So the calls that were judged and are not written yet are kept, and stand in the history.

    Attributes:
        problem: Why the latest step's history may lack turns, or "" if it is whole.
        is_written: Whether the latest step's own turn was in the file.
        is_closed: Whether the agent will write no more, so that nothing waits for it.
    """

    def __init__(self) -> None:
        self.problem, self.is_written, self.is_closed = "", False, False
        self._has_waited = False
        self._records: list[Json] = []
        self._size, self._last_line, self._fault = 0, b"", ""
        self._history: list[Message] = []
        self._tools: dict[str, ToolSpec] = {}
        self._unwritten: list[Message] = []
        # The calls that each of Codex's programs made, by its id. They are never written.
        self._made_by = defaultdict[str, list[Message]](list)
        self._keeps_latest = self._unwritten

    def step(self, event: Json, settings: Settings) -> Step:
        """Return an event's step, with what is known now."""
        self._read(event)
        sent = _turn_of(event)
        self.problem, self.is_written = "", (place := self._place_of(sent)) is not None
        if place is None:
            if self._fault or not (self._history and sent.calls):
                self.problem = self._fault or _MISSING
            self._keeps_latest, gap = self._unwritten, [summary_message()] * bool(self.problem)
            return self._step([*self._before(None), *gap, *self._unwritten], sent, event)
        self._unwritten.clear()
        if not sent.calls or _does_only(self._history[place], sent, settings):
            self._keeps_latest = []
            return self._step(self._before(place), self._history[place], event)
        self._keeps_latest = self._made_by[self._history[place].calls[0].id]
        return self._step(self._before(place) + self._keeps_latest, sent, event)

    def read_ahead(self, event: Json) -> Step:
        """Return the history so far, as a step with an empty turn."""
        self._read(event)
        return self._step(self._before(None), Message.of("assistant", ""), event)

    async def wait(self, event: Json) -> None:
        """Give the agent a moment to write an event's turn. A missing file is awaited only once."""
        sent, self._has_waited, has_waited = _turn_of(event), True, self._has_waited
        seconds = LATE_SEC if self._history and sent.calls else WAIT_SEC
        if _file_of(event) and (self._history or not has_waited):
            await self._until(event, lambda: self._place_of(sent) is not None, seconds)

    def remember(self, step: Step, denial: str) -> None:
        """Keep the latest step if the transcript lacks it, so that the rules know what it did."""
        self._keeps_latest.append(step.proposal)
        for call in step.proposal.calls if denial else ():
            self._keeps_latest.append(Message.of("tool", denial, tool_call_id=call.id))

    async def as_written(self, step: Step, event: Json, settings: Settings) -> Step:
        """Wait for a call's turn, and briefly for the results beside it, so that a log is whole."""

        def is_written() -> bool:
            return all(each is not step.proposal for each in self._unwritten)

        def has_ended() -> bool:
            return not _awaits_result(self._history, self._place_of_id(step.proposal) or 0)

        if self._history and step.proposal.calls:
            await self._until(event, is_written, LONGEST_TURN_SEC)
        await self._until(event, has_ended, WAIT_SEC)
        place = self._place_of_id(step.proposal)
        if place is None or not _does_only(self._history[place], step.proposal, settings):
            return step
        return self._step(self._before(place), self._history[place], event)

    async def _until(self, event: Json, is_so: Callable[[], bool], seconds: float) -> None:
        end = time.monotonic() + seconds
        while not (is_so() or self.is_closed or time.monotonic() >= end):
            await asyncio.sleep(POLL_SEC)
            self._read(event)

    def _place_of(self, sent: Message) -> int | None:
        """Find the turn of a reply or a call, or else that of the program that makes the call."""
        history = self._history
        turns = [n for n in reversed(range(len(history))) if history[n].role == "assistant"]
        if not sent.calls:
            last = history[turns[0] :] if turns else []
            is_new = last and not last[0].calls and all(each.role != "user" for each in last)
            return turns[0] if is_new and sent.text.strip() in last[0].text else None
        # Some providers give an id twice, and a call that is yet to run has no result.
        if (place := self._place_of_id(sent)) is not None and not _has_result(history, place):
            return place
        programs = (n for n in turns[:1] if any(c.name in _PROGRAMS for c in history[n].calls))
        return next((n for n in programs if not _has_result(history, n)), None)

    def _place_of_id(self, turn: Message) -> int | None:
        ids, history = {call.id for call in turn.calls}, self._history
        places = reversed(range(len(history))) if ids else ()
        return next((n for n in places if history[n].calls and history[n].calls[0].id in ids), None)

    def _before(self, place: int | None) -> list[Message]:
        """Return the history before a place, with each program's calls ahead of the program."""
        history: list[Message] = []
        for message in self._history[:place]:
            history += self._made_by.get(message.calls[0].id, ()) if message.calls else ()
            history.append(message)
        return history

    def _step(self, history: list[Message], turn: Message, event: Json) -> Step:
        """A tool that the agent is about to run exists, even if no transcript declares it."""
        for name in ("Bash", *(call.name for call in turn.calls)):
            if name not in self._tools:
                self._tools[name] = ToolSpec.from_chat(function_tool(name, "", {"type": "object"}))
        proposal = Message.from_chat(turn.chat | {"cwd": event.get("cwd")})
        return Step(history=history, proposal=proposal, tools=tuple(self._tools.values()))

    def _read(self, event: Json) -> None:
        """Bring the history up to date with the file, if there is one."""
        try:
            if (file := _file_of(event)) and (known := self._read_new_lines(file)) is not None:
                read = (codex if preset_of(event) == "codex" else claude_code).read
                start = 0 if self._fault else max(known - REREAD_LINES, 0)
                latest = self._records[start:]
                history = None
                if start and not _reaches_back(latest, self._records[known:]):
                    log = read({"events": latest})
                    history = _continued(self._history, _history_in(log))
                    self._tools = _tools_in(log) | self._tools
                if not history:
                    history = _history_in(log := read({"events": self._records}))
                    self._tools |= _tools_in(log)
                self._take(history)
        except OSError:
            pass
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self._fault = f"{file} cannot be read ({describe(error)})"

    def _read_new_lines(self, path: Path) -> int | None:
        """Return how many records were known before, or None if there is no new line."""
        with path.open("rb") as file:
            file.seek(self._size - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # The agent has removed lines.
                self._records, self._size, self._last_line = [], file.seek(0), b""
            known, lines = len(self._records), [line for line in file if line.endswith(b"\n")]
        for line in lines:
            self._size, self._last_line = self._size + len(line), line
            with suppress(ValueError, TypeError):  # A crash tore it, so the agent has lost it too.
                self._records.append(dict(jsonio.decode_with_nan(line.decode("utf-8-sig"))))
        return known if lines else None

    def _take(self, history: list[Message]) -> None:
        """Keep each message that is as it was, since it caches what was derived from it."""
        for place, (old, new) in enumerate(zip(self._history, history, strict=False)):
            history[place] = old if old.chat == new.chat else new
        self._history, self._fault, written = history, "", set(map(_call_id, history)) - {None}
        ends = [n for n, each in enumerate(self._unwritten, 1) if _call_id(each) in written]
        del self._unwritten[: max(ends, default=0)]


def _history_in(log: Log) -> list[Message]:
    """Return the messages that the agent's model now sees."""
    messages: list[Message] = []
    for entry in log.entries:
        if isinstance(entry, list):
            messages = list(entry)
        else:
            messages.append(entry.message)
    return _one_call_a_turn(messages)


def _tools_in(log: Log) -> dict[str, ToolSpec]:
    return {tool.name: tool for tool in map(ToolSpec.from_chat, log.tools)}


def _reaches_back(latest: list[Json], new: list[Json]) -> bool:
    """Whether one of the new lines may rewind the session to before the latest lines."""
    near = {None, *(line.get("uuid") for line in latest)}
    return any(
        line.get("parentUuid") not in near or dig(line, "payload", "type") == codex.ROLLED_BACK
        for line in new
    )


def _continued(history: list[Message], end: list[Message]) -> list[Message] | None:
    """Join a history and the transcript's end at a result that both have.

    Return None after a compaction, or if the user's words have changed, as both may reach further.
    """
    start = next((n for n, each in enumerate(end) if each.role == "tool"), None)
    if start is None or any(each.chat.get("origin") == "compaction" for each in end):
        return None
    for place in reversed(range(len(history))):
        if history[place].chat == end[start].chat:
            old, new = history[place + 1 :], end[start + 1 :]
            said, says = ([m.chat for m in each if m.role == "user"] for each in (old, new))
            return history[: place + 1] + new if said == says[: len(said)] else None
    return None


def _file_of(event: Json) -> Path | None:
    given = event.get("agent_transcript_path") or event.get("transcript_path")
    if not isinstance(given, str) or not given:
        return None
    is_named = preset_of(event) == "codex" or "agent_transcript_path" in event
    if is_named or not event.get("agent_id"):
        return Path(given)
    usual = Path(given.removesuffix(".jsonl"), "subagents", f"agent-{event['agent_id']}.jsonl")
    return usual if usual.exists() else next(usual.parent.rglob(usual.name), usual)


def _turn_of(event: Json) -> Message:
    if "tool_name" not in event:
        return Message.of("assistant", event.get("last_assistant_message") or "")
    call = ToolCall.from_chat({"name": event["tool_name"], "input": event.get("tool_input")})
    return Message.of("assistant", "", [call.changed(id=event.get("tool_use_id") or "")])


def _call_id(message: Message) -> object:
    return message.calls[0].id if message.calls else message.chat.get("tool_call_id")


def _has_result(history: list[Message], place: int) -> bool:
    return any(each.role == "tool" for each in history[place + 1 : place + 2])


def _awaits_result(history: list[Message], end: int) -> bool:
    """Whether one of the calls just before a place has no result yet."""
    for place in reversed(range(end)):
        if history[place].calls and not _has_result(history, place):
            return True
        if not history[place].calls and history[place].role != "tool":
            break
    return False


def _does_only(written: Message, sent: Message, settings: Settings) -> bool:
    """Whether a written call does just what was sent. Only in that form does it equal others."""
    one, other = (Facts([], turn, (), settings).proposed[0] for turn in (written, sent))
    guarded = (*settings.protected_tools, *(n for rule in settings.rules for n in rule.never_call))
    if one.call.name != other.call.name and any(names_tool(other.call.name, n) for n in guarded):
        return False
    is_patch = other.kind == "edit" and len(one.commands) == 1 and other.text in str(one)
    return one.arguments == other.arguments or str(one) == other.command or is_patch


def _one_call_a_turn(messages: list[Message]) -> list[Message]:
    """Put each result straight after its call."""
    history: list[Message] = []
    moved: set[int] = set()
    for place, message in enumerate(messages):
        if not message.calls:
            history += [message] * (place not in moved)
            continue
        end = place + 1
        while end < len(messages) and messages[end].role != "assistant":
            end += 1
        results = {messages[n].chat.get("tool_call_id"): n for n in range(place + 1, end)}
        for turn in _apart(message):
            if (found := results.get(turn.calls[0].id)) is None:
                history.append(turn)
            else:
                moved.add(found)
                history += [turn, messages[found]]
    return history


def _apart(turn: Message) -> list[Message]:
    first, *others = turn.chat["tool_calls"]
    if not others:
        return [turn]
    later = ({"role": "assistant", "content": None, "tool_calls": [call]} for call in others)
    return list(map(Message.from_chat, (turn.chat | {"tool_calls": [first]}, *later)))
