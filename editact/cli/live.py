"""Running a task while showing it in the terminal."""

from pathlib import Path

from editact.config.settings import Settings
from editact.loop import run_task
from editact.records.format import PATCH_FILE, RUN_FILE, Run
from editact.records.reader import read_run
from editact.reports.activity import showing_activity
from editact.reports.terminal import RunView
from editact.reports.text import printable

EXIT_STATUS = {"error": 1, "interrupted": 130}


def watch(task: str, folder: Path, workdir: Path | None, settings: Settings) -> Run:
    """Run a task, print its steps on stderr, and say where its record is, also after Ctrl-C."""
    with showing_activity() as console:
        view = RunView(console)
        try:
            run = run_task(task, out=folder, workdir=workdir, config=settings, on_event=view.event)
        except KeyboardInterrupt:
            if not (folder / RUN_FILE).exists():
                raise
            run = read_run(folder)
    view.summary(run)
    patch = folder / PATCH_FILE
    if patch.exists() and patch.stat().st_size:
        console.print(printable(f"      patch {patch}"), soft_wrap=True)
    console.print(printable(f"     record {folder}"), soft_wrap=True)
    return run
