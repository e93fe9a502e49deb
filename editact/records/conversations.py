"""Matching a request to the earlier turn that it continues, for the decision log.

The first messages are not enough, since different conversations start alike.
"""

import re
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, islice
from operator import is_not, xor
from typing import NamedTuple

from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.decisions import Decision, Step
from editact.core.jsonio import Json
from editact.core.messages import VOLATILE_LINE, Message, task_in
from editact.core.text import shared_length
from editact.records.format import Event, HistoryEvent, MessageEvent, Run, ToolsEvent
from editact.records.writer import RunWriter

MAX_TASK_CHARACTERS = 2000
REMEMBERED_TEXT = 400
# Unlike `call_0` or Kimi's counted ids, such an id is seldom given twice.
_RANDOM_ID = re.compile(r"(?:[A-Za-z]+[_-])*(?=[\w-]*[A-Za-z])(?=[\w-]*\d)[A-Za-z0-9-]{9,}")
# Past either of these, the idlest conversation is forgotten. If it goes on, it does so in a new
# folder. A conversation takes several times the memory of a turn, so it has a limit of its own.
REMEMBERED_TURNS, REMEMBERED_CONVERSATIONS = 20_000, 5_000
# Of the turns under one key, only this many are tried, so that many alike slow no request.
MAX_CANDIDATES = 100


@dataclass(eq=False)
class Conversation:
    """One run of a decision log. `marks` are the hashes of its latest request's messages."""

    run: Run
    writer: RunWriter | None = None
    turns: list["Entry"] = field(default_factory=list)
    unwritten: deque["Entry"] = field(default_factory=deque)
    marks: list[int] = field(default_factory=list)
    tools: int = hash(())
    is_broken: bool = False


@dataclass(eq=False)
class Entry:
    """A turn's position in a conversation, and the events to write before its decision."""

    conversation: Conversation
    parent: "Entry | None"
    digest: int
    history_mark: int
    length: int
    call_ids: list[str]
    calls_mark: int
    turn_mark: int
    opening: str
    events: list[Event]
    reserve_again: Callable[[], "Entry"] | None = None
    decision: Decision | None = None
    event_id: int | None = None
    continued: bool = False

    def is_echoed_by(self, message: Message) -> bool:
        """Whether a message is this turn as the client sends it back, perhaps as text."""
        if message.role != "assistant":
            return False
        if message.calls:
            return message.derive(calls_mark) == self.calls_mark
        if self.call_ids:
            return any(call_id in message.text for call_id in self.call_ids if call_id)
        return message.text.strip().startswith(self.opening)

    def is_dropped_for(self, message: Message) -> bool:
        """Whether the client dropped this turn, and sent a format complaint in its place."""
        return message.role == "user" and not (self.continued or self.call_ids)

    @property
    def unique_ids(self) -> list[str]:
        """The call ids that identify this turn even if the history before it was rewritten."""
        return [call_id for call_id in self.call_ids if _RANDOM_ID.fullmatch(call_id)]


def calls_mark(message: Message) -> int:
    """Hash a turn's calls, ignoring how their arguments are spaced."""
    return hash(tuple((call.id, call.name, repr(call.values)) for call in message.calls))


def _mark(message: Message) -> int:
    """Hash a message without its reasoning, which many clients drop."""
    text = VOLATILE_LINE.sub("", message.text) if message.is_instruction else message.text
    calls = message.derive(calls_mark)
    return hash((message.role, text, str(message.chat.get("tool_call_id")), calls))


class _Hashed(NamedTuple):
    """A history, with a hash of each message and of each prefix."""

    history: list[Message] = []
    marks: list[int] = []
    prefixes: list[int] = [0]

    def followed_by(self, history: list[Message]) -> "_Hashed":
        """Hash what a history adds to this one. Prefixes omit system prompts, which hold times."""
        kept = shared_length(history, self.history, is_not)
        marks = [message.derive(_mark) for message in history[kept:]]
        marked = zip(history[kept:], marks, strict=True)
        counted = enumerate((0 if m.is_instruction else each for m, each in marked), kept)
        prefixes = accumulate(map(hash, counted), xor, initial=self.prefixes[kept])
        return _Hashed(history[:], self.marks[:kept] + marks, [*self.prefixes[:kept], *prefixes])


def as_items(
    history: list[Message], marks: list[int], before: list[int]
) -> list[tuple[int, int] | Json]:
    """Write a history as ranges of the one before it, and the messages that are new."""
    kept = shared_length(marks, before)
    positions = dict(zip(reversed(before), reversed(range(len(before))), strict=True))
    items: list[tuple[int, int] | Json] = [(0, kept)] if kept else []
    for message, each in zip(history[kept:], marks[kept:], strict=True):
        last = items[-1] if items else None
        if isinstance(last, tuple) and before[last[1] : last[1] + 1] == [each]:
            items[-1] = (last[0], last[1] + 1)
        elif each in positions:
            items.append((positions[each], positions[each] + 1))
        else:
            items.append(message.chat)
    return items


