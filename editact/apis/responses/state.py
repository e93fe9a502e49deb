"""Editing a Responses conversation that the server stores.

The server keeps the turn that it wrote, so `previous_response_id` would undo an edit. A request
that refers to stored turns is therefore only labelled. A first request does not show whether the
next one will, so its edited reply gets an id that embeds the input and the new output, encrypted.
If that id comes back, it is expanded into those items. If a stream has already sent the response's
id, the call's id embeds them instead. EditAct stores no conversation.
"""

import base64
import functools
import hmac
import secrets
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import platformdirs

from editact.apis.base import AgentRequest, api_keys
from editact.apis.responses.convert import responses_input
from editact.core import jsonio
from editact.core.errors import InputError
from editact.core.jsonio import Json, without
from editact.io.files import create_whole, make_folder

if TYPE_CHECKING:  # It is imported on first use, which most programs never reach.
    from nacl.secret import SecretBox

MAX_EMBEDDED_BYTES = 2**20
# Part of every id that EditAct writes, so that it knows them again without storing them.
ID_MARK = "editact"

# A shorter API key, such as a local server's `EMPTY`, could be guessed.
_MIN_SECRET_LENGTH = 24
_SEPARATOR = f"_{ID_MARK}_"
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc"}
_OUR_ID_PREFIXES = tuple(f"{kind}_{ID_MARK}" for kind in (*_ID_PREFIXES.values(), "call"))


def own_item(kind: str, **fields: Any) -> Json:
    """Make an item whose id says that the server does not have it."""
    item_id = f"{_ID_PREFIXES.get(kind, 'call')}_{ID_MARK}{secrets.token_hex(12)}"
    return {"type": kind, "id": item_id, "status": "completed", **fields}


def own_message(part: Json) -> Json:
    """Make such an item for an assistant's message."""
    return own_item("message", role="assistant", content=[part])


def items_of(request: AgentRequest) -> list[Json]:
    """Return a request's input items, after any that are embedded in one of its ids."""
    return request.derive(_read_items)


def _read_items(request: AgentRequest) -> list[Json]:
    return _embedded_items(request) + [
        _with_short_call_id(item) for item in responses_input(request.body)
    ]


def stored_state_lock(request: AgentRequest, strict: bool) -> str:
    """Say why the server's stored state forbids an edit, if it does."""
    items = items_of(request)
    keys = list(filter(request.body.get, ("previous_response_id", "conversation", "background")))
    if any(item.get("type", item.get("role")) in ("item_reference", None) for item in items):
        keys.append("item_reference")
    if keys:
        return f"the server stores this conversation ({keys[0]}), and the judge saw only its end"
    # Vercel's SDK sends stored items back by their ids alone, and the server would lack ours.
    only_labels = strict or "ai-sdk/" in request.headers.get("user-agent", "")
    sizes = accumulate(len(jsonio.encode(item)) for item in items)
    if may_be_referenced(request) and (only_labels or any(n > MAX_EMBEDDED_BYTES for n in sizes)):
        return "the server stores this turn; send store: false to allow an edit"
    return ""


def embed_history(request: AgentRequest, edited: Json, started: bool) -> Json:
    """Embed the conversation in an edited reply's id, for a later `previous_response_id`."""
    # A client that has replayed its history to answer a call will replay this call's id too.
    answers_a_call = any("call_id" in item for item in responses_input(request.body)[-1:])
    if not may_be_referenced(request) or (started and answers_a_call):
        return edited
    whole = jsonio.encode(items_of(request) + edited["output"])
    # Compressed, its length would tell a user which of their guesses the prompt holds.
    payload = _SEPARATOR + base64.urlsafe_b64encode(_cipher(request).encrypt(whole)).decode()
    payload = payload.rstrip("=")
    if not started:
        return edited | {"id": f"resp{payload}"}
    *before, call = edited["output"]
    return edited | {"output": [*before, call | {"call_id": call["call_id"] + payload}]}


def expand_ids(request: AgentRequest) -> Json:
    """Return the request with embedded items written out, and without EditAct's ids."""
    # The server takes only its own reasoning, and a saved session may hold some of EditAct's.
    own = (item for item in items_of(request) if not str(item.get("id")).startswith("rs_editact"))
    items = [without(i, "id") if str(i.get("id")).startswith(_OUR_ID_PREFIXES) else i for i in own]
    if items == responses_input(request.body):
        return request.body
    dropped = ["previous_response_id"] if _embedded_items(request) else []
    return without(request.body, *dropped) | {"input": items}


def may_be_referenced(request: AgentRequest) -> bool:
    """Whether the next request may refer to this one. Codex's never does, stored or not."""
    is_codex = request.headers.get("originator", "").startswith("codex")
    return request.body.get("store") is not False and not is_codex


def _embedded_items(request: AgentRequest) -> list[Json]:
    if not (previous := request.body.get("previous_response_id")):
        return []
    ids = (previous, *(item.get("call_id") or "" for item in responses_input(request.body)))
    payload = next((each.partition(_SEPARATOR)[2] for each in ids if _SEPARATOR in each), "")
    if not payload:
        return []
    from nacl.exceptions import CryptoError

    try:
        sealed = base64.urlsafe_b64decode(payload + "=" * (-len(payload) % 4))
        return list(jsonio.decode(_cipher(request).decrypt(sealed)))
    except (CryptoError, ValueError):
        problem = "the id of an edited response must be sent back whole, with the same API key"
        raise InputError(problem) from None


def _cipher(request: AgentRequest) -> "SecretBox":
    """Derive a key from the caller's, which each copy of the proxy sees. A JWT soon changes."""
    from nacl.secret import SecretBox

    given = api_keys(request.headers)
    keys = (k for k in given if len(k) >= _MIN_SECRET_LENGTH and not k.startswith("eyJ"))
    secret = next(keys, "").encode(errors="replace") or _own_secret()
    return SecretBox(hmac.digest(secret, b"editact response id", "sha256"))


@functools.cache
def _own_secret() -> bytes:
    """Return this user's secret, or one for this process alone if it cannot be stored."""
    path, secret = platformdirs.user_data_path("editact") / "id.key", secrets.token_bytes(32)
    with suppress(OSError):
        make_folder(path.parent)
        create_whole(path, secret)
    with suppress(OSError):
        secret = path.read_bytes() or secret
    return secret


def _with_short_call_id(item: Json) -> Json:
    short, separator, _ = (item.get("call_id") or "").partition(_SEPARATOR)
    return item | {"call_id": short} if separator else item
