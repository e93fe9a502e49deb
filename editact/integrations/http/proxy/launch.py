"""`editact exec`: running an agent's program behind proxies that last as long as it does."""

import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from editact.config.endpoints import OPENAI_URL
from editact.config.loading import underlaid
from editact.config.settings import Settings
from editact.core.errors import InputError
from editact.integrations.http.proxy.metrics import Metrics
from editact.integrations.http.proxy.server import serving

ANTHROPIC_URL = "https://api.anthropic.com"
# The preset for each program, by its file's name.
PRESETS = {"claude": "claude-code", "codex": "codex", "aider": "aider"}
# The SDKs read the first of each pair, and LiteLLM the second.
_OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_ANTHROPIC_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")


def run_behind_proxy(
    command: Sequence[str], upstream: str | None, settings: Settings, metrics: Metrics
) -> int:
    """Run a program, and return its exit status.

    Each provider gets a proxy of its own, so a key goes only where the program would have sent it.
    """
    program, *arguments = command
    if preset := PRESETS.get(name := Path(program).stem):
        settings = underlaid(settings, preset)
    anthropic_root = _first_set(_ANTHROPIC_VARIABLES) or ANTHROPIC_URL
    with (
        serving(
            upstream or _first_set(_OPENAI_VARIABLES) or OPENAI_URL, settings, metrics
        ) as openai,
        serving(upstream or f"{anthropic_root.rstrip('/')}/v1", settings, metrics) as anthropic,
    ):
        environment = os.environ | dict.fromkeys(_OPENAI_VARIABLES, f"{openai}/v1")
        environment |= dict.fromkeys(_ANTHROPIC_VARIABLES, anthropic)
        direct = ",".join(filter(None, (_first_set(("no_proxy", "NO_PROXY")), "127.0.0.1")))
        environment |= {"no_proxy": direct, "NO_PROXY": direct}
        if name == "codex":  # It reads no variable for this.
            arguments[:0] = ["--config", f'openai_base_url="{openai}/v1"']
        return _run([program, *arguments], environment)


def _first_set(variables: Sequence[str]) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)


def _run(command: list[str], environment: dict[str, str]) -> int:
    """The terminal sends Ctrl-C to the program too, which decides what it means."""
    try:
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise InputError(f"cannot start {command[0]}: {error.strerror}") from None
    before = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
    for number in (signal.SIGTERM, signal.SIGHUP):
        before[number] = signal.signal(number, lambda sent, _: process.send_signal(sent))
    try:
        status = process.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status
