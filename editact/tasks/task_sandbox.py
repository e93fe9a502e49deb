"""A task's sandbox: set up, and worked in apart from the agent."""

import contextlib
import posixpath
import secrets
import shlex
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import docker
from docker.errors import DockerException

from editact.config.settings import SandboxSettings
from editact.core.concurrency import in_thread
from editact.core.errors import InputError, SandboxError, describe
from editact.core.protocols import CommandResult
from editact.sandbox.choose import choose_sandbox
from editact.sandbox.docker import ENGINE_TIMEOUT_SEC
from editact.sandbox.images import ensure_built, ensure_image
from editact.tasks.task import SCRIPT_TIMEOUT_SEC, Environment, Script, TaskError

KEPT_OUTPUT_BYTES = 64_000
SHOWN_CHARACTERS = 300
TASK_IMAGES = "editact.local/task"


class Ran(NamedTuple):
    """What a script did. It has no `code` if it timed out."""

    code: int | None
    stdout: str
    stderr: str

    @property
    def log(self) -> str:
        """All that it printed."""
        return f"{self.stdout}\n{self.stderr}".strip()

    @property
    def ending(self) -> str:
        """How it ended, on one line."""
        how = "timed out" if self.code is None else f"exited with {self.code}"
        said = " ".join(self.log.split())[-SHOWN_CHARACTERS:]
        return f"{how}: {said}" if said else how


def scratch_file(folder: str = "/tmp") -> str:
    """Name a file in a sandbox that nothing there could have guessed."""
    return f"{folder}/.{secrets.token_hex(8)}"


def sandbox_settings(environment: Environment, settings: SandboxSettings) -> SandboxSettings:
    """Lay a task's needs over the user's settings, or raise `InputError`."""
    wanted = dict(environment.sandbox)
    if (environment.needs_container or "image" in wanted) and ":" not in settings.kind:
        if settings.kind.lower() not in ("auto", "docker"):
            raise InputError(
                f"it needs a container, so it cannot run with --sandbox {settings.kind}"
            )
        wanted["kind"] = "docker"
    return settings.model_copy(update=wanted)


