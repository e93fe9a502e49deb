"""Messages that earlier requests held. An agent sends its whole history again with each step."""

from collections.abc import Iterable

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import Message

GENERATION_BYTES = 16 * 2**20
ENTRY_BYTES = 1000


class MessageCache:
    """Gives equal messages one view, so that each is parsed and laid out for the judge once.

    It is keyed by content, so it changes no result. What two generations did not use is let go.
    """

    def __init__(self) -> None:
        self._new: dict[tuple[str, bytes], Message] = {}
        self._old: dict[tuple[str, bytes], Message] = {}
        self._size = 0

    def views(self, messages: Iterable[Json]) -> list[Message]:
        """Read chat dicts that nobody will change."""
        return [self._view(message) for message in messages]

    def _view(self, chat: Json) -> Message:
        key = _key(chat)
        if (view := self._new.get(key)) is None:
            view = self._old.get(key) or Message.from_chat(chat)
            if self._size > GENERATION_BYTES:
                self._old, self._new, self._size = self._new, {}, 0
            self._new[key], self._size = view, self._size + sum(map(len, key)) + ENTRY_BYTES
        return view


def _key(chat: Json) -> tuple[str, bytes]:
    """The text is most of a message, and hashing it is far quicker than encoding it."""
    if isinstance(chat, dict) and isinstance(text := chat.get("content"), str):
        return text, jsonio.encode(chat | {"content": ""})
    return "", jsonio.encode(chat)
