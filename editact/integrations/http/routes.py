"""Telling from its address what a request is, and addressing a review in the same way."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from editact.integrations.http.wire import WIRES
from editact.integrations.http.wire.base import Wire

# Other APIs that ask a model for a turn: OpenAI's older one, Gemini's, Vertex's and Bedrock's.
_OTHER_MODEL_ROUTE = re.compile(
    r"(?:/completions|:(?:stream)?(?:generateContent|rawPredict)"
    r"|/(?:converse|invoke)(?:-[\w-]*stream)?)$",
    re.IGNORECASE,
)
# They describe one body, so they are left out when another is sent.
BODY_HEADERS = frozenset(
    {"content-length", "content-encoding", "transfer-encoding", "idempotency-key"}
    | {"content-md5", "content-digest", "digest"}
)


def wire_for(method: str, path: str) -> Wire | None:
    """Return the protocol of a request for a turn. Azure and gateways put more before its route."""
    if method != "POST" or "/threads/" in path:  # A thread's `/messages` is OpenAI's.
        return None
    return next((wire for wire in WIRES.values() if path.rstrip("/").endswith(wire.route)), None)


def asks_another_api(method: str, path: str) -> bool:
    """Whether a request with no `Wire` asks a model for a turn all the same."""
    return method == "POST" and bool(_OTHER_MODEL_ROUTE.search(path))


def root_for(root: str, is_azure: bool, route: str, model: str, agents_model: str) -> str:
    """Return the path before a review's route. Azure's chat route names the model in it."""
    base, deployed, _ = root.partition("/deployments/")
    if not (is_azure or deployed) or root.endswith("/v1") or (deployed and model == agents_model):
        return root
    return f"{base}/deployments/{quote(model, safe='')}" if route == "/chat/completions" else base


def is_signed(headers: Mapping[str, str]) -> bool:
    """Whether a request is authorised by a signature over its body, as on Amazon Bedrock."""
    return headers.get("authorization", "").startswith("AWS4-") or "signature-input" in headers
