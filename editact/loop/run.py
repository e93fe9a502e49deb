"""One task from start to end: checks, sandbox, loop, record and patch."""

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from editact.core.concurrency import run_sync
from editact.core.config import Config, load_settings
from editact.core.errors import (
    EditActError,
    InputError,
    SandboxError,
)
from editact.core.files import write_whole
from editact.core.progress import announce
from editact.core.secrets import redact
from editact.loop.agent import Agent
from editact.loop.attempts import attempt_folders, keep_best
from editact.loop.equipment import Equipment
from editact.loop.playing import new_run, play, recording_the_end, sandboxed_agent
from editact.loop.team import Team
from editact.records.format import PATCH_FILE, Event, Run
from editact.records.writer import RunWriter, check_unused
from editact.sandbox.choose import choose_sandbox
from editact.sandbox.workdir import Workdir, check_workdir, copied_in
from editact.world.control import Scene
from editact.world.files import described, files_in

log = logging.getLogger("editact")


def run_task(
    task: str,
    *,
    out: str | os.PathLike[str],
    workdir: str | os.PathLike[str] | None = None,
    tools: Iterable[Any] = (),
    config: Config = None,
    on_event: Callable[[Event], None] | None = None,
    **settings: Any,
) -> Run:
    """Do a task in a new sandbox, and record it in the folder `out`.

    `workdir` is copied in, and its changes come back as `changes.patch` in `out`. A fault that
    shows before work starts raises an `EditActError`; a later one gives the status `error`.
    """
    loaded = load_settings(config, **settings)
    if not task.strip():
        raise InputError("the task is empty")
    check_unused(Path(out))
    if workdir is not None:
        check_workdir(Path(workdir))
    if loaded.simulation.domain is None:
        choose_sandbox(loaded.sandbox).close()  # With none to be had, no model need be loaded.
    team, tools = Team(loaded), list(tools)
    announce("checking the models")
    run_sync(team.prepare())
    for folder in attempt_folders(Path(out), team.strategy.attempts):
        run = _attempt(team, task, folder, Path(workdir) if workdir else None, tools, on_event)
    if team.selector and team.strategy.attempts > 1:
        announce("choosing the best run")
        return run_sync(keep_best(team.selector, Path(out), team.strategy.attempts))
    return run


def _attempt(
    team: Team,
    task: str,
    folder: Path,
    workdir: Path | None,
    tools: Iterable[Any],
    on_event: Callable[[Event], None] | None,
) -> Run:
    with ExitStack() as stack:
        sandbox = copy = None
        tools = [*tools, *stack.enter_context(closing(Equipment(team))).tools]
        if team.world:
            room = team.world.state_bytes
            state = described(files_in(workdir, room), room) if workdir else ""
            agent = Agent(team, tools, scene=Scene(state=state))
        else:
            sandbox = stack.enter_context(closing(choose_sandbox(team.settings.sandbox)))
            agent = sandboxed_agent(team, sandbox, tools)
            announce("preparing the sandbox")
            sandbox.start()
            copy = stack.enter_context(copied_in(workdir, sandbox)) if workdir else None
        record = RunWriter(folder, new_run(task, team, sandbox), on_event)
        try:
            with recording_the_end(record) as ending:
                ending |= run_sync(play(agent, record))
        except EditActError:
            pass  # The record's status says so.
        finally:
            if copy:
                _save_patch(copy, record)
    return record.run


def _save_patch(copy: Workdir, record: RunWriter) -> None:
    announce("collecting the changes")
    try:
        patch = copy.patch()
    except SandboxError as error:
        record.update(status="error", error=record.run.error or f"no patch was made: {error}")
        return
    file = record.folder / PATCH_FILE
    write_whole(file, patch)
    if redact(text := patch.decode(errors="replace")) != text:
        file.chmod(0o600)  # Masking the key would break the patch.
        log.warning("%s holds a key from the working directory; do not share it", file)
