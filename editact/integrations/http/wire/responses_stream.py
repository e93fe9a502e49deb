"""A Responses reply, from and to its stream."""

from collections.abc import Iterator
from typing import Any

from editact.core.jsonio import Json
from editact.integrations.http.wire.base import read_typed, typed_event
from editact.models.chat_stream import BrokenStreamError
from editact.models.sse import Event

_ENDINGS = ("response.completed", "response.incomplete")
_EMPTY: dict[str, Json] = {
    "message": {"content": []},
    "reasoning": {"summary": []},
    "function_call": {"arguments": ""},
}


class ResponseAssembler:
    """The last event holds the whole response, though some servers leave its output empty."""

    def __init__(self) -> None:
        self.done = False
        self._response: Json = {}
        self._items: list[Json] = []

    def add(self, event: bytes) -> None:
        """Take one event's data."""
        if event.strip() == b"[DONE]":
            return
        match read_typed(event):
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._items.append(item)
            case {"type": "response.failed", "response": dict(response)}:
                raise BrokenStreamError.reported(response.get("error") or "the response failed")
            case {"type": kind, "response": dict(response)} if kind in _ENDINGS:
                self._response, self.done = response, True

    def reply(self) -> Json:
        """Return the response."""
        if not self.done:
            raise BrokenStreamError.ended_early()
        return self._response | {"output": self._response.get("output") or self._items}


def response_events(response: Json) -> Iterator[Event]:
    """Write a response of messages, reasoning and function calls as a stream."""
    for number, (kind, fields) in enumerate(_steps(response)):
        yield typed_event(f"response.{kind}", sequence_number=number, **fields)


def _steps(response: Json) -> Iterator[tuple[str, dict[str, Any]]]:
    begun: Json = {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    yield "created", begun
    yield "in_progress", begun
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = _EMPTY[item["type"]]
        yield (
            "output_item.added",
            {"output_index": index, "item": item | empty | {"status": "in_progress"}},
        )
        if item["type"] == "message":
            yield from _part_steps(item["content"][0], at | {"content_index": 0})
        elif item["type"] == "reasoning":
            yield from _summary_steps(item["summary"][0], at | {"summary_index": 0})
        else:
            yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
            yield (
                "function_call_arguments.done",
                at | {key: item[key] for key in ("name", "arguments")},
            )
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def _part_steps(part: Json, at: Json) -> Iterator[tuple[str, dict[str, Any]]]:
    field = "refusal" if "refusal" in part else "text"
    extra: Json = {"logprobs": []} if field == "text" else {}
    yield "content_part.added", at | {"part": part | {field: ""}}
    yield f"{part['type']}.delta", at | extra | {"delta": part[field]}
    yield f"{part['type']}.done", at | extra | {field: part[field]}
    yield "content_part.done", at | {"part": part}


def _summary_steps(part: Json, at: Json) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "reasoning_summary_part.added", at | {"part": part | {"text": ""}}
    yield "reasoning_summary_text.delta", at | {"delta": part["text"]}
    yield "reasoning_summary_text.done", at | {"text": part["text"]}
    yield "reasoning_summary_part.done", at | {"part": part}
