"""`editact check`."""

import typer

from editact.cli import options


def check(
    suite: options.Suite,
    task: options.Tasks = None,
    sandbox: options.SandboxKind = None,
    network: options.Network = False,
    separate_verifier: options.SeparateVerifier = False,
    ray: options.Ray = None,
    concurrency: options.Concurrency = 5,
    config: options.Config = None,
) -> None:
    """Prove that each task's own solution passes, and that doing nothing fails."""
    import tempfile
    from pathlib import Path

    from editact.batch.executors import open_executor
    from editact.reports.activity import showing_activity
    from editact.reports.text import plural, printable
    from editact.tasks.plan import check_sandboxes, planned_tasks
    from editact.tasks.soundness import check_tasks

    settings = options.run_settings(config, sandbox, network, None).sandbox
    with showing_activity(), tempfile.TemporaryDirectory() as folder:
        tasks, broken = planned_tasks(suite, task or (), settings, separate_verifier)
        with open_executor(ray) as executor:
            check_sandboxes(tasks if executor.is_local else (), settings)
            checked = check_tasks(tasks, settings, Path(folder), executor, concurrency, idle=True)
    results = [checked[each.id] for each in tasks]
    faults = [*broken, *((each.task, each.error) for each in results if each.error)]
    unproven = [each.task for each in results if not (each.error or each.solved)]
    for name, cause in faults:
        print(printable(f"FAIL {name}: {cause}"))
    for name in unproven:
        print(printable(f"note {name}: doing nothing fails, but it has no solution to try"))
    sound = len(tasks) + len(broken) - len(faults) - len(unproven)
    print(
        f"{sound:,} of {plural(len(tasks) + len(broken), 'task')} proved sound; "
        f"{sum(each.solved for each in results):,} passed with their own solution."
    )
    raise typer.Exit(1 if faults else 0)
