"""A simulated shell behind the `Sandbox` protocol, for an agent of the user's own."""

import re
import shlex

from editact.core.concurrency import run_sync
from editact.core.errors import SandboxError, ServiceError
from editact.core.messages import ToolCall
from editact.core.protocols import CommandResult
from editact.tools.shell import ExecuteBash
from editact.world.control import Scene, World
from editact.world.turns import Exchange

_STATUS = re.compile(r"\n?\[exit status (\d{1,3})\]\Z")


class SimulatedSandbox:
    """Predicts each command's result. It raises `SandboxError` if the simulator is down."""

    kind = "simulated"

    def __init__(self, world: World, scene: Scene) -> None:
        self._world, self._scene = world, scene._replace(tools=(ExecuteBash.spec,))
        self._past: list[Exchange] = []

    def start(self) -> None:
        """There is nothing to start."""

    def close(self) -> None:
        """There is nothing to end."""

    def run(self, command: str, timeout_sec: float | None = None) -> CommandResult:
        call = ToolCall.of(ExecuteBash.spec.name, {"command": command})
        try:
            text, notes = run_sync(self._world.observe(self._scene, self._past, call))
        except ServiceError as error:
            raise SandboxError(str(error)) from None
        self._past.append(Exchange(call, text))
        code = int(status[1] if (status := _STATUS.search(text)) else "fault" in notes)
        output = _STATUS.sub("", text).removeprefix("(no output)")
        return CommandResult(output=output, exit_code=code)

    def read_file(self, path: str) -> bytes:
        if (result := self.run(f"cat {shlex.quote(path)}")).exit_code:
            raise OSError(result.output)
        return result.output.encode(errors="replace")

    def write_file(self, path: str, data: bytes) -> None:
        text = shlex.quote(data.decode(errors="replace"))
        if (result := self.run(f"printf %s {text} > {shlex.quote(path)}")).exit_code:
            raise OSError(result.output)
