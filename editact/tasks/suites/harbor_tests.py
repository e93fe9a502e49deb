"""Harbor's verifier: `tests/test.sh`, which writes a reward file."""

import re
import secrets
import statistics
import time
from dataclasses import dataclass

from editact.core import jsonio
from editact.records.importers.rewards import NO_RUNNER
from editact.tasks.digests import digested_as
from editact.tasks.files import Files, fix_scripts
from editact.tasks.script import Script, VerifierSandbox
from editact.tasks.task import Grade, NoGradeError, TaskError

LOGS = "/logs/verifier"
WRITER_WAIT_SEC = 1.5
_KINDS = ("json", "txt")

OFFLINE = re.compile(
    r"resolve host|failure resolving|name resolution|Failed to (?:connect|fetch|download)"
)


@digested_as("HarborTests", "files variables user timeout_sec bundled")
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

    def grade(self, task_sandbox: VerifierSandbox, answer: str) -> Grade:
        secret = f"/logs/{secrets.token_hex(8)}"
        archive = fix_scripts(self.files.archive(), {LOGS.encode(): secret.encode()})
        old, new = LOGS if self.bundled else f"{LOGS} /tests", f"{LOGS} {secret}"
        task_sandbox.command(f"rm -rf {old}; mkdir -p {new}; chmod 777 {new}", "root")
        task_sandbox.put(archive, "/tests", "root")
        script, seconds = file_script("/tests/test.sh"), self.timeout_sec
        result = task_sandbox.run(script, (), self.variables, user=self.user, timeout_sec=seconds)
        if result.code is None:
            raise NoGradeError(f"its tests {result.ending}")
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
        kind = TaskError if OFFLINE.search(output) else NoGradeError
        raise kind(f"its tests could not start ({found[0]}); they may need --network")


def file_script(path: str) -> Script:
    """Return a script that runs a file by its `#!` line, or else in the shell."""
    return Script(f'if [ "$(head -c 2 {path})" = "#!" ]; then exec {path}; fi; . {path}')


def _read_reward(task_sandbox: VerifierSandbox, stem: str) -> float | None:
    """Of several named rewards, take the one named `reward`, or else their mean."""
    for kind in _KINDS:
        try:
            text = task_sandbox.sandbox.read_file(f"{stem}.{kind}").decode("utf-8-sig", "replace")
        except OSError:
            continue
        try:
            reward = jsonio.decode(text) if kind == "json" else text
            if isinstance(reward, dict):
                reward = (
                    reward["reward"] if "reward" in reward else statistics.mean(reward.values())
                )
            if 0 <= float(reward) <= 1:
                return float(reward)
        except (ValueError, TypeError):
            pass
        raise TaskError(f"its reward.{kind} holds {text!r:.60}, not a number from 0 to 1")
    return None


def _is_written_again(task_sandbox: VerifierSandbox) -> bool:
    """Detect a background writer, where the tests compute the path and so were not redirected."""
    task_sandbox.command(f"rm -f {LOGS}/reward.*", "root")
    time.sleep(WRITER_WAIT_SEC)
    return task_sandbox.command(f"ls {LOGS}/reward.*", "root").exit_code == 0
