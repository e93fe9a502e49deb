"""Caches of parsed messages, for the histories that agents send."""

import weakref
from collections.abc import Callable, ItemsView, Iterable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import Message

CACHE_GENERATION_BYTES, CACHE_ENTRY_BYTES = 16 * 2**20, 1000


class MessageCache:
    """Parses equal messages once, since an agent sends its whole history again with each request.

    A result equals its dict, though its keys may be in another order. It drops what two generations
    did not use. A generation ends only between histories, so that one of any length stays whole.
    """

    def __init__(self) -> None:
        self._new: dict[tuple[str, bytes], Message] = {}
        self._old: dict[tuple[str, bytes], Message] = {}
        # For each message of this generation, by its `id`, the one that last came after it.
        self._after: dict[int, Message] = {}
        self._size = 0

    def parse(self, messages: Iterable[Json]) -> list[Message]:
        """Parse chat dicts, which must not be changed afterwards."""
        if self._size > CACHE_GENERATION_BYTES:
            self._old, self._new, self._after, self._size = self._new, {}, {}, 0
        history, after, last = list[Message](), self._after, 0
        for chat in messages:
            # Comparing with the likely message is several times as quick as looking it up.
            if (message := after.get(last)) is None or message.chat != chat:
                message = after[last] = self._parse_one(chat)
            history.append(message)
            last = id(message)
        return history

    def _parse_one(self, chat: Json) -> Message:
        # The text is most of a message, and hashing it is far quicker than encoding it.
        if isinstance(chat, dict) and isinstance(text := chat.get("content"), str):
            key = text, jsonio.encode(chat | {"content": ""})
        else:
            key = "", jsonio.encode(chat)
        if (message := self._new.get(key)) is None:
            message = self._old.get(key) or Message.from_chat(chat)
            self._new[key] = message
            self._size += sum(map(len, key)) + CACHE_ENTRY_BYTES
        return message


parse_history = MessageCache().parse


class _Converted(NamedTuple):
    fields: ItemsView[str, Any]
    messages: list[Message]
    forgetter: object


class ConversionCache:
    """Converts a framework's message once, for as long as that object lives and is unchanged.

    Args:
        convert: Returns the chat dicts that a message stands for.
        fields: The attributes that it reads.
    """

    def __init__(self, convert: Callable[[Any], list[Json]], fields: Sequence[str]) -> None:
        self._convert, self._fields = convert, fields
        self._known: dict[int, _Converted] = {}

    def parse(self, originals: Sequence[Any]) -> list[Message]:
        """Return a history as parsed messages."""
        parsed, new = list[list[Message]](), dict[int, list[Json]]()
        for place, original in enumerate(originals):
            known = self._known.get(id(original))
            if known and known.fields <= original.__dict__.items():
                parsed.append(known.messages)
            else:
                parsed.append([])
                new[place] = self._convert(original)
        # A history that was loaded from a checkpoint has new objects, and the same contents.
        messages = iter(parse_history(chain.from_iterable(new.values())))
        for place, chats in new.items():
            parsed[place] += islice(messages, len(chats))
            self._remember(originals[place], parsed[place])
        return list(chain.from_iterable(parsed))

    def _remember(self, original: Any, messages: list[Message]) -> None:
        key, given = id(original), vars(original)
        fields = {name: _copied(given[name]) for name in self._fields if name in given}
        forgetter = weakref.ref(original, lambda _: self._known.pop(key, None))
        self._known[key] = _Converted(fields.items(), messages, forgetter)


def _copied(value: Any) -> Any:
    """Copy dicts and lists. What else they hold is shared, and so is quick to compare."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
