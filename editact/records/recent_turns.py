"""The turns that a decision log remembers, indexed by how a later request can refer to them."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from itertools import islice

from editact.core.messages import Message
from editact.records.conversations import REMEMBERED_TEXT, Conversation, Entry, calls_mark

# Past either of these, the idlest conversation is forgotten. If it goes on, it does so in a new
# folder. A conversation takes several times the memory of a turn, so it has a limit of its own.
REMEMBERED_TURNS, REMEMBERED_CONVERSATIONS = 20_000, 5_000
# Of the turns under one key, only this many are tried, so that many alike slow no request.
MAX_CANDIDATES = 100


class RecentTurns:
    """Under each key, the turns that are not yet continued come first, the newest of them first."""

    def __init__(self) -> None:
        self._conversations = OrderedDict[str | Conversation, Conversation]()
        self._entries: dict[Hashable, OrderedDict[Entry, None]] = {}
        self._turns = 0

    def named(self, conversation_id: str | None) -> Conversation | None:
        return self._conversations.get(conversation_id or "")

    def parent_of(
        self, history: list[Message], prefixes: list[int], given_id: str | None
    ) -> Entry | None:
        """Find a history's latest known turn. Of identical ones, take one that is not continued."""
        for index in reversed(range(len(history))):
            message = history[index]
            for key in _keys_of_message(message, prefixes[index], given_id):
                for entry in islice(self._entries.get(key, ()), MAX_CANDIDATES):
                    if entry.is_echoed_by(message) or entry.is_dropped_for(message):
                        entry.continued = True
                        for each in _keys(entry):
                            self._entries[each].move_to_end(entry)
                        return entry
        return None

    def add(self, entry: Entry) -> None:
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
