"""What holds a user's own agent to its budget, and notes whose fault a failure is."""

from typing import Any

import httpx2
import openai

from editact.config.settings import Budget, Endpoint
from editact.core.errors import ModelError, SandboxError
from editact.core.jsonio import Json
from editact.core.protocols import Sandbox
from editact.core.usage import Usage
from editact.loop.budget import spent
from editact.loop.state import State
from editact.models.role import priced
from editact.records.writer import RunWriter


class _Stopped(BaseException):
    """Not an `Exception`, so that an agent's own retries cannot swallow it."""


class BudgetGuard:
    """Stands between the agent and its model and sandbox, since a thread cannot be killed."""

    def __init__(
        self, sandbox: Sandbox, budget: Budget, record: RunWriter, endpoint: Endpoint
    ) -> None:
        self._sandbox, self._budget, self._record, self.endpoint = sandbox, budget, record, endpoint
        self.status: str | None = None
        self.fault: ModelError | SandboxError | None = None
        self._closed = False

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._sandbox, name)
        if name in ("start", "close"):
            return lambda: None  # The verifier still needs it.

        def guarded(*arguments: Any, **options: Any) -> Any:
            if self._closed:
                raise _Stopped
            try:
                return found(*arguments, **options)
            except SandboxError as error:
                self.fault = error
                raise

        return guarded if callable(found) else found

    def close(self) -> None:
        """Let nothing more through."""
        self._closed = True
        if interrupt := getattr(self._sandbox, "interrupt", None):
            interrupt()

    def usage(self) -> dict[str, Usage]:
        """Return what each role has used."""
        used = self._record.run.usage
        return used | {"actor": priced(used.get("actor", Usage()), self.endpoint.price)}

    def client(self) -> openai.OpenAI:
        """Connect to the actor's server."""
        hooks: Any = {"request": [self._before], "response": [self._after]}
        return openai.OpenAI(**self._options(), http_client=httpx2.Client(event_hooks=hooks))

    def async_client(self) -> openai.AsyncOpenAI:
        """Connect to the actor's server."""

        async def before(request: httpx2.Request) -> None:
            self._before(request)

        async def after(response: httpx2.Response) -> None:
            self._after(response)

        http = httpx2.AsyncClient(event_hooks={"request": [before], "response": [after]})
        return openai.AsyncOpenAI(**self._options(), http_client=http)

    def _options(self) -> Json:
        endpoint = self.endpoint
        return {
            "base_url": endpoint.base_url,
            "api_key": endpoint.api_key.get_secret_value() if endpoint.api_key else "none",
            "timeout": endpoint.timeout_sec,
            "max_retries": endpoint.retries,
        }

    def _before(self, request: httpx2.Request) -> None:
        usage = {role: used.model_dump() for role, used in self.usage().items()}
        self.status = spent(
            self._budget, State(steps=self._record.run.steps, seconds=0, usage=usage)
        )
        if self._closed or self.status:
            raise _Stopped
        self.fault = ModelError(f"{self.endpoint.base_url} gave no answer")

    def _after(self, response: httpx2.Response) -> None:
        code = response.status_code
        # A first request cannot be too long, so if it is refused, the server is set up wrongly.
        down = code >= 400 and (code not in (400, 413, 422) or not self._record.run.steps)
        self.fault = ModelError(f"{self.endpoint.base_url} answered {code}") if down else None
