"""Edits, where the Responses server stores the conversation.

The server keeps the turn that it wrote, so `previous_response_id` would undo an edit. A request
that leans on stored turns is only labelled. A first request cannot show whether the next one will.
So its edited reply gets an id that itself holds the input and the new output, and is spelled out
again if it comes back. Where a slow stream has already told the response's id, the call's id holds
them instead. That needs no memory here.
"""

import base64
import zlib

from editact.core import jsonio
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.formats.responses import responses_input
from editact.integrations.http.wire.base import OURS

MAX_CARRIED_BYTES = 2**20

_CARRIES = f"_{OURS}_"
_OUR_ITEMS = (f"msg_{OURS}", f"fc_{OURS}")


def items_of(request: Json) -> list[Json]:
    """Return a request's input as items, with those that an id of ours carries in front."""
    return _carried(request) + [_with_short_call_id(item) for item in responses_input(request)]


def locked(request: Json, cautious: bool) -> str:
    """Say why the server's stored state forbids an edit, if it does."""
    items = items_of(request)
    leaning = [
        key for key in ("previous_response_id", "conversation", "background") if request.get(key)
    ]
    leaning += [
        "item_reference"
        for item in items
        if item.get("type", item.get("role")) in ("item_reference", None)
    ]
    if leaning:
        return f"the server stores this conversation ({leaning[0]}), and the judge saw only its end"
    if may_be_recalled(request) and (cautious or len(jsonio.encode(items)) > MAX_CARRIED_BYTES):
        return "the server stores this turn; send store: false to allow an edit"
    return ""


def carrying(request: Json, edited: Json, opened: bool) -> Json:
    """Give an edited reply the id that a later `previous_response_id` will need."""
    # A client that replays its calls would send a call's long id again with every request.
    if request.get("store") is False or (opened and not may_be_recalled(request)):
        return edited
    whole = jsonio.encode(items_of(request) + edited["output"])
    if len(whole) > 2 * MAX_CARRIED_BYTES:
        return edited
    packed = zlib.compress(whole)
    load = _CARRIES + base64.urlsafe_b64encode(packed).decode().rstrip("=")
    if not opened:
        return edited | {"id": f"resp{load}"}
    *before, call = edited["output"]
    return edited | {"output": [*before, call | {"call_id": call["call_id"] + load}]}


def spelled_out(request: Json) -> Json:
    """Return the request with no id that the server never gave."""
    items = [_without_our_id(item) for item in items_of(request)]
    if items == responses_input(request):
        return request
    dropped = "previous_response_id" if _carried(request) else None
    return {key: value for key, value in request.items() if key != dropped} | {"input": items}


def may_be_recalled(request: Json) -> bool:
    """Whether the next request may well lean on this one. Clients that replay calls seldom do."""
    replays = any("call_id" in item for item in items_of(request))
    return request.get("store") is not False and not replays


def _carried(request: Json) -> list[Json]:
    if not (previous := request.get("previous_response_id")):
        return []
    ids = (previous, *(item.get("call_id") or "" for item in responses_input(request)))
    if not (load := next((each.partition(_CARRIES)[2] for each in ids if _CARRIES in each), "")):
        return []
    try:
        packed = base64.urlsafe_b64decode(f"{load}==")
        return list(jsonio.decode(zlib.decompressobj().decompress(packed, 2 * MAX_CARRIED_BYTES)))
    except (ValueError, zlib.error):
        raise InputError("the id of an edited response must be sent back whole") from None


def _with_short_call_id(item: Json) -> Json:
    short, carries, _ = (item.get("call_id") or "").partition(_CARRIES)
    return item | {"call_id": short} if carries else item


def _without_our_id(item: Json) -> Json:
    if str(item.get("id")).startswith(f"rs_{OURS}"):  # The server takes only its own reasoning.
        text = "\n".join(part["text"] for part in item.get("summary") or ())
        return {"type": "message", "role": "assistant", "content": text}
    ours = str(item.get("id")).startswith(_OUR_ITEMS)
    return {key: value for key, value in item.items() if key != "id"} if ours else item
