"""`best3-trajectory`: a selector keeps one of several recorded runs."""

import shutil
import time
from pathlib import Path

from editact.core.usage import add_usage, metered
from editact.editing.selector import Selector
from editact.records.format import RUN_FILE, Run
from editact.records.history import final_history
from editact.records.reader import read_events, read_run
from editact.records.writer import save_run


def attempt_folders(folder: Path, count: int) -> list[Path]:
    """Return the folder of each attempt. A single attempt is recorded in the run's own folder."""
    return [folder / "attempts" / str(n + 1) for n in range(count)] if count > 1 else [folder]


async def keep_best(selector: Selector, folder: Path, count: int) -> Run:
    """Copy the chosen attempt's record into `folder`, with the usage and time of all."""
    attempts = attempt_folders(folder, count)
    runs = list(map(read_run, attempts))
    started = time.time()
    with metered() as usage:
        histories = [final_history(read_events(each)) for each in attempts]
        choice = await selector.best_run(runs[0].task, histories)
    for file in attempts[choice.position].iterdir():
        if file.name != RUN_FILE:
            shutil.copy(file, folder)
    took = time.time() - started + sum((run.ended or run.started) - run.started for run in runs)
    best = runs[choice.position]
    selection = {
        "chosen": choice.position + 1,
        "reason": choice.fallback or choice.reason,
        "rewards": [run.reward for run in runs],
    }
    run = best.changed(
        started=runs[0].started,
        ended=runs[0].started + took,
        steps=sum(run.steps for run in runs),
        fallbacks=best.fallbacks + bool(choice.fallback),
        usage=add_usage(*(run.usage for run in runs), usage),
        extra=best.extra | {"selection": selection},
    )
    save_run(folder, run)
    return run
