"""What a container runs as it starts. A sandbox's own first process is EditAct's supervisor."""

import shlex

from editact.core.jsonio import Json
from editact.tasks.script import Script
from editact.tasks.task import Environment

# The command with which Harbor and Terminal-Bench keep a container alive.
KEEP_ALIVE = ("sh", "-c", "sleep infinity")
# An entrypoint that is itself a server never reaches its command.
ENTRYPOINT_WAIT_SEC = 10
_NANOSECONDS = 1e9


def main_process(environment: Environment, image: Json, stem: str) -> Script | None:
    """Return a script that starts the entrypoint with its command, and fails if that fails.

    `image` is the image's configuration, and `stem` begins the names of the script's files.
    """
    if environment.command is None:
        return None
    is_overridden = environment.entrypoint is not None
    entrypoint = tuple((environment.entrypoint if is_overridden else image.get("Entrypoint")) or ())
    command = environment.command or (() if is_overridden else tuple(image.get("Cmd") or ()))
    if not entrypoint and command in (KEEP_ALIVE, ()):
        return None
    # The command marks the point at which the entrypoint has done its work.
    marking = ("sh", "-c", f"touch {stem}.up; exec sleep 2147483647")
    words = shlex.join((*entrypoint, *(marking if command == KEEP_ALIVE else command)))
    tenths = ENTRYPOINT_WAIT_SEC * 10 if command == KEEP_ALIVE else 10
    return Script(
        f"({words}; echo $? >{stem}.ended) >{stem}.log 2>&1 &\n"
        f"for _ in $(seq {tenths}); do\n"
        f"  [ ! -e {stem}.up ] || exit 0\n"
        f'  [ ! -s {stem}.ended ] || {{ cat {stem}.log; exit "$(cat {stem}.ended)"; }}\n'
        "  sleep 0.1\ndone"
    )


def health_check(command: str, interval_sec: float, tries: int) -> Script:
    """Return a script that waits until a command succeeds, and fails if it never does."""
    once = f"{command} && exit; sleep {interval_sec}"
    return Script(f"for _ in $(seq {tries}); do {once}; done; echo not healthy; exit 1")


def image_health_check(image: Json) -> Script | None:
    """Return the wait for a Dockerfile's HEALTHCHECK, which tries each second for as long."""
    check = image.get("Healthcheck") or {}
    kind, *words = check.get("Test") or ["NONE"]
    if kind == "NONE":
        return None
    interval = check.get("Interval") or 30 * _NANOSECONDS
    seconds = (
        (check.get("StartPeriod") or 0) + interval * (check.get("Retries") or 3)
    ) / _NANOSECONDS
    command = shlex.join(words if kind == "CMD" else ["sh", "-c", *words])
    return health_check(command, 1, max(round(seconds), 1))
