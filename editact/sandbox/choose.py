"""Picking a sandbox from the settings."""

from collections.abc import Iterator
from contextlib import contextmanager

from editact.config import plugins
from editact.config.loading import Config, load_settings
from editact.config.settings import SandboxSettings
from editact.core.errors import InputError, SandboxError, suggest
from editact.core.protocols import Sandbox
from editact.sandbox.bubblewrap import BubblewrapSandbox
from editact.sandbox.docker import DockerSandbox
from editact.sandbox.local import LocalSandbox
from editact.sandbox.shell import ShellSandbox

KINDS: dict[str, type[ShellSandbox]] = {
    kind.kind: kind for kind in (DockerSandbox, BubblewrapSandbox, LocalSandbox)
}


@contextmanager
def open_sandbox(config: Config = None, /, **settings: object) -> Iterator[Sandbox]:
    """Start a sandbox, and remove it on the way out. `settings` are the `sandbox` keys."""
    sandbox = choose_sandbox(load_settings(config, sandbox=settings).sandbox)
    try:
        sandbox.start()
        yield sandbox
    finally:
        sandbox.close()


def choose_sandbox(settings: SandboxSettings) -> Sandbox:
    """Return a sandbox that can run here, not yet started. `auto` never picks `local`."""
    if ":" in settings.kind:
        own: Sandbox = plugins.build(settings.kind, settings.options, needs="run")
        return own
    name = settings.kind.lower()
    if name != "auto" and name not in KINDS:
        raise InputError(f"unknown sandbox {name!r}; {suggest(name, ['auto', *KINDS])}")
    isolated = ["docker"] if settings.image else ["docker", "bubblewrap"]
    problems = []
    for candidate in isolated if name == "auto" else [name]:
        if (problem := KINDS[candidate].problem()) is None:
            return KINDS[candidate](settings)
        problems.append(problem)
    raise SandboxError(
        f"no usable sandbox: {'; '.join(problems)}; or pass --sandbox local to run unisolated"
    )
