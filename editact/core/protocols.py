"""The five parts that a user can replace. A class needs the methods, and no base class."""

from collections.abc import Awaitable
from typing import Protocol, runtime_checkable

from pydantic import SkipValidation

from editact.core.decisions import Revision, Step, Verdict
from editact.core.jsonio import Json
from editact.core.messages import Frozen, Message, ToolSpec
from editact.core.usage import Usage

# The `min_temperature` of a further try.
RETRY_TEMPERATURE = 0.7


class Request(Frozen):
    """A question to a model. Sampling values are defaults, which the endpoint's settings beat.

    A model in this process ignores `temperature`.

    Attributes:
        prefill: Text that the reply should start with. A model may ignore it. One that does not
            returns what it wrote after it.
        min_temperature: Set for a further try, which must be able to differ from the first. It
            beats a lower temperature in the settings.
    """

    messages: SkipValidation[list[Message]]
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: str | Json | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_logprobs: int | None = None
    prefill: str = ""
    min_temperature: float = 0


class Completion(Frozen):
    """A model's reply. `cut` says that it hit the token cap.

    `top_logprobs` holds the likeliest first tokens, where they were asked for and given.
    """

    message: Message
    usage: Usage = Usage(calls=1)
    cut: bool = False
    top_logprobs: dict[str, float] | None = None


class CommandResult(Frozen):
    """What a shell command did. `notice` is what the sandbox adds, such as a restart."""

    output: str
    exit_code: int | None
    timed_out: bool = False
    notice: str = ""


class Model(Protocol):
    """A language model."""

    async def complete(self, request: Request) -> Completion:
        """Answer, or raise `ModelError`."""


class Judge(Protocol):
    """Labels a proposed step. The method may be plain or async."""

    def judge(self, step: Step, call: int | None) -> Verdict | Awaitable[Verdict]:
        """Label `step.proposal.calls[call]`, or the whole turn where `call` is `None`."""


class Reviser(Protocol):
    """Rewrites a noisy step. The method may be plain or async."""

    def revise(self, step: Step) -> Revision | Awaitable[Revision]:
        """Write the turn that the actor should have taken."""


class Tool(Protocol):
    """Something that the actor can call. The method may be plain or async."""

    @property
    def spec(self) -> ToolSpec:
        """The name and schema that the actor sees."""

    def run(self, arguments: Json) -> str | Awaitable[str]:
        """Act, and return the observation. An exception's text becomes the observation."""


class Sandbox(Protocol):
    """Where commands run. Its methods block."""

    def start(self) -> None:
        """Get ready, or raise `SandboxError`."""

    def run(self, command: str, timeout_sec: float | None = None) -> CommandResult:
        """Run a command in the one shell that lives through the run."""

    def read_file(self, path: str) -> bytes:
        """Return a file's bytes, or raise `OSError`. A relative path starts at the shell's cwd."""

    def write_file(self, path: str, data: bytes) -> None:
        """Write a file, making its folder, or raise `OSError`."""

    def close(self) -> None:
        """End all that was started. It may be called twice, and from another thread."""


@runtime_checkable
class PreparableModel(Protocol):
    """Optional for a `Model`: work to do once, before its first request."""

    async def prepare(self) -> int | None:
        """Check the server or load the weights, and return the context size in tokens if known."""


@runtime_checkable
class NamedSandbox(Protocol):
    """Optional for a `Sandbox`: the name that a run's record gives it."""

    kind: str


@runtime_checkable
class InterruptibleSandbox(Protocol):
    """Optional for a `Sandbox`: stopping a command when the run is cancelled."""

    def interrupt(self) -> None:
        """Make the running command time out now. It is called from another thread."""


@runtime_checkable
class MultiUserSandbox(Protocol):
    """Optional for a `Sandbox`: running a task's set-up and tests as another user."""

    def run_as(self, user: str, command: str, timeout_sec: float) -> CommandResult:
        """Run a command as `user`, outside the agent's shell."""


@runtime_checkable
class RenewableSandbox(Protocol):
    """Optional for a `Sandbox`: giving the verifier a shell that the agent has not changed."""

    def renew_shell(self) -> None:
        """Replace the shell with a new one. Background jobs keep running."""
