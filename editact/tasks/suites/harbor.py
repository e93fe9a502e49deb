"""Tasks in Harbor's folder format, which is Terminal-Bench 2.0's."""

import re
import secrets
import shlex
import time
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, PositiveFloat, PositiveInt

from editact.core import jsonio
from editact.core.errors import InputError, NoGradeError, TaskError
from editact.core.messages import Frozen
from editact.importers.rewards import NO_RUNNER
from editact.io.files import read_text
from editact.io.json_files import located
from editact.tasks.files import BuildContext, Files, fix_scripts
from editact.tasks.task import AGENT_TIMEOUT_SEC, Grade, OfflineError, Solution, Task
from editact.tasks.task_sandbox import KEEP_ALIVE, Environment, Script, TaskSandbox, health_check

LOGS = "/logs/verifier"
WRITER_WAIT_SEC = 1.5
OFFLINE = re.compile(
    r"resolve host|failure resolving|name resolution|Failed to (?:connect|fetch|download)"
)

_MARKS = ("task.toml", "instruction.md", "tests/test.sh")
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)+", re.IGNORECASE)
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMG])I?B?", re.IGNORECASE)
_FEATURES = {
    "steps": "several steps",
    "gpus": "a GPU",
    "tpu": "a TPU",
    "mcp_servers": "MCP servers",
    "skills_dir": "skills for the agent",
    "allowed_hosts": "a list of allowed hosts",
    "collect": "commands that collect artifacts",
}
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


@dataclass(frozen=True)
class HarborTests:
    """Copies the tests to `/tests` after the agent has stopped, runs them, and reads the reward.

    A job that the agent left running could write the reward file at any moment, so the tests are
    edited to write it in a folder with a random name. `bundled` tests came with the image.
    """

    files: Files
    variables: dict[str, str]
    user: str | None
    timeout_sec: float
    bundled: bool = False

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        secret = f"/logs/{secrets.token_hex(8)}"
        archive = fix_scripts(self.files.archive(), {LOGS.encode(): secret.encode()})
        old, new = LOGS if self.bundled else f"{LOGS} /tests", f"{LOGS} {secret}"
        task_sandbox.command(f"rm -rf {old}; mkdir -p {new}; chmod 777 {new}", "root")
        task_sandbox.put(archive, "/tests", "root")
        script, seconds = _file_script("/tests/test.sh"), self.timeout_sec
        result = task_sandbox.run(script, (), self.variables, user=self.user, timeout_sec=seconds)
        result.in_time("tests")
        if (reward := _read_reward(task_sandbox, f"{secret}/reward")) is None:
            reward = _read_reward(task_sandbox, f"{LOGS}/reward")
            if reward and _is_written_again(task_sandbox):
                return Grade(0, "Something that the agent left running writes the reward file.")
        if not reward:
            refuse_if_not_started(result.log)
        if reward is None:
            raise NoGradeError(f"its tests gave no reward, and {result.ending}")
        return Grade(reward, result.log)


def refuse_if_not_started(output: str) -> None:
    """Raise `TaskError` if the tests could not fetch their runner."""
    if found := NO_RUNNER.search(output):
        kind = OfflineError if OFFLINE.search(output) else NoGradeError
        raise kind(f"its tests could not start ({found[0]}); they may need --network")


def _file_script(path: str) -> Script:
    """Return a script that runs a file by its `#!` line, or else in the shell."""
    return Script(f'if [ "$(head -c 2 {path})" = "#!" ]; then exec {path}; fi; . {path}')


def _read_reward(task_sandbox: TaskSandbox, stem: str) -> float | None:
    """Of several named rewards, take the one named `reward`, or else their mean."""
    for kind in ("json", "txt"):
        try:
            text = task_sandbox.sandbox.read_file(f"{stem}.{kind}").decode("utf-8-sig", "replace")
        except OSError:
            continue
        with suppress(ValueError, TypeError):
            reward = jsonio.decode(text) if kind == "json" else text
            if isinstance(reward, dict):
                reward = reward["reward"] if "reward" in reward else mean(reward.values())
            if 0 <= float(reward) <= 1:
                return float(reward)
        raise TaskError(f"its reward.{kind} holds {text!r:.60}, not a number from 0 to 1")
    return None


