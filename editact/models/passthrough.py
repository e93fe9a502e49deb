"""Calling the world model over the agent's own connection, during one of the agent's requests.

So the agent's key goes only where the agent sent it, and EditAct never stores it.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from pydantic import SecretStr

from editact.config.settings import Endpoint
from editact.io.redaction import MASK, MIN_KEY_LENGTH
from editact.models.failures import failure, unreachable
from editact.models.replies import read_body

# A placeholder for the agent's key. A role that inherits it uses the agent's connection.
KEY = SecretStr("<caller>")

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")

# Posts a chat request for the named model, and returns the reply's status, headers and body.
Post = Callable[[str, bytes], Awaitable[tuple[int, Mapping[str, str], bytes]]]


class CallerConnection(NamedTuple):
    """A function that posts as the agent, and the headers of the agent's request."""

    post: Post
    headers: Mapping[str, str]

    @property
    def keys(self) -> tuple[str, ...]:
        """The API keys in the headers."""
        values = (self.headers.get(name, "").split() for name in _KEY_HEADERS)
        return tuple(words[-1] for words in values if words)


_connection: ContextVar[CallerConnection] = ContextVar("editact_caller_connection")


@contextmanager
def using_connection(connection: CallerConnection) -> Iterator[None]:
    """Use this connection in the reviews that start inside the block."""
    token = _connection.set(connection)
    try:
        yield
    finally:
        _connection.reset(token)


def credential_id(endpoint: Endpoint) -> int | None:
    """Hash the caller's API keys, to key the circuit breaker. None if they are not used."""
    return hash(_connection.get().keys) if endpoint.api_key == KEY else None


class PassthroughTransport:
    """A `Connection` that uses the current `CallerConnection`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self._model = endpoint.base_url or "", endpoint.model or ""

    async def chat(self, body: bytes) -> Any:
        connection = _connection.get()
        try:
            status, headers, content = await connection.post(self._model, body)
        except Exception as error:  # Each HTTP library has errors of its own.
            raise unreachable(self._url, error) from None
        for key in connection.keys:  # Servers quote a key that they refuse.
            if len(key) >= MIN_KEY_LENGTH:
                content = content.replace(key.encode(errors="replace"), MASK.encode())
        if status != 200:
            raise failure(self._url, status, content, headers)
        return read_body(self._url, headers, content)

    async def models(self) -> Any:
        """List nothing: the agent's own request has shown that the server works."""
        return None
