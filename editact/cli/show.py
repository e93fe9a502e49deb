"""`editact show`."""

from pathlib import Path
from typing import Annotated

import typer

from editact.cli.compare import print_comparison
from editact.cli.options import Config


def show(
    path: Annotated[Path, typer.Argument(help="A run, a comparison or a decision log.")],
    full: Annotated[bool, typer.Option("--full", help="Shorten no text.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page, and print nothing else.")
    ] = None,
    config: Config = None,
) -> None:
    """Read a run, a comparison or a decision log, with each rewrite as before and after."""
    from editact.config.loading import load_settings
    from editact.records.reader import runs_in

    load_settings(config)
    if any(path.glob("episodes.jsonl")):
        _comparison(path, html)
    elif folders := runs_in(path):
        _log(path, folders, full, html)
    else:
        _run(path, full, html)


def _comparison(folder: Path, html: Path | None) -> None:
    from editact.compare.report import Comparison

    if html:
        Comparison(folder).write_page(html)
    else:
        print_comparison(Comparison(folder))


def _log(path: Path, folders: list[Path], full: bool, html: Path | None) -> None:
    from editact.reports.activity import plain_console
    from editact.reports.run_page import RunPage, room_for, write_runs
    from editact.reports.summary import Summary
    from editact.reports.terminal import RunView

    summary = Summary.of(folders, full)
    if html:
        room = None if full else room_for(summary.labels.total())
        pages = (RunPage(folder, room) for folder in folders)
        write_runs(html, path.resolve().name, [summary.totals, *summary.noisy_turns], pages)
        return
    view = RunView(plain_console(), full=full)
    for entry in (*summary.noisy_turns, summary.totals):
        view.entry(entry)


def _run(path: Path, full: bool, html: Path | None) -> None:
    from editact.records.reader import read_events, read_run
    from editact.reports.activity import plain_console
    from editact.reports.run_page import RunPage, room_for, write_runs
    from editact.reports.terminal import RunView

    run = read_run(path)
    if html:
        page = RunPage(path, None if full else room_for(run.steps))
        write_runs(html, run.task.partition("\n")[0][:100], [], [page])
        return
    view = RunView(plain_console(), full=full)
    for event in read_events(path):
        view.event(event)
    view.summary(run)
