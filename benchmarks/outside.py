"""`small-model` against two ReAct baselines, on Spider, NL2SH-ALFA and AgentBench's OS tasks.

python benchmarks/outside.py DATA OUT first|second [FLAGS OF `editact compare`]

It needs `make llama`, and resumes. `DATA` holds the sets as docs/reference/tasks.md describes:
Spider and NL2SH-ALFA in `tasks/` and `second-half/tasks/`, and all of AgentBench in `tasks/`.
A family is in the first half if the first byte of its name's SHA-256 is even. Develop on that only.
"""

import hashlib
import subprocess
import sys
from pathlib import Path

from editact.tasks.suites.find import read_suite
from editact.tasks.task import Task

HERE = Path(__file__).parent
STRATEGIES = f"react,react@{HERE / 'prompted.yaml'},editact@small-model"


def sets(data, half):
    """Yield each suite with the ids to play. Spider asks most queries twice, so one is enough."""
    folder = data / ("tasks" if half == "first" else "second-half/tasks")
    questions = {task.family: task.id for task in reversed(tasks_in(folder / "spider"))}
    yield folder / "spider", sorted(questions.values())
    yield folder / "nl2sh-alfa", [task.id for task in tasks_in(folder / "nl2sh-alfa")]
    whole = data / "tasks/agentbench-os"
    yield whole, [task.id for task in tasks_in(whole) if half_of(task) == half]


def tasks_in(suite):
    return [task for task in read_suite(str(suite), ()) if isinstance(task, Task)]


def half_of(task):
    first_byte = hashlib.sha256((task.family or task.id).encode()).digest()[0]
    return "second" if first_byte % 2 else "first"


def main(data, out, half, *flags):
    for suite, ids in sets(Path(data), half):
        command = [sys.executable, "-m", "editact", "compare", suite, "--out", out]
        command += ["--strategies", STRATEGIES, "--config", HERE / "outside.yaml", "--fork"]
        command += ["--skip-broken", "--concurrency", "8", *(f"--task={each}" for each in ids)]
        # Only AgentBench has tasks that their own solution fails.
        command += ["--no-check"] * (suite.name != "agentbench-os")
        subprocess.run([*command, *flags], check=True)


if __name__ == "__main__":
    if sys.argv[3:4] not in (["first"], ["second"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