def _is_written_again(task_sandbox: TaskSandbox) -> bool:
    """Detect a background writer, where the tests compute the path and so were not redirected."""
    task_sandbox.command(f"rm -f {LOGS}/reward.*", "root")
    time.sleep(WRITER_WAIT_SEC)
    return task_sandbox.command(f"ls {LOGS}/reward.*", "root").exit_code == 0


def _without_host_values(variables: dict[str, str]) -> dict[str, str]:
    """Fill in `${NAME:-default}`, and refuse `${NAME}`: host secrets never enter a sandbox."""
    filled = {name: re.sub(r"\A\$\{\w+:-(.*)\}\Z", r"\1", text) for name, text in variables.items()}
    if from_host := [name for name, text in filled.items() if re.fullmatch(r"\$\{\w+\}", text)]:
        raise ValueError(f"{from_host[0]} asks for a variable of the host, and none is passed on")
    return filled


_Variables = Annotated[dict[str, str], AfterValidator(_without_host_values)]
_NetworkMode = Literal["public", "no-network", "allowlist"] | None


class _Table(Frozen):
    """A key that is not declared here is refused, unless its value is false or empty."""

    model_config = ConfigDict(coerce_numbers_to_str=True, extra="allow")

    def unfollowed(self) -> Iterator[str]:
        """Yield the name of each such key, in this table and those within it."""
        yield from (key for key, value in (self.model_extra or {}).items() if value)
        for key in type(self).model_fields:
            value = getattr(self, key)
            for table in value if isinstance(value, list) else [value]:
                if isinstance(table, _Table):
                    yield from (f"{key}.{name}" for name in table.unfollowed())


class _Healthcheck(_Table):
    command: str
    interval_sec: PositiveFloat = 5
    start_period_sec: float = 0
    retries: int = 3
    timeout_sec: PositiveFloat | None = None
    start_interval_sec: PositiveFloat | None = None


class _Environment(_Table):
    docker_image: str | None = None
    build_timeout_sec: PositiveFloat = 600
    os: Literal["linux"] = "linux"
    cpus: PositiveFloat | None = None
    memory_mb: PositiveInt | None = None
    memory: str | None = None
    storage_mb: PositiveInt | None = None
    storage: str | None = None
    gpu_types: Any = None  # They apply only with `gpus`.
    env: _Variables = {}
    workdir: str | None = None
    network_mode: _NetworkMode = None
    allow_internet: bool | None = None
    healthcheck: _Healthcheck | None = None


class _Agent(_Table):
    timeout_sec: PositiveFloat = AGENT_TIMEOUT_SEC
    setup_timeout_sec: Any = None  # No agent is installed in the container.
    user: str | None = None
    network_mode: _NetworkMode = None


class _Verifier(_Table):
    timeout_sec: PositiveFloat = 600
    env: _Variables = {}
    user: str | None = None
    network_mode: _NetworkMode = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: _Environment | None = None


class _Solution(_Table):
    env: _Variables = {}


class _Artifact(_Table):
    source: str
    destination: Any = None  # A place on the host, where none is kept.
    service: Literal["main"] | None = None


class _Config(_Table):
    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    environment: _Environment = _Environment()
    solution: _Solution = _Solution()
    artifacts: list[str | _Artifact] = []
    # These only describe the task.
    schema_version: Any = None
    version: Any = None
    task: Any = None
    metadata: Any = None
    source: Any = None


def is_task(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in _MARKS)


def read_task(folder: Path, name: str) -> Task:
    """Read one task's folder, or raise `InputError`."""
    file = folder / "task.toml"
    text = read_text(file) if file.exists() else ""
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise InputError(f"{file}:{line[1] if line else 1}: {error}") from None
    with located(file):
        config = _Config.model_validate(values)
    if feature := _unsupported(folder, config):
        raise InputError(f"{folder}: it needs {feature}, which EditAct does not offer")
    instruction = _CANARY.sub("", read_text(folder / "instruction.md")).strip()
    if not instruction:
        raise InputError(f"{folder / 'instruction.md'}: it is empty")
    tests, verifier = folder / "tests", config.verifier
    if not (tests / "test.sh").is_file():
        raise InputError(f"{tests / 'test.sh'}: no such file")
    agent_mode = _network_mode(config.agent, config.environment)
    verifier_mode = _network_mode(verifier, verifier.environment or config.environment)
    graded_in, bundled = None, False
    if verifier.environment or verifier.environment_mode == "separate":
        bundled = (tests / "Dockerfile").is_file()
        source, image = tests, verifier.environment and verifier.environment.docker_image
        if not (bundled or image):
            source, image = folder / "environment", config.environment.docker_image
        settings = (verifier.environment or config.environment).changed(docker_image=image)
        graded_in = _environment(source, settings, None, verifier_mode)
    else:
        agent_mode = _shared_network_mode(agent_mode, verifier_mode, file)
    environment = _environment(
        folder / "environment", config.environment, config.agent.user, agent_mode
    )
    solution = None
    if (folder / "solution/solve.sh").is_file():
        script = _file_script("/solution/solve.sh")
        solution = Solution(script, Files(folder / "solution"), config.solution.env)
    artifacts = (each if isinstance(each, str) else each.source for each in config.artifacts)
    user = verifier.user or (config.agent.user and "root")
    return Task(
        id=name,
        instruction=instruction,
        environment=environment,
        verifier=HarborTests(Files(tests), verifier.env, user, verifier.timeout_sec, bundled),
        solution=solution,
        timeout_sec=config.agent.timeout_sec,
        graded_in=graded_in,
        artifacts=("/logs/artifacts", *artifacts),
    )


