"""HTTP to a model's server. It retries nothing."""

import os
from typing import Any

import httpx2

from editact.config.endpoints import OPENAI_URL
from editact.config.sections.models import Endpoint
from editact.core.concurrency import PerLoop
from editact.core.errors import ModelError
from editact.core.tls import tls_context
from editact.core.tracing import trace_headers
from editact.models.apis.base import Api
from editact.models.failures import failure, unreachable
from editact.models.replies import read_body
from editact.models.server import default_api

CONNECT_TIMEOUT_SEC = 10
MAX_CONNECTIONS = 1000


class Transport:
    """A `Connection` that posts encoded bytes. OpenAI's SDK would double a request's overhead."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.base_url or OPENAI_URL
        self._clients = PerLoop(self._connect, httpx2.AsyncClient.aclose)
        is_default = self._url == (os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        self._headers = _openai_headers() if is_default else {}
        self._headers |= {"content-type": "application/json", "user-agent": "editact"}
        key = endpoint.api_key.get_secret_value() if endpoint.api_key else None
        self._api = default_api(endpoint)
        self._headers |= self._api.key_headers(key, self._url)

    async def post(self, api: Api, body: bytes) -> Any:
        return read_body(self._url, await self._send("POST", api.route, body), api.assembler())

    async def models(self) -> Any:
        return read_body(self._url, await self._send("GET", "/models", None), self._api.assembler())

    async def _send(self, method: str, route: str, body: bytes | None) -> bytes:
        try:
            client = await self._clients.get()
            reply = await client.request(
                method, self._url + route, content=body, headers=trace_headers()
            )
        except httpx2.RequestError as error:
            raise unreachable(self._url, error) from None
        except ImportError as error:  # A SOCKS proxy in the environment needs another package.
            raise ModelError(f"cannot connect to {self._url}: {error}") from None
        if not reply.is_success:
            raise failure(self._url, reply.status_code, reply.content, reply.headers)
        return reply.content

    def _connect(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._headers,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SEC),
            limits=httpx2.Limits(max_connections=MAX_CONNECTIONS, max_keepalive_connections=100),
            follow_redirects=True,
            verify=tls_context(),
        )


def _openai_headers() -> dict[str, str]:
    """Return what OpenAI's SDK takes from the environment, for the server that it is meant for."""
    named = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
    headers = {name: os.environ.get(variable, "") for name, variable in named.items()}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        name, _, value = line.partition(":")
        headers[name.strip().lower()] = value.strip()
    return {name: value for name, value in headers.items() if name and value}
