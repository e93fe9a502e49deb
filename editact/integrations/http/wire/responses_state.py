"""Editing a Responses conversation that the server stores.

The server keeps the turn that it wrote, so `previous_response_id` would undo an edit. A request
that refers to stored turns is therefore only labelled. A first request does not show whether the
next one will, so its edited reply gets an id that embeds the input and the new output. If that id
comes back, it is expanded into those items. If a stream has already sent the response's id, the
call's id embeds them instead. EditAct itself stores nothing.
"""

import base64
import zlib

from editact.core import jsonio
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.formats.responses import responses_input

MAX_EMBEDDED_BYTES = 2**20
# Part of every id that EditAct writes, so that it knows them again without storing them.
ID_MARK = "editact"

_SEPARATOR = f"_{ID_MARK}_"
_OUR_ID_PREFIXES = tuple(f"{kind}_{ID_MARK}" for kind in ("msg", "fc", "ctc", "call"))


def items_of(request: Json) -> list[Json]:
    """Return a request's input items, after any that are embedded in one of its ids."""
    return _embedded_items(request) + [
        _with_short_call_id(item) for item in responses_input(request)
    ]


def stored_state_lock(request: Json, strict: bool) -> str:
    """Say why the server's stored state forbids an edit, if it does."""
    items = items_of(request)
    keys = list(filter(request.get, ("previous_response_id", "conversation", "background")))
    if any(item.get("type", item.get("role")) in ("item_reference", None) for item in items):
        keys.append("item_reference")
    if keys:
        return f"the server stores this conversation ({keys[0]}), and the judge saw only its end"
    if may_be_referenced(request) and (strict or len(jsonio.encode(items)) > MAX_EMBEDDED_BYTES):
        return "the server stores this turn; send store: false to allow an edit"
    return ""


def embed_history(request: Json, edited: Json, started: bool) -> Json:
    """Embed the conversation in an edited reply's id, for a later `previous_response_id`."""
    # A client that replays its calls would send a call's long id again with every request.
    if request.get("store") is False or (started and not may_be_referenced(request)):
        return edited
    whole = jsonio.encode(items_of(request) + edited["output"])
    if len(whole) > 2 * MAX_EMBEDDED_BYTES:
        return edited
    packed = zlib.compress(whole)
    payload = _SEPARATOR + base64.urlsafe_b64encode(packed).decode().rstrip("=")
    if not started:
        return edited | {"id": f"resp{payload}"}
    *before, call = edited["output"]
    return edited | {"output": [*before, call | {"call_id": call["call_id"] + payload}]}


def expand_ids(request: Json) -> Json:
    """Return the request with embedded items written out, and without EditAct's ids."""
    items = [_without_our_id(item) for item in items_of(request)]
    if items == responses_input(request):
        return request
    dropped = "previous_response_id" if _embedded_items(request) else None
    return {key: value for key, value in request.items() if key != dropped} | {"input": items}


def may_be_referenced(request: Json) -> bool:
    """Whether the next request may refer to this one. Clients that replay calls seldom do."""
    replays = any("call_id" in item for item in items_of(request))
    return request.get("store") is not False and not replays


def _embedded_items(request: Json) -> list[Json]:
    if not (previous := request.get("previous_response_id")):
        return []
    ids = (previous, *(item.get("call_id") or "" for item in responses_input(request)))
    payload = next((each.partition(_SEPARATOR)[2] for each in ids if _SEPARATOR in each), "")
    if not payload:
        return []
    try:
        packed = base64.urlsafe_b64decode(f"{payload}==")
        return list(jsonio.decode(zlib.decompressobj().decompress(packed, 2 * MAX_EMBEDDED_BYTES)))
    except (ValueError, zlib.error):
        raise InputError("the id of an edited response must be sent back whole") from None


def _with_short_call_id(item: Json) -> Json:
    short, separator, _ = (item.get("call_id") or "").partition(_SEPARATOR)
    return item | {"call_id": short} if separator else item


def _without_our_id(item: Json) -> Json:
    if str(item.get("id")).startswith(f"rs_{ID_MARK}"):  # The server takes only its own reasoning.
        text = "\n".join(part["text"] for part in item.get("summary") or ())
        return {"type": "message", "role": "assistant", "content": text}
    ours = str(item.get("id")).startswith(_OUR_ID_PREFIXES)
    return {key: value for key, value in item.items() if key != "id"} if ours else item
