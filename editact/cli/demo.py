"""`editact demo`."""

import typer

from editact.cli.options import Config, Out, SandboxKind


def demo(sandbox: SandboxKind = None, out: Out = None, config: Config = None) -> None:
    """Run EditAct on a small example task, with your model or else the embedded one."""
    from editact.cli.live import EXIT_STATUS, watch
    from editact.config.loading import load_settings
    from editact.loop.demo import MAX_STEPS, Demo
    from editact.records.writer import new_run_folder

    settings = load_settings(config, sandbox={"kind": sandbox}, budget={"steps": MAX_STEPS})
    task, folder = Demo.load(), out or new_run_folder()
    run = watch(task.instruction, folder, task.files, settings)
    if run.status not in EXIT_STATUS:
        print("", *task.check(run, folder), f"Read it again with: editact show {folder}", sep="\n")
    raise typer.Exit(EXIT_STATUS.get(run.status, 0))
