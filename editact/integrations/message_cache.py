"""Caches of parsed messages, since an agent sends its whole history again with each request."""

import re
import secrets
import weakref
from bisect import bisect
from collections.abc import Callable, ItemsView, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from editact.apis.base import Api, ChatRequest
from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import Message

CACHE_GENERATION_BYTES, CACHE_ENTRY_BYTES = 16 * 2**20, 1000
# Past either, the idlest conversation is forgotten. The latest one is kept at any size.
REMEMBERED_BODIES, REMEMBERED_BODY_BYTES = 256, 32 * 2**20
# Clients move their cache marks among so many of the latest items of a history.
UNSETTLED_ITEMS = 4
SAMPLE_BYTES = 2**16

_PLACEHOLDER = secrets.token_hex(16)


class MessageCache:
    """Parses equal messages once.

    A result equals its dict, though its keys may be in another order. It drops what two generations
    did not use. A generation ends only between histories, so that one of any length stays whole.
    """

    def __init__(self) -> None:
        self._new: dict[tuple[str, bytes], Message] = {}
        self._old: dict[tuple[str, bytes], Message] = {}
        self._size = 0

    def parse(self, messages: Iterable[Json]) -> list[Message]:
        """Parse chat dicts, which must not be changed afterwards."""
        if self._size > CACHE_GENERATION_BYTES:
            self._old, self._new, self._size = self._new, {}, 0
        return list(map(self._parse_one, messages))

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


class Converter:
    """Converts one conversation's requests, each only from where the last one's history settled."""

    def __init__(self) -> None:
        self._settled: tuple[Api | None, list[Json], list[Message]] = None, [], []

    def history(self, api: Api, chat: ChatRequest) -> list[Message]:
        """Return a request's whole history."""
        items, (last_api, known, parsed) = chat.items, self._settled
        if api is not last_api or items[: len(known)] != known:
            known, parsed = [], []
        ends = range(len(items) - UNSETTLED_ITEMS, len(known), -1)
        end = next((n for n in ends if api.may_split_after(items[n - 1])), len(known))
        parsed = parsed + parse_history(api.to_chat(items[len(known) : end]))
        self._settled = api, items[:end], parsed
        return parse_history(chat.messages) + parsed + parse_history(api.to_chat(items[end:]))


class _Prefix(NamedTuple):
    """The first items of a history, with their JSON up to the start of the next item.

    With no items, it is only a sample of how a history began.
    """

    text: memoryview
    items: list[Any]
    converter: Converter

    def is_at(self, body: bytes, start: int) -> bool:
        """The end is tried first, since conversations begin alike."""
        ending = self.text[-200:]
        is_likely = body.startswith(ending, start + len(self.text) - len(ending))
        return is_likely and body.startswith(self.text, start)


class BodyCache:
    """Decodes only the part of a request's history that no recent request held.

    Finding where items end takes a slower parser, so that waits until a history's start recurs.
    """

    def __init__(self) -> None:
        self._recent: list[_Prefix] = []

    def decode(self, body: bytes, field: str) -> tuple[Any, Converter]:
        """Return what `jsonio.decode` would, and the converter of the body's conversation.

        `field` names the history, whose items must not be changed afterwards.
        """
        if opening := re.search(rb'"%s"\s*:\s*\[\s*' % field.encode(), body):
            start = opening.end()
            if matching := [each for each in self._recent if each.is_at(body, start)]:
                with suppress(ValueError):
                    known = max(matching, key=lambda each: len(each.items))
                    return self._decode_after(known, body, field, start)
            else:
                sample = body[start : start + min((len(body) - start) // 2, SAMPLE_BYTES)]
                self._remember(_Prefix(memoryview(sample), [], Converter()))
        return jsonio.decode(body), Converter()

    def _decode_after(
        self, known: _Prefix, body: bytes, field: str, start: int
    ) -> tuple[Json, Converter]:
        rest = str(memoryview(body)[start + (len(known.text) if known.items else 0) :], "utf-8")
        new, starts, ends = zip(*jsonio.decode_items(rest), strict=True)
        # With a placeholder for the items, the parser says whether they were those of `field`.
        after = rest[ends[-1] :].encode()
        fields = jsonio.decode(b'%s"%s"%s' % (body[:start], _PLACEHOLDER.encode(), after))
        if not isinstance(fields, dict) or fields.get(field) != [_PLACEHOLDER]:
            raise ValueError(f"this array is not {field}")
        fields[field], settled = [*known.items, *new], max(len(new) - UNSETTLED_ITEMS, 0)
        if not (items := [*known.items, *new[:settled]]):
            return fields, Converter()
        text = memoryview(body)[start : len(body) - len(rest[starts[settled] :].encode())]
        self._remember(_Prefix(text, items, known.converter))
        return fields, known.converter

    def _remember(self, new: _Prefix) -> None:
        """It replaces its conversation's last. At worst, one thread loses another's entry."""
        others = [each for each in self._recent if each.converter is not new.converter]
        sizes = list(accumulate(memoryview(each.text.obj).nbytes for each in others))
        kept = min(bisect(sizes, REMEMBERED_BODY_BYTES), REMEMBERED_BODIES - 1)
        self._recent = [new, *others[:kept]]


decode_request = BodyCache().decode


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
        found = map(self._known.get, map(id, originals))
        parsed = [
            known.messages if known and known.fields <= original.__dict__.items() else None
            for original, known in zip(originals, found, strict=True)
        ]
        new = {n: self._convert(originals[n]) for n, each in enumerate(parsed) if each is None}
        # A history that was loaded from a checkpoint has new objects, and the same contents.
        messages = iter(parse_history(chain.from_iterable(new.values())))
        for place, chats in new.items():
            parsed[place] = self._remember(originals[place], list(islice(messages, len(chats))))
        return list(chain.from_iterable(filter(None, parsed)))

    def _remember(self, original: Any, messages: list[Message]) -> list[Message]:
        key, given = id(original), vars(original)
        copies = {name: _copied(given[name]) for name in self._fields if name in given}
        forgetter = weakref.ref(original, lambda _: self._known.pop(key, None))
        self._known[key] = _Converted(copies.items(), messages, forgetter)
        return messages


def _copied(value: Any) -> Any:
    """Copy dicts and lists. What else they hold is shared, and so is quick to compare."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
