"""A decision log: a folder with one run for each conversation that an editor reviews."""

import functools
import os
import threading
from pathlib import Path

from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.decisions import Decision, Step
from editact.core.errors import InputError, describe
from editact.core.jsonio import Json
from editact.core.messages import Message, task_in
from editact.core.progress import log
from editact.records.conversations import (
    REMEMBERED_TEXT,
    Conversation,
    Entry,
    as_items,
    calls_mark,
    digests,
    mark,
)
from editact.records.format import DecisionEvent, Event, HistoryEvent, MessageEvent, Run, ToolsEvent
from editact.records.writer import RunWriter, new_run_folder

# Past this many turns in memory, the idlest conversation is forgotten. If it goes on, it does so in
# a new folder.
REMEMBERED_TURNS = 20_000
MAX_TASK_CHARACTERS = 2000


class DecisionLog:
    """Writes decisions into runs. A process writes only its own folders, so many can share a log.

    A turn's position is reserved first and written later, so reviews may end in any order.
    """

    def __init__(self, folder: Path, writer: RunWriter | None = None) -> None:
        """With a `writer`, every conversation goes into that one run."""
        self._folder, self._writer = folder, writer
        self._lock = threading.Lock()
        self._conversations: dict[str | Conversation, Conversation] = {}
        self._entries: dict[int | str, list[Entry]] = {}
        self._turns = 0

    @staticmethod
    def at(folder: Path) -> "DecisionLog":
        """Return this process's log for a folder, or raise `InputError` if it cannot be made."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"log: cannot make {folder}: {error.strerror}") from None
        return _log_at(folder.resolve(), os.getpid())

    def reserve(
        self, step: Step, turn: Json, conversation_id: str | None, settings: Settings
    ) -> Entry:
        """Find the conversation that a turn belongs to, and reserve its position there."""
        history, committed = step.history, Message.from_chat(turn)
        marks = [message.derive(mark) for message in history]
        prefixes = digests(history, marks)
        with self._lock:
            parent = self._parent(history, prefixes, conversation_id)
            known = (
                parent.conversation if parent else self._conversations.get(conversation_id or "")
            )
            conversation = known or Conversation(_run(history, conversation_id, settings))
            parent, events = _new_events(conversation, parent, history, marks, prefixes)
            if (
                tools := hash(tuple(jsonio.encode(t.chat) for t in step.tools))
            ) != conversation.tools:
                events.append(ToolsEvent(author="client", tools=[tool.chat for tool in step.tools]))
            entry = Entry(
                conversation,
                parent,
                digest=prefixes[-1],
                length=len(history),
                call_ids=[call.id for call in committed.calls],
                calls_mark=calls_mark(committed),
                turn_mark=mark(committed),
                opening=committed.text.strip()[:REMEMBERED_TEXT],
                events=events,
            )
            conversation.marks, conversation.tools = marks, tools
            self._remember(entry)
        return entry

    def write(self, entry: Entry, decision: Decision) -> None:
        """Write a turn after those before it. A failure is logged, and stops no agent."""
        conversation = entry.conversation
        with self._lock:
            entry.decision = decision
            while conversation.unwritten and conversation.unwritten[0].decision:
                try:
                    self._write(conversation.unwritten.popleft())
                except (OSError, InputError) as error:
                    log.warning("a decision is missing from the log: %s", describe(error))

    def _write(self, entry: Entry) -> None:
        decision, events, conversation = entry.decision, entry.events, entry.conversation
        entry.decision, entry.events = None, []
        assert decision
        if conversation.writer is None:
            conversation.writer = self._writer or RunWriter(
                new_run_folder(self._folder), conversation.run
            )
        entry.event_id = entry.parent.event_id if entry.parent else None
        for event in (*events, DecisionEvent.of(decision)):
            entry.event_id = conversation.writer.add(event.changed(parent=entry.event_id))

    def _parent(
        self, history: list[Message], prefixes: list[int], given_id: str | None
    ) -> Entry | None:
        """Find a history's latest known turn. Of identical ones, take one that is not continued."""
        for index, message in reversed(list(enumerate(history))):
            keys: list[int | str] = [prefixes[index], *(call.id for call in message.calls)]
            for key in keys:
                entries = self._entries.get(key, ())
                ours = (e for e in entries if e.conversation.run.conversation_id == given_id)
                if seen := [
                    e for e in ours if e.is_echoed_by(message) or e.is_dropped_for(message)
                ]:
                    parent = min(seen, key=lambda entry: entry.continued)
                    parent.continued = True
                    return parent
        return None

    def _remember(self, entry: Entry) -> None:
        conversation = entry.conversation
        conversation.turns.append(entry)
        conversation.unwritten.append(entry)
        for key in _keys(entry):
            self._entries.setdefault(key, []).append(entry)
        name = conversation.run.conversation_id or conversation
        self._conversations.pop(name, None)
        self._conversations[name] = conversation
        self._turns += 1
        while self._turns > REMEMBERED_TURNS:
            idlest = self._conversations.pop(next(iter(self._conversations)))
            self._turns -= len(idlest.turns)
            for old in idlest.turns:
                for key in _keys(old):
                    self._entries[key].remove(old)
                    if not self._entries[key]:
                        del self._entries[key]


@functools.cache
def _log_at(folder: Path, process_id: int) -> DecisionLog:
    return DecisionLog(folder)


def _keys(entry: Entry) -> list[int | str]:
    return [entry.digest, *entry.unique_ids]


def _run(history: list[Message], conversation_id: str | None, settings: Settings) -> Run:
    return Run(
        task=task_in(history)[:MAX_TASK_CHARACTERS],
        conversation_id=conversation_id,
        status="logged",
        settings=settings.model_dump(mode="json", exclude_defaults=True),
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
        if split > parent.length and marks[: parent.length] == conversation.marks[: parent.length]:
            return parent, _messages(history[split:])
    else:
        # What follows the last assistant turn is news. Anything else that differs was rewritten.
        split = max((i + 1 for i, m in enumerate(history) if m.role == "assistant"), default=0)
    items = as_items(history[:split], marks[:split], [*conversation.marks, latest.turn_mark])
    return latest, [HistoryEvent(author="client", items=items), *_messages(history[split:])]


def _messages(messages: list[Message]) -> list[Event]:
    return [MessageEvent(author=message.role, message=message.chat) for message in messages]
