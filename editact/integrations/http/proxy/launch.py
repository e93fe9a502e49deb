"""`editact exec`: running an agent's program behind proxies that last as long as it does."""

import functools
import os
import secrets
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import getproxies

from editact.config.endpoints import checked_url
from editact.config.loading import underlaid
from editact.config.settings import Settings
from editact.core.errors import InputError
from editact.editing.borrowing import borrowers, editors_for
from editact.integrations.hooks.proxied import FOLDER_VARIABLE, mark_reviewed
from editact.integrations.http.access import listen
from editact.integrations.http.proxy import agents
from editact.integrations.tally import Tally
from editact.io.files import cache_folder
from editact.io.redaction import remember_key

SUBSCRIPTION_NOTICE = (
    "editact: a Claude subscription's login is only for Claude Code, so steps are checked, "
    "labelled and held, but not rewritten. To have them rewritten, set WM_BASE_URL, WM_MODEL and "
    "WM_API_KEY."
)


def run_behind_proxy(
    command: Sequence[str],
    upstream: str | None,
    settings: Settings,
    tally: Tally,
    terminal: Sequence[int],
) -> int:
    """Run a program with `terminal` as its stdout and stderr, and return its exit status.

    Each server gets a proxy of its own, so a key goes only where the program would have sent it.
    The program starts once nothing can refuse it. Its first request waits at the open port.
    """
    name, start = agents.agent_in(command)
    program, arguments = command[:start], list(command[start:])
    preset, prepare = agents.AGENTS.get(name, ("", agents.any_program))
    settings = underlaid(settings, preset) if preset else settings
    editor_for = editors_for(settings)
    remember_key(secret := secrets.token_hex(16))
    listeners: dict[tuple[str, bool], socket.socket] = {}
    with ExitStack() as stack:

        def proxy(url: str, source: str, is_default: bool) -> str:
            if url.startswith("https:") and getproxies().keys() & {"all", "https"} == {"all"}:
                raise InputError("EditAct cannot use ALL_PROXY; export HTTPS_PROXY")
            if (key := (url.rstrip("/"), is_default)) not in listeners:
                server = checked_url(upstream or url, "--upstream" if upstream else source)
                editor_for(server, "default")  # Bad settings fail here.
                listeners[key] = stack.enter_context(listen("127.0.0.1", 0, token=""))
            return f"http://127.0.0.1:{listeners[key].getsockname()[1]}/{secret}/v1"

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=cache_folder())))
        environment = os.environ | agents.direct_to_loopback(os.environ)
        environment[FOLDER_VARIABLE] = str(scratch)
        launch = agents.Launch(arguments, environment, scratch, proxy, bool(upstream))
        prepare(launch)
        if launch.has_subscription and settings.mode == "edit":
            review = editor_for(f"{agents.ANTHROPIC_URL}/v1", "default").reviewer
            if "reviser" in borrowers(review):
                os.write(terminal[1], f"{SUBSCRIPTION_NOTICE}\n".encode())
        with _running([*program, *launch.arguments], launch.environment, terminal) as process:
            # The server's libraries load while the program does.
            from editact.integrations.http.proxy.app import App
            from editact.integrations.http.proxy.gate import Gate
            from editact.integrations.http.proxy.metrics import Metrics
            from editact.integrations.http.proxy.server import serving

            is_public = any(secret in word for word in launch.arguments)
            mark = functools.partial(mark_reviewed, scratch, settings=settings)
            gate = Gate(name, bool(upstream), f"/{secret}", is_public, mark)
            metrics = Metrics(tally)
            for (url, is_default), listener in listeners.items():
                admit = functools.partial(gate.admit, url, is_default)
                app = App(upstream or url, settings, metrics=metrics, admit=admit)
                stack.enter_context(serving(app, listener))
            status = process.wait()
    return status if status >= 0 else 128 - status


@contextmanager
def _running(
    command: list[str], environment: dict[str, str], terminal: Sequence[int]
) -> Iterator["subprocess.Popen[bytes]"]:
    """The terminal sends Ctrl-C to the program too, which decides what it means."""
    try:
        process = subprocess.Popen(command, env=environment, stdout=terminal[0], stderr=terminal[1])
    except OSError as error:
        raise InputError(f"cannot start {command[0]}: {error.strerror}") from None
    before = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
    for number in (signal.SIGTERM, signal.SIGHUP):
        before[number] = signal.signal(number, lambda sent, _: process.send_signal(sent))
    try:
        yield process
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        process.terminate()  # It has ended, unless its proxy failed to start.
        process.wait()
