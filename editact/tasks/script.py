"""A task's scripts, and the interface through which a verifier runs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from editact.core.protocols import CommandResult, Sandbox
from editact.tasks.digests import digested_as

SCRIPT_TIMEOUT_SEC = 600.0
SHOWN_CHARACTERS = 300


@digested_as("Script", "code program")
@dataclass(frozen=True)
class Script:
    """Code, and the interpreter that runs it. The default is bash, or else `sh`."""

    code: str
    program: str = ""


class ScriptResult(NamedTuple):
    """A script's exit code, which is None after a timeout, and its output."""

    code: int | None
    stdout: str
    stderr: str

    @property
    def log(self) -> str:
        return f"{self.stdout}\n{self.stderr}".strip()

    @property
    def ending(self) -> str:
        """One line for an error message, such as `exited with 1: no such file`."""
        how = "timed out" if self.code is None else f"exited with {self.code}"
        output = " ".join(self.log.split())[-SHOWN_CHARACTERS:]
        return f"{how}: {output}" if output else how


class VerifierSandbox(Protocol):
    """The part of `TaskSandbox` that a verifier may use."""

    sandbox: Sandbox

    def run(
        self,
        script: Script,
        arguments: Sequence[str] = ...,
        variables: Mapping[str, str] | None = ...,
        *,
        user: str | None = ...,
        timeout_sec: float = ...,
    ) -> ScriptResult: ...

    def command(self, command: str, user: str | None = ...) -> CommandResult: ...

    def put(self, archive: bytes, folder: str, user: str | None = ...) -> None: ...
