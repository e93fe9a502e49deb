"""`editact show`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from editact.cli.compare import print_comparison
from editact.cli.options import Config


def show(
    path: Annotated[Path, Argument(help="Show this run, comparison or decision log.")],
    full: Annotated[bool, Option("--full", help="Show every text in full.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page instead.")] = None,
    config: Config = None,
) -> None:
    """Show a run, a comparison or a decision log, with each rewrite as before and after."""
    from editact.config.loading import load_settings
    from editact.records.reader import read_events, read_run
    from editact.reports.activity import plain_console
    from editact.reports.summary import Summary, is_log
    from editact.reports.terminal import RunView

    load_settings(config)
    if any(path.glob("episodes.jsonl")):
        from editact.compare.report import Comparison

        return Comparison(path).write_page(html) if html else print_comparison(Comparison(path))
    if html:
        from editact.reports.run_page import write_runs

        return write_runs(html, path, full)
    view = RunView(plain_console(), full=full)
    if is_log(path):
        summary = Summary.of(path, full)
        for entry in (*summary.noisy_turns, summary.totals):
            view.entry(entry)
    else:
        run = read_run(path)
        for event in read_events(path):
            view.event(event)
        view.summary(run)
    return None
