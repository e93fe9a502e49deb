"""What a request's route and headers say: its API, its conversation, and where a review goes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from editact.apis import APIS
from editact.apis.base import AgentRequest, Api, is_signed
from editact.apis.corrections import MARK
from editact.apis.parts import SHAPE_ERRORS
from editact.core import jsonio
from editact.core.jsonio import Json

CONVERSATION_HEADER = "x-editact-conversation"
# Ours, Claude Code's, then Codex's. A session's id comes first, since its subagents share it.
_ID_HEADERS = (
    *(CONVERSATION_HEADER, "x-claude-code-session-id"),
    *("session-id", "x-codex-parent-thread-id", "thread-id"),
)
# Other APIs that ask a model for a turn: OpenAI's older one, Gemini's, Vertex's and Bedrock's.
_OTHER_MODEL_ROUTE = re.compile(
    r"(?:/completions|:(?:stream)?(?:generateContent|rawPredict)"
    r"|/(?:converse|invoke)(?:-[\w-]*stream)?)$",
    re.IGNORECASE,
)
# Headers that mark a request which is not the agent's own turn, and the values that do so.
_SIDE_HEADERS = {
    "x-claude-code-request-class": "auxiliary|compaction",
    "x-claude-code-auxiliary-type": ".+",
    "x-claude-code-compaction": ".+",
    "x-cc-compaction-request": ".+",
    "x-openai-subagent": "guardian.*|compact|memory.*",
    "x-openai-memgen-request": "true",
}
_CODEX_METADATA = "x-codex-turn-metadata"
_CODEX_SIDE_THREAD = re.compile("guardian.*|memory.*|thread_title")
# They describe one body, so they are left out when another is sent.
BODY_HEADERS = frozenset(
    {"content-length", "content-encoding", "transfer-encoding", "idempotency-key"}
    | {"content-md5", "content-digest", "digest"}
)


def api_for(method: str, path: str) -> Api | None:
    """Return the API of a request for a turn. Azure and gateways put more before its route."""
    if method != "POST" or "/threads/" in path:  # A thread's `/messages` is OpenAI's.
        return None
    return next((api for api in APIS.values() if path.rstrip("/").endswith(api.route)), None)


def asks_another_api(method: str, path: str) -> bool:
    """Whether a request to no known API asks a model for a turn all the same."""
    return method == "POST" and bool(_OTHER_MODEL_ROUTE.search(path))


def is_side_request(body: Json, headers: Mapping[str, str]) -> bool:
    """Whether a request's headers or fields say that it is for a summary, an approval or such."""
    given = body.get("client_metadata") or {}  # Codex repeats its headers here.
    for name, values in _SIDE_HEADERS.items():
        if (said := headers.get(name) or given.get(name)) and re.fullmatch(values, said):
            return True
    turn: Json = {}
    if metadata := given.get(_CODEX_METADATA) or headers.get(_CODEX_METADATA):
        with suppress(ValueError, TypeError):
            turn = dict(jsonio.decode(metadata))
    source = str(turn.get("thread_source") or "")
    items = body["input"] if isinstance(body.get("input"), list) else []
    return bool(
        turn.get("request_kind", "turn") != "turn"
        or (source and _CODEX_SIDE_THREAD.fullmatch(source))
        or (source == "system" and (body.get("text") or {}).get("format"))  # A recap.
        or body.get("compaction")
        or (body.get("prompt_cache_options") or {}).get("prewarm")
        or any(item.get("type") == "compaction_trigger" for item in items)
    )


def unreviewed_body(path: str, body: bytes, headers: Mapping[str, str], upstream: str) -> bytes:
    """Return what to send for a request that gets no review, such as one to count tokens.

    If it holds a history, that must be the one which the model reads in the agent's own turns.
    """
    for api in APIS.values():
        routes = tuple(api.route + each for each in ("", *api.side_routes))
        if path.rstrip("/").endswith(routes) and MARK.encode() in body and not is_signed(headers):
            with suppress(*SHAPE_ERRORS):
                kept = api.without_rejected(jsonio.decode(body))
                request = AgentRequest(body=kept, headers=headers)
                return jsonio.encode(api.upstream_request(request, upstream))
    return body


def review_path(api: Api, path: str, query: str, route: str, model: str, agents_model: str) -> str:
    """Return the path of a review, given the agent's. Azure's chat route may name the model."""
    root = path.rstrip("/").removesuffix(api.route)
    base, deployed, _ = root.partition("/deployments/")
    may_need_deployment = "api-version=" in query and route != api.route
    if root.endswith("/v1") or (model == agents_model if deployed else not may_need_deployment):
        return root + route
    deployment = f"/deployments/{quote(model, safe='')}" if route == "/chat/completions" else ""
    return base + deployment + route


def conversation_in(headers: Mapping[str, str]) -> str | None:
    """Return the id that a request's headers give its conversation."""
    return next(filter(None, map(headers.get, _ID_HEADERS)), None)
