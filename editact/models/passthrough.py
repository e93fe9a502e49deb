"""Calling the world model over the agent's own connection, during one of the agent's requests.

So the agent's key goes only where the agent sent it, and EditAct never stores it.
"""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from editact.apis import APIS
from editact.apis.base import Api, api_keys, is_signed
from editact.apis.parts import SHAPE_ERRORS
from editact.config.endpoints import is_subscription_login
from editact.config.sections.models import Endpoint
from editact.core import jsonio, tracing
from editact.core.errors import ContextOverflowError, ModelError
from editact.core.jsonio import Json
from editact.core.progress import log
from editact.core.protocols import Completion, Request
from editact.io.redaction import MASK, MIN_KEY_LENGTH, masking
from editact.models import server
from editact.models.server import RefusedError, ServerModel, prompt_was_cut, read_completion

SUBSCRIPTION = (
    "the agent uses a Claude subscription's login, with which EditAct sends no request of its own; "
    "to have steps rewritten, give world_model an API key of its own"
)
_OAUTH_BETA = re.compile(r"(?:^|,)\s*oauth-")

# A role with any of these has asked for requests of its own making.
_SHAPE_A_REQUEST = {"api", "actions", "context_tokens", "extra_body", "max_tokens", "temperature"}

# A reply's status, headers and body.
Answer = tuple[int, Mapping[str, str], bytes]
# Posts a request for the named model to a route.
Post = Callable[[str, str, bytes], Awaitable[Answer]]


@dataclass
class CallerConnection:
    """A function that posts as the agent, and the headers, API and body of the agent's request.

    Attributes:
        is_extensible: Says whether a review may add to that request.
        replies: Collects the provider's own answers to such extensions.
        is_subscription: Whether it has a Claude subscription's login, which is for Anthropic's
            programs alone.
        is_signed: Whether it is authorised by a signature over the body, as on Amazon Bedrock.
        keys: The API keys in its headers.
    """

    post: Post
    headers: Mapping[str, str]
    api: Api = APIS["chat"]
    request: Json = field(default_factory=dict)
    is_extensible: Callable[[], bool] = lambda: False
    replies: list[Json] = field(default_factory=list)
    is_subscription: bool = field(init=False)
    is_signed: bool = field(init=False)
    keys: tuple[str, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.keys, self.is_signed = api_keys(self.headers), is_signed(self.headers)
        is_oauth = _OAUTH_BETA.search(self.headers.get("anthropic-beta", ""))
        self.is_subscription = bool(is_oauth) or any(map(is_subscription_login, self.keys))


_connection: ContextVar[CallerConnection] = ContextVar("editact_caller_connection")


@contextmanager
def using_connection(connection: CallerConnection) -> Iterator[None]:
    """Use this connection and its trace in the reviews that start inside the block."""
    token = _connection.set(connection)
    try:
        with masking(connection.keys), tracing.under_caller(connection.headers):
            yield
    finally:
        _connection.reset(token)


def caller() -> CallerConnection:
    """Return the connection of the agent's request that is being served."""
    return _connection.get()


def credential_id(endpoint: Endpoint) -> int | None:
    """Hash the caller's API keys, to key the circuit breaker. None if they are not used."""
    return hash(caller().keys) if endpoint.borrows_key else None


class PassthroughModel(ServerModel):
    """A model on the agent's own server. The agent's own model reads the agent's cached request.

    With `follows_agent`, it is asked in the API of the agent's request unless `api` is set.
    """

    def __init__(self, endpoint: Endpoint, follows_agent: bool) -> None:
        super().__init__(endpoint)
        self._follows_agent = follows_agent and not endpoint.api

    def extended(self, request: Request) -> Json | None:
        """Return the agent's request with the extension or prefill added, if that can stand in."""
        agent = caller()
        sent, is_shaped = agent.request, _SHAPE_A_REQUEST & self._endpoint.model_fields_set
        is_usable = sent.get("model") == self._endpoint.model and agent.is_extensible()
        if not ((request.extension or request.prefill) and is_usable) or is_shaped:
            return None
        try:
            if request.prefill:
                body = agent.api.prefilled(sent, request)
            else:
                body = agent.api.extended(sent, request.extension)
        except SHAPE_ERRORS:
            return None
        return body and _at_least(body, request.min_temperature)

    @property
    def extends(self) -> bool:
        """Whether it is asked by adding to the agent's own request."""
        return self.extended(Request(messages=[], extension="?")) is not None

    async def prepare(self) -> None:
        """Check nothing: the agent's own request has shown that the server works."""

    def _api(self) -> Api:
        return caller().api if self._follows_agent else super()._api()

    def _shaped(self) -> Endpoint:
        agent, own = caller(), self._endpoint
        fields = agent.api.demanded_fields(agent.request, agent.headers)
        if self._api() is not agent.api:
            return own
        for name, value in own.extra_body.items():
            both = isinstance(value, dict) and isinstance(fields.get(name), dict)
            fields[name] = fields[name] | value if both else value
        return own.model_copy(update={"extra_body": fields})

    async def _attempt(self, request: Request) -> Completion:
        if body := self.extended(request):
            try:
                reply = await self._post(caller().api, jsonio.encode(body))
            except (RefusedError, ContextOverflowError) as error:
                if isinstance(error, RefusedError) and error.status not in (400, 413, 422):
                    raise
                log.info("sending a transcript, not the agent's request, because %s", error)
            else:
                if not prompt_was_cut(request, completion := _read_as_agents(reply, request)):
                    return completion
        return await super()._attempt(request)

    async def _send(self, method: str, route: str, body: bytes | None) -> bytes:
        if (agent := caller()).is_subscription:
            raise ModelError(SUBSCRIPTION)
        try:
            model = self._endpoint.model or ""
            status, headers, content = await agent.post(model, route, body or b"")
        except ModelError:
            raise
        except Exception as error:  # Each HTTP library has errors of its own.
            raise server.unreachable(self._url, error) from None
        for key in agent.keys:  # Servers quote a key that they refuse.
            if len(key) >= MIN_KEY_LENGTH:
                content = content.replace(key.encode(errors="replace"), MASK.encode())
        if status != 200:
            raise server.failure(self._url, status, content, headers)
        return content


class RepeatingModel(ServerModel):
    """Sends the agent's own request again, with any `extension` added, over its own connection."""

    async def _attempt(self, request: Request) -> Completion:
        agent = caller()
        api, sent = agent.api, agent.request
        body = api.extended(sent, request.extension) if request.extension else sent
        if body is None or sent.get("conversation"):
            raise ModelError("this strategy cannot send a request like the agent's again")
        once = {key: body[key] for key in body if key not in ("n", "stream", "stream_options")}
        encoded = jsonio.encode(_at_least(once, request.min_temperature))
        return _read_as_agents(await self._post(api, encoded), request)


def _read_as_agents(reply: Any, request: Request) -> Completion:
    """Read the reply to a request like the agent's. An edit may need what the provider wrote."""
    agent = caller()
    completion = read_completion(agent.api, reply, request, None)
    if not completion.message.calls:
        return completion
    agent.replies.append(reply)
    return read_completion(agent.api, agent.api.renamed(reply, agent.request), request, None)


def _at_least(body: Json, temperature: float) -> Json:
    if not isinstance(body.get("temperature"), int | float):
        return body
    return body | {"temperature": max(body["temperature"], temperature)}