class TaskSandbox:
    """Its methods block, and raise `TaskError` or `SandboxError`."""

    def __init__(self, environment: Environment, settings: SandboxSettings) -> None:
        self.environment = environment
        self.settings = _with_image(environment, sandbox_settings(environment, settings))
        self.sandbox = choose_sandbox(self.settings)
        self.workspace = ""

    def set_up(self) -> None:
        """Start the sandbox, and bring it to the state that the agent finds."""
        given = self.environment
        self.sandbox.start()
        self.workspace = self.sandbox.run("pwd").output.strip()
        if folders := shlex.join(given.folders):
            self.command(f"mkdir -p {folders}; chmod 777 {folders}", "root")
        if given.files:
            self.put(given.files.archive(), self.workspace)
        for name, text in given.texts.items():
            try:
                self.sandbox.write_file(name, text.encode(errors="replace"))
            except OSError as error:
                raise TaskError(f"its set-up failed: {error}") from None
        for script in given.setup:
            if (ran := self.run(script)).code != 0:
                raise TaskError(f"its set-up {ran.ending}")
        if opening := _exports(given.variables) + given.start:
            self.sandbox.run(opening)

    def run(
        self,
        script: Script,
        arguments: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        *,
        user: str | None = None,
        timeout_sec: float = SCRIPT_TIMEOUT_SEC,
    ) -> Ran:
        """Run a script in the working directory. No job that it starts can hold it up."""
        stem = scratch_file("/dev/shm")
        program = script.program or '"$(command -v bash || echo sh)"'
        exports = _exports(self.environment.variables | dict(variables or {}))
        words = " ".join(shlex.quote(each.replace("\0", "")) for each in arguments)
        command = (
            f"(cd {shlex.quote(self.workspace)}; {exports}exec {program} {stem} {words}) "
            f">{stem}.1 2>{stem}.2 </dev/null"
        )
        try:
            self.sandbox.write_file(stem, script.code.encode(errors="replace"))
            code = self.command(command, user, timeout_sec).exit_code
            tails = (f"tail -c {KEPT_OUTPUT_BYTES} {stem}.{n} >{stem}.{n}.end" for n in (1, 2))
            self.command("; ".join(tails), user)
            printed = [self.sandbox.read_file(f"{stem}.{n}.end") for n in (1, 2)]
        except OSError as error:
            raise TaskError(f"a script could not be run: {error}") from None
        self.command(f"rm -f {stem} {stem}.*", user and "root")
        return Ran(code, *(each.decode(errors="replace") for each in printed))

    def command(
        self, command: str, user: str | None = None, timeout_sec: float = SCRIPT_TIMEOUT_SEC
    ) -> CommandResult:
        """Run one command, as another user where the sandbox has users."""
        if user and (run_as := getattr(self.sandbox, "run_as", None)):
            result: CommandResult = run_as(user, command, timeout_sec)
            return result
        return self.sandbox.run(command, timeout_sec)

    def put(self, archive: bytes, folder: str, user: str | None = None) -> None:
        """Unpack a tar archive into a folder."""
        file, target = scratch_file(), shlex.quote(folder)
        try:
            self.sandbox.write_file(file, archive)
        except OSError as error:
            raise TaskError(f"cannot copy files to {folder}: {error}") from None
        unpack = f"(mkdir -p {target} && tar -xof {file} -C {target}; s=$?; rm {file}; exit $s)"
        if (done := self.command(unpack, user)).exit_code != 0:
            raise TaskError(f"cannot copy files to {folder}: {done.output[-SHOWN_CHARACTERS:]}")

    def take(self, paths: Iterable[str]) -> bytes:
        """Pack those of the paths that exist, named from the root."""
        file = scratch_file()
        names = shlex.join(f".{posixpath.join(self.workspace, path)}" for path in paths)
        self.command(f"tar -cf {file} -C / {names}; chmod a+r {file}", "root")
        try:
            return self.sandbox.read_file(file)
        except OSError as error:
            raise TaskError(f"cannot copy the agent's work to the verifier: {error}") from None

    def forget_the_agent(self) -> None:
        """Drop the agent's shell, with any function or PATH that could fool a check."""
        if renew := getattr(self.sandbox, "renew_shell", None):
            renew()


@contextlib.asynccontextmanager
async def open_task_sandbox(
    environment: Environment, settings: SandboxSettings
) -> AsyncIterator[TaskSandbox]:
    """Set a sandbox up, and remove it on the way out."""
    task_sandbox = await in_thread(TaskSandbox, environment, settings)
    try:
        await in_thread(task_sandbox.set_up)
        yield task_sandbox
    finally:
        await in_thread(task_sandbox.sandbox.close)


def _exports(variables: Mapping[str, str]) -> str:
    pairs = (f"{name}={value}".replace("\0", "") for name, value in variables.items())
    return "".join(f"export {shlex.quote(pair)}; " for pair in pairs)


def _with_image(environment: Environment, settings: SandboxSettings) -> SandboxSettings:
    """Get a task's own image ready. Such a task works where its image says, even in `/`."""
    if environment.build is None and not (
        environment.needs_container and "image" in environment.sandbox
    ):
        return settings
    try:
        with contextlib.closing(docker.from_env(timeout=ENGINE_TIMEOUT_SEC)) as client:
            image = _image_of(environment, client)
    except (DockerException, OSError) as error:
        raise SandboxError(f"Docker could not make its image: {describe(error)}") from None
    workdir = settings.workdir or (image.attrs.get("Config") or {}).get("WorkingDir") or "/"
    return settings.model_copy(update={"image": image.id, "workdir": workdir})


def _image_of(environment: Environment, client: Any) -> Any:
    """Build the task's Dockerfile, unless it also names an image that can be had."""
    if environment.build is None:
        return ensure_image(client, environment.sandbox["image"])
    name = f"{TASK_IMAGES}:{environment.build.digest}"
    if "image" in environment.sandbox and not client.images.list(name):
        with contextlib.suppress(SandboxError):
            return ensure_image(client, environment.sandbox["image"])
    ensure_built(client, name, environment.build.archive, environment.build_timeout_sec)
    return ensure_image(client, name)
