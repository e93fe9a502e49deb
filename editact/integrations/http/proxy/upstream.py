"""HTTP to the upstream. It retries nothing, follows no redirect and keeps no cookie."""

import asyncio
from collections.abc import Iterable
from urllib.parse import urlsplit
from urllib.request import getproxies

import aiohttp
from yarl import URL

from editact.core.concurrency import PerLoop, in_background
from editact.integrations.http.routes import BODY_HEADERS
from editact.models.passthrough import Answer

CONNECT_TIMEOUT_SEC = 10
Headers = list[tuple[str, str]]

# These describe one hop or one encoding of the body, and are written anew for the next.
_HOP_HEADERS = {
    *("accept-encoding", "connection", "content-encoding", "content-length", "date", "expect"),
    *("host", "keep-alive", "proxy-authenticate", "proxy-authorization", "server", "te"),
    *("trailer", "transfer-encoding", "upgrade"),
}


class Upstream:
    """The connections to the servers that the agent would otherwise talk to."""

    def __init__(self) -> None:
        self._sessions = PerLoop(_session, aiohttp.ClientSession.close)
        self._closed = False

    async def send(
        self, method: str, address: str, headers: Headers, body: bytes
    ) -> aiohttp.ClientResponse:
        """Send a request, and return as soon as the status is known."""
        if self._closed:  # A late retry in the background would open a session that nobody closes.
            raise aiohttp.ClientConnectionError("the proxy has shut down")
        session = await self._sessions.get()
        url = URL(address, encoded=True)
        return await session.request(
            method, url, headers=headers, data=body or None, allow_redirects=False
        )

    async def close(self) -> None:
        """Close the sessions of the server's event loop and of the background one."""
        self._closed = True
        await self._sessions.release()
        await asyncio.wrap_future(in_background(self._sessions.release()))

    async def post_as(self, headers: Headers, address: str, body: bytes) -> Answer:
        """Post a request of our own, with all of a client's headers but those about its body."""
        sent = [(n, v) for n, v in headers if n not in BODY_HEADERS and n != "content-type"]
        given = dict(sent)
        is_anthropics = urlsplit(address).path.endswith("/messages")
        if "x-api-key" in given and "authorization" not in given and not is_anthropics:
            sent.append(("authorization", f"Bearer {given['x-api-key']}"))
        sent.append(("content-type", "application/json"))
        async with await self.send("POST", address, sent, body) as reply:
            return reply.status, reply.headers, await reply.read()


def read_headers(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Decode headers, with their names in lower case.

    A value may be in either encoding, and an outcome's JSON must name the same conversation.
    """
    headers = []
    for name, value in raw:
        try:
            text = value.decode()
        except UnicodeError:
            text = value.decode("latin-1")
        headers.append((name.decode("latin-1").lower(), text))
    return headers


def forwarded_headers(headers: Headers) -> Headers:
    """Drop the headers that describe one hop, and EditAct's own."""
    return [(n, v) for n, v in headers if n not in _HOP_HEADERS and not n.startswith("x-editact-")]


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_TIMEOUT_SEC),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Content-Type",),
        # Looking for a proxy costs a thread hop on each request, so do it only if one is set.
        trust_env=bool(getproxies().keys() & {"http", "https"}),
    )