class RecentTurns:
    """Under each key, the turns that are not yet continued come first, the newest of them first."""

    def __init__(self) -> None:
        self._conversations = OrderedDict[str | Conversation, Conversation]()
        self._entries: dict[Hashable, OrderedDict[Entry, None]] = {}
        self._turns, self._latest = 0, _Hashed()

    def add(self, step: Step, turn: Message, given_id: str | None, settings: Settings) -> Entry:
        """Put a turn at the end of the conversation that it continues, or else of a new one."""
        history, marks, prefixes = self._latest = self._latest.followed_by(step.history)
        tools = hash(tuple(jsonio.encode(tool.chat) for tool in step.tools))
        parent = self._parent_of(history, prefixes, given_id)
        known = parent.conversation if parent else self._conversations.get(given_id or "")
        conversation = known or Conversation(_run(history, given_id, settings))
        parent, events = _new_events(conversation, parent, history, marks, prefixes)
        if tools != conversation.tools:
            events.append(ToolsEvent(author="client", tools=[tool.chat for tool in step.tools]))
        entry = Entry(
            conversation,
            parent,
            digest=prefixes[-1],
            history_mark=hash(tuple(marks)),
            length=len(history),
            call_ids=[call.id for call in turn.calls],
            calls_mark=turn.derive(calls_mark),
            turn_mark=_mark(turn),
            opening=turn.text.strip()[:REMEMBERED_TEXT],
            events=events,
        )
        conversation.marks, conversation.tools = marks, tools
        conversation.unwritten.append(entry)
        self._remember(entry)
        return entry

    def _parent_of(
        self, history: list[Message], prefixes: list[int], given_id: str | None
    ) -> Entry | None:
        """Find a history's latest known turn. Of identical ones, take one that is not continued."""
        for index in reversed(range(len(history))):
            message = history[index]
            if message.role not in ("assistant", "user"):  # Only these can stand for a turn.
                continue
            may_be_known = (given_id, prefixes[index]) in self._entries
            for call in message.calls:
                may_be_known |= (given_id, call.id) in self._entries
            for key in _keys_of_message(message, prefixes[index], given_id) if may_be_known else ():
                for entry in islice(self._entries.get(key, ()), MAX_CANDIDATES):
                    if entry.is_echoed_by(message) or entry.is_dropped_for(message):
                        entry.continued = True
                        for each in _keys(entry):
                            self._entries[each].move_to_end(entry)
                        return entry
        return None

    def _remember(self, entry: Entry) -> None:
        conversation = entry.conversation
        conversation.turns.append(entry)
        for key in _keys(entry):
            entries = self._entries.setdefault(key, OrderedDict())
            entries[entry] = None
            entries.move_to_end(entry, last=False)
        self._conversations[_name(conversation)] = conversation
        self._conversations.move_to_end(_name(conversation))
        self._turns += 1
        while self._turns > REMEMBERED_TURNS or len(self._conversations) > REMEMBERED_CONVERSATIONS:
            self.forget(next(iter(self._conversations.values())))

    def forget(self, conversation: Conversation) -> None:
        if self._conversations.get(_name(conversation)) is not conversation:
            return
        del self._conversations[_name(conversation)]
        self._turns -= len(conversation.turns)
        for entry in conversation.turns:
            for key in _keys(entry):
                del self._entries[key][entry]
                if not self._entries[key]:
                    del self._entries[key]
        conversation.turns.clear()  # This ends the cycle of references, so memory is freed at once.


def _name(conversation: Conversation) -> str | Conversation:
    return conversation.run.conversation_id or conversation


def _keys(entry: Entry) -> set[Hashable]:
    given_id = entry.conversation.run.conversation_id
    content = entry.calls_mark if entry.call_ids else entry.opening
    ids = ((given_id, call_id) for call_id in entry.unique_ids)
    return {(given_id, entry.digest, content), (given_id, entry.digest), *ids}


def _keys_of_message(message: Message, digest: int, given_id: str | None) -> Iterator[Hashable]:
    """Yield the keys of the turns that a message after this history may be, the surest first."""
    if message.calls:
        yield given_id, digest, message.derive(calls_mark)
        yield from ((given_id, call.id) for call in message.calls)
        return
    if message.role == "assistant":
        yield given_id, digest, message.text.strip()[:REMEMBERED_TEXT]
    yield given_id, digest


def _run(history: list[Message], conversation_id: str | None, settings: Settings) -> Run:
    return Run(
        task=task_in(history)[:MAX_TASK_CHARACTERS],
        conversation_id=conversation_id,
        status="logged",
        settings=settings.model_dump(mode="json", exclude_defaults=True),
        extra={"has_mask": True} if settings.mask else {},  # A pattern may hold a person's name.
    )


def _new_events(
    conversation: Conversation,
    parent: Entry | None,
    history: list[Message],
    marks: list[int],
    prefixes: list[int],
) -> tuple[Entry | None, list[Event]]:
    """Return a request's parent turn, and the events that hold only what is new in it."""
    if not conversation.turns:
        return None, _messages(history)
    latest = conversation.turns[-1]
    if parent and parent.length < len(history) and prefixes[parent.length] == parent.digest:
        split = parent.length + parent.is_echoed_by(history[parent.length])
        if split > parent.length and hash(tuple(marks[: parent.length])) == parent.history_mark:
            return parent, _messages(history[split:])
    else:
        # What follows the last assistant turn is news. Anything else that differs was rewritten.
        turns = (n for n in reversed(range(len(history))) if history[n].role == "assistant")
        split = next(turns, -1) + 1
    items = as_items(history[:split], marks[:split], [*conversation.marks, latest.turn_mark])
    return latest, [HistoryEvent(author="client", items=items), *_messages(history[split:])]


def _messages(messages: list[Message]) -> list[Event]:
    return [MessageEvent(author=message.role, message=message.chat) for message in messages]
