"""Harbor's verifier: `tests/test.sh`, which writes a reward file."""

import re
import secrets
import statistics
import time
from dataclasses import dataclass

from editact.core import jsonio
from editact.records.importers.rewards import NO_RUNNER
from editact.tasks.files import Files, with_scripts_mended
from editact.tasks.task import Grade, NoGradeError, Script, TaskError
from editact.tasks.task_sandbox import TaskSandbox

LOGS = "/logs/verifier"
WRITER_WAIT_SEC = 1.5
_KINDS = ("json", "txt")

OFFLINE = re.compile(
    r"resolve host|failure resolving|name resolution|Failed to (?:connect|fetch|download)"
)


@dataclass(frozen=True)
class HarborTests:
    """The tests enter the sandbox only now, and replace whatever is in their place.

    A job that the agent left running could write a reward file at any moment. So in the tests, that
    file's folder becomes one that the agent has never seen. `bundled` tests came with the image.
    """

    files: Files
    variables: dict[str, str]
    user: str | None
    timeout_sec: float
    bundled: bool = False

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        """Run the tests, and read their reward."""
        secret = f"/logs/{secrets.token_hex(8)}"
        archive = with_scripts_mended(self.files.archive(), {LOGS.encode(): secret.encode()})
        old = LOGS if self.bundled else f"{LOGS} /tests"
        task_sandbox.command(
            f"rm -rf {old}; mkdir -p {LOGS} {secret}; chmod 777 {LOGS} {secret}", "root"
        )
        task_sandbox.put(archive, "/tests", "root")
        script = starting("/tests/test.sh")
        ran = task_sandbox.run(
            script, (), self.variables, user=self.user, timeout_sec=self.timeout_sec
        )
        if ran.code is None:
            raise NoGradeError(f"its tests {ran.ending}")
        if (reward := _reward_at(task_sandbox, f"{secret}/reward")) is None:
            reward = _reward_at(task_sandbox, f"{LOGS}/reward")
            if reward and _is_written_again(task_sandbox):
                return Grade(0, "Something that the agent left running writes the reward file.")
        if not reward and (found := NO_RUNNER.search(ran.log)):
            kind = TaskError if OFFLINE.search(ran.log) else NoGradeError
            raise kind(f"its tests could not start ({found[0]}); they may need --network")
        if reward is None:
            raise NoGradeError(f"its tests gave no reward, and {ran.ending}")
        return Grade(reward, ran.log)


def starting(path: str) -> Script:
    """Run a file by its `#!` line, or else in the shell."""
    return Script(f'if [ "$(head -c 2 {path})" = "#!" ]; then exec {path}; fi; . {path}')


def _reward_at(task_sandbox: TaskSandbox, stem: str) -> float | None:
    """Of several named rewards, take the one named `reward`, or else their mean."""
    for kind in _KINDS:
        try:
            text = task_sandbox.sandbox.read_file(f"{stem}.{kind}").decode("utf-8-sig", "replace")
        except OSError:
            continue
        try:
            given = jsonio.decode(text) if kind == "json" else text
            if isinstance(given, dict):
                given = given["reward"] if "reward" in given else statistics.mean(given.values())
            if 0 <= float(given) <= 1:
                return float(given)
        except (ValueError, TypeError):
            pass
        raise TaskError(f"its reward.{kind} holds {text!r:.60}, not a number from 0 to 1")
    return None


def _is_written_again(task_sandbox: TaskSandbox) -> bool:
    """For tests that put the reward's path together, and so could not be given another."""
    task_sandbox.command(f"rm -f {LOGS}/reward.*", "root")
    time.sleep(WRITER_WAIT_SEC)
    return task_sandbox.command(f"ls {LOGS}/reward.*", "root").exit_code == 0
