"""HTTP to the upstream. It retries nothing, follows no redirect and keeps no cookie."""

import asyncio
from collections.abc import Iterable, Mapping
from urllib.request import getproxies

import aiohttp
from yarl import URL

from editact.core.concurrency import PerLoop, in_background

CONNECT_TIMEOUT_SEC = 10
Headers = list[tuple[str, str]]

# These describe one hop or one encoding of the body, and are written anew for the next.
_NOT_PASSED_ON = {
    *("accept-encoding", "connection", "content-encoding", "content-length", "date", "expect"),
    *("host", "keep-alive", "proxy-authenticate", "proxy-authorization", "server", "te"),
    *("trailer", "transfer-encoding", "upgrade"),
}
_CREDENTIALS = {"authorization", "x-api-key", "api-key", "openai-organization", "openai-project"}


class Upstream:
    """The server that the agent would otherwise talk to."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._sessions = PerLoop(_session, aiohttp.ClientSession.close)

    async def send(
        self, method: str, target: str, headers: Headers, body: bytes
    ) -> aiohttp.ClientResponse:
        """Send a request, and return as soon as the status is known. `target` follows `/v1`."""
        session = await self._sessions.get()
        url = URL(self.url + target, encoded=True)
        return await session.request(
            method, url, headers=headers, data=body or None, allow_redirects=False
        )

    async def close(self) -> None:
        """Close the connections that observed reviews opened. The server's loop closes its own."""
        await asyncio.wrap_future(in_background(self._sessions.release()))

    async def chat_as(self, headers: Headers, body: bytes) -> tuple[int, Mapping[str, str], bytes]:
        """Post a chat request of our own, with the credentials among a client's headers."""
        given = {name: value for name, value in headers if name in _CREDENTIALS}
        if "x-api-key" in given:
            given.setdefault("authorization", f"Bearer {given['x-api-key']}")
        sent = [*given.items(), ("content-type", "application/json")]
        async with await self.send("POST", "/chat/completions", sent, body) as reply:
            return reply.status, reply.headers, await reply.read()


def passed_on(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Keep the headers that belong to the message, and none of ours."""
    named = ((name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in headers)
    return [(n, v) for n, v in named if n not in _NOT_PASSED_ON and not n.startswith("x-editact-")]


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_TIMEOUT_SEC),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Content-Type",),
        # Looking for a proxy costs a thread hop on each request, so do it only if one is set.
        trust_env=bool(getproxies().keys() & {"http", "https"}),
    )