def _unsupported(folder: Path, config: _Config) -> str | None:
    if key := next(config.unfollowed(), None):
        feature = _FEATURES.get(key.rpartition(".")[2])
        return f"{feature} ({key})" if feature else key
    if any(folder.glob("[et]*/docker-compose.y*ml")):
        return "Docker Compose"
    return "an earlier trajectory.json" if (folder / "trajectory.json").exists() else None


def _network_mode(phase: _Agent | _Verifier, environment: _Environment) -> _NetworkMode:
    """Return a phase's own mode, or else that of the environment that it runs in."""
    mode = phase.network_mode or environment.network_mode
    if mode == "allowlist":  # Only one with no hosts gets this far.
        return "no-network"
    if mode or environment.allow_internet is None:
        return mode
    return "public" if environment.allow_internet else "no-network"


def _shared_network_mode(agent: _NetworkMode, verifier: _NetworkMode, file: Path) -> _NetworkMode:
    """Return the stricter mode, or raise `InputError` if only one of the two is public."""
    modes = (agent or "public", verifier or "public")  # Harbor's default is public.
    if modes.count("public") == 1:
        raise InputError(
            f"{file}: network_mode is {modes[0]} for the agent and {modes[1]} for the verifier, "
            "and EditAct cannot change a running container's network; give both the same mode, "
            'or set environment_mode = "separate" under [verifier]'
        )
    return "no-network" if "no-network" in modes else agent or verifier


def _environment(
    folder: Path, config: _Environment, user: str | None, network_mode: _NetworkMode
) -> Environment:
    settings = {
        "image": config.docker_image,
        "cpus": config.cpus,
        "memory_mb": config.memory_mb or _megabytes(config.memory, folder),
        "workdir": config.workdir,
        "user": user,
        "network": {"public": True, "no-network": False}.get(network_mode or ""),
    }
    builds = (folder / "Dockerfile").is_file()
    uploads = not builds and folder.name != "tests" and folder.is_dir() and any(folder.iterdir())
    return Environment(
        sandbox={name: value for name, value in settings.items() if value is not None},
        needs_container=True,
        build=BuildContext(folder) if builds else None,
        build_timeout_sec=config.build_timeout_sec,
        command=KEEP_ALIVE,
        storage_mb=config.storage_mb or _megabytes(config.storage, folder) or 0,
        variables=config.env,
        folders=("/logs/agent", "/logs/artifacts", "/logs/verifier"),
        files=Files(folder) if uploads else None,
        setup=(_healthcheck_script(config.healthcheck),) if config.healthcheck else (),
    )


def _megabytes(size: str | None, folder: Path) -> int | None:
    if size is None:
        return None
    if not (found := _SIZE.fullmatch(size.strip())):
        raise InputError(f"{folder.parent / 'task.toml'}: a size must be like 2G, not {size!r}")
    return round(float(found[1]) * _MEGABYTES[found[2].upper()])


def _healthcheck_script(check: _Healthcheck) -> Script:
    command = f"sh -c {shlex.quote(check.command)}"
    command = f"timeout {check.timeout_sec:g} {command}" if check.timeout_sec else command
    interval = min(check.interval_sec, check.start_interval_sec or check.interval_sec)
    seconds = max(check.retries, 1) * check.interval_sec + check.start_period_sec
    return health_check(command, interval, int(seconds / interval + 1e-9))
