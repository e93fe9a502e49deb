"""What a round of rejection sampling came to."""

from pathlib import Path

from editact.compare.report import Comparison
from editact.reports.text import plural


def collected(folder: Path) -> tuple[list[str], bool]:
    """Return the lines to show, and whether sampling worked at all."""
    found = Comparison(folder)
    scored = [each for each in found.episodes if each.reward is not None]
    passes = [each.task for each in scored if each.passed]
    line = (
        f"{folder}: {len(passes):,} of {plural(len(scored), 'run')} of {found.plan.strategies[0]} "
        f"passed, on {len(set(passes)):,} of {plural(len(found.plan.tasks), 'task')}."
    )
    return [line, *found.notes], not found.all_failed
