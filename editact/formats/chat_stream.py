"""Assembling a chat completion from the chunks of its stream."""

from itertools import chain, groupby
from typing import Any, Self

from editact.core import jsonio
from editact.core.errors import ModelError
from editact.core.jsonio import Json
from editact.core.messages import REASONING_FIELDS

_TEXT_FIELDS = {"content", "refusal", "arguments", "input", *REASONING_FIELDS}


class BrokenStreamError(ModelError):
    """A stream held an error event (`is_reported`) or a bad one, or stopped before its end."""

    is_reported = False

    @classmethod
    def reported(cls, error: Any) -> Self:
        """Make the error for an error event that the server sent."""
        text = error.get("message", error) if isinstance(error, dict) else error
        instance = cls(f"the stream held an error: {text}")
        instance.is_reported = True
        return instance

    @classmethod
    def bad_event(cls, event: bytes) -> Self:
        return cls(f"the stream held a broken event: {event!r:.80}")

    @classmethod
    def ended_early(cls) -> Self:
        return cls("the stream stopped before the reply was complete")


def parse_event(event: bytes) -> Json:
    """Parse an event's data. Raises `BrokenStreamError` if it is an error or no JSON object."""
    try:
        data: Json = jsonio.decode(event)
        is_error = "error" in (data.get("type"), data.get("object"))
    except (ValueError, AttributeError):
        raise BrokenStreamError.bad_event(event) from None
    if is_error or data.get("error"):
        raise BrokenStreamError.reported(data.get("error") or data)
    return data


class ChatAssembler:
    """Collects the events of one stream into a completion."""

    def __init__(self) -> None:
        self._top: Json = {}
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, list[Json]] = {}
        self.done = False

    def add(self, event: bytes) -> None:
        """Take one event's data. Raises `BrokenStreamError` on an error event."""
        if event.strip() == b"[DONE]":
            self.done = True
            return
        chunk = parse_event(event)
        try:
            for choice in chunk.pop("choices", None) or ():
                self._add_choice(choice)
            self._top |= {key: value for key, value in chunk.items() if value is not None}
        except (ValueError, AttributeError, TypeError, OverflowError):
            raise BrokenStreamError.bad_event(event) from None

    def reply(self) -> Json:
        """Return the whole completion. Raises `BrokenStreamError` if the stream never ended."""
        ended = all(choice.get("finish_reason") for choice in self._choices.values())
        if not self._choices or not (ended or self.done):
            raise BrokenStreamError.ended_early()
        choices = []
        for index, parts in sorted(self._choices.items()):
            choice = _join_text(parts)
            message = {"role": "assistant", "content": None} | choice.pop("delta", {})
            if calls := self._calls.get(index):
                message["tool_calls"] = [_finish_call(call) for call in calls]
            choices.append({"index": index, "finish_reason": "stop", **choice, "message": message})
        return self._top | {"object": "chat.completion", "choices": choices}

    def _add_choice(self, choice: Json) -> None:
        index, choice["delta"] = int(choice.get("index") or 0), choice.get("delta") or {}
        for piece in choice["delta"].pop("tool_calls", None) or ():
            _merge_delta(_call_for(piece, self._calls.setdefault(index, [])), piece)
        _merge_delta(self._choices.setdefault(index, {}), choice)


class _Text(list[Any]):
    """Pieces of text, joined only at the end so that a long reply costs linear time.

    Mistral mixes in content parts, for its thinking.
    """


def _call_for(piece: Json, calls: list[Json]) -> Json:
    """Find the call that a delta continues. A new index, id or name starts another."""
    index, call_id = piece.get("index"), piece.get("id")
    for call in reversed(calls):
        if index is None or call.get("index") == index:
            if call_id and call.get("id") not in (None, call_id):
                continue
            if call_id or not _starts_another(piece, call):
                return call
            break
    calls.append({})
    return calls[-1]


def _starts_another(piece: Json, call: Json) -> bool:
    """With no id, a name starts a call, unless the server repeats it while arguments are open."""
    new, old = (part.get("function") or {} for part in (piece, call))
    if not (new.get("name") and old.get("name")):
        return False
    so_far = next((text for text in reversed(old.get("arguments", ())) if text.strip()), "")
    reopens = so_far.rstrip().endswith("}") and (new.get("arguments") or "{").startswith("{")
    return bool(new["name"] != old["name"] or reopens)


def _merge_delta(whole: Json, piece: Json) -> None:
    """Merge a delta into what has been collected so far."""
    for key, value in piece.items():
        if isinstance(value, dict):
            _merge_delta(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            whole.setdefault(key, _Text() if key in _TEXT_FIELDS else []).extend(value)
        elif isinstance(value, str) and key in _TEXT_FIELDS:
            whole.setdefault(key, _Text()).append(value)
        elif value is not None and value != "":
            whole[key] = value


def _join_text(value: Any) -> Any:
    if isinstance(value, _Text):
        return (
            "".join(value) if all(isinstance(each, str) for each in value) else _join_parts(value)
        )
    return (
        {key: _join_text(item) for key, item in value.items()} if isinstance(value, dict) else value
    )


def _join_parts(pieces: list[Any]) -> list[Json]:
    """Join each run of text, and each run of thinking, into one content part."""
    typed = (each if isinstance(each, dict) else {"type": "text", "text": each} for each in pieces)
    parts: list[Json] = []
    for kind, run in groupby((p for p in typed if p.get("text") != ""), lambda p: p.get("type")):
        if kind == "text":
            parts.append({"type": kind, kind: "".join(str(part.get(kind)) for part in run)})
        elif kind == "thinking":
            runs = [part.get(kind) or "" for part in run]
            inner = chain.from_iterable(each if isinstance(each, list) else [each] for each in runs)
            parts.append({"type": kind, kind: _join_text(_Text(inner))})
        else:
            parts += run
    return parts


def _finish_call(call: Json) -> Json:
    return {"type": "function"} | {k: v for k, v in _join_text(call).items() if k != "index"}
