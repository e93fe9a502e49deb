"""What the actor saw at each of a run's decisions, rebuilt from the events."""

from collections import deque
from collections.abc import Iterable, Iterator
from operator import is_
from typing import NamedTuple

from editact.core.decisions import Step
from editact.core.messages import Message, ToolSpec
from editact.records.format import DecisionEvent, Event, HistoryEvent, MessageEvent, ToolsEvent


class _History(NamedTuple):
    """A history is the first `length` of `messages`, so events along one chain share a list."""

    messages: list[Message]
    length: int

    def to_list(self) -> list[Message]:
        return self.messages[: self.length]

    def plus(self, message: Message) -> "_History":
        ends_here = len(self.messages) == self.length
        messages = self.messages if ends_here else self.to_list()
        messages.append(message)
        return _History(messages, self.length + 1)


class Turn(NamedTuple):
    """A decision, the step that was proposed, and what entered the history."""

    event: DecisionEvent
    step: Step
    committed: Message

    @property
    def as_it_ran(self) -> Step:
        """The step, with the committed turn as its proposal."""
        return self.step.changed(proposal=self.committed)


def turns_in(events: Iterable[Event]) -> Iterator[Turn]:
    """Yield each of the actor's turns."""
    return (turn for turn, _ in _turns(events) if turn)


def chains_in(events: Iterable[Event]) -> Iterator[tuple[list[Turn], list[Message]]]:
    """Yield each run of turns during which the history only grew, with its last history."""
    turns: list[Turn] = []
    last = _History([], 0)
    for turn, seen in _turns(events):
        same = seen.messages is last.messages
        same = same or all(map(is_, last.to_list(), seen.messages))
        if turns and not (same and seen.length >= last.length):
            yield turns, last.to_list()
            turns = []
        turns += [turn] if turn else []
        last = seen
    if turns:
        yield turns, last.to_list()


def _turns(events: Iterable[Event]) -> Iterator[tuple[Turn | None, _History]]:
    tools: tuple[ToolSpec, ...] = ()
    for event, after in _histories(events):
        turn = None
        if isinstance(event, ToolsEvent):
            tools = tuple(map(ToolSpec.from_chat, event.tools))
        elif isinstance(event, DecisionEvent):
            *history, committed = after.to_list()
            proposal = Message.from_chat(event.decision.proposal)
            turn = Turn(event, Step(history=history, proposal=proposal, tools=tools), committed)
        yield turn, after


def final_history(events: Iterable[Event]) -> list[Message]:
    """Return the committed messages that lead up to the last event, and include it."""
    return next((seen.to_list() for _, seen in deque(_histories(events), 1)), [])


def _histories(events: Iterable[Event]) -> Iterator[tuple[Event, _History]]:
    after: dict[int | None, _History] = {None: _History([], 0)}
    for event in events:
        seen = after[event.parent]
        if isinstance(event, MessageEvent):
            seen = seen.plus(Message.from_chat(event.message))
        elif isinstance(event, DecisionEvent):
            seen = seen.plus(Message.from_chat(event.decision.message))
        elif isinstance(event, HistoryEvent):
            seen = _rewritten(seen, event)
        after[event.id] = seen
        yield event, seen


def _rewritten(seen: _History, event: HistoryEvent) -> _History:
    before, messages = seen.to_list(), []
    for item in event.items:
        messages += before[slice(*item)] if isinstance(item, tuple) else [Message.from_chat(item)]
    return _History(messages, len(messages))
