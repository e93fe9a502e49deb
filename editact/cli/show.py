"""`editact show`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from editact.cli.compare import print_comparison
from editact.cli.options import AsJson, Config
from editact.core.errors import InputError


def show(
    path: Annotated[Path, Argument(help="Show this run, comparison or decision log.")],
    full: Annotated[bool, Option("--full", help="Show every text in full.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page instead.")] = None,
    conversation: Annotated[
        str | None, Option(metavar="ID", help="Show only this conversation of a log.")
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show a run, a comparison or a decision log, with each rewrite as before and after."""
    from editact.config.loading import load_settings
    from editact.reports.summary import is_log

    load_settings(config)
    if html and (conversation or as_json):
        raise InputError("--html does not go with --conversation or --json")
    if conversation is not None:
        return _print_runs(_runs_of(path, conversation), full, as_json)
    if any(path.glob("episodes.jsonl")):
        return _show_comparison(path, html, as_json)
    if html:
        from editact.reports.run_page import write_runs

        return write_runs(html, path, full)
    return _print_log(path, full, as_json) if is_log(path) else _print_runs([path], full, as_json)


def _show_comparison(path: Path, html: Path | None, as_json: bool) -> None:
    from editact.compare.report import Comparison

    if as_json:
        return print(json.dumps(Comparison(path).summary))
    return Comparison(path).write_page(html) if html else print_comparison(Comparison(path))


def _runs_of(log: Path, conversation_id: str) -> list[Path]:
    from editact.records.index import read_index

    names = sorted(r.source for r in read_index(log).runs if r.conversation_id == conversation_id)
    if not names:
        raise InputError(f"{log}: no conversation has the id {conversation_id!r}")
    return [log / name for name in names]


def _print_log(log: Path, full: bool, as_json: bool) -> None:
    from editact.reports.activity import plain_console
    from editact.reports.summary import Summary
    from editact.reports.terminal import RunView

    summary, view = Summary.of(log, full), RunView(plain_console(), full=full)
    if as_json:
        return print(json.dumps(summary.as_json()))
    for entry in (*summary.noisy_turns, summary.totals):
        view.entry(entry)
    return None


def _print_runs(folders: list[Path], full: bool, as_json: bool) -> None:
    from editact.records.reader import read_events, read_run
    from editact.reports.activity import plain_console
    from editact.reports.terminal import RunView

    view = RunView(plain_console(), full=full)
    for folder in folders:
        run, events = read_run(folder), read_events(folder)
        if as_json:
            print(json.dumps(run.model_dump() | {"events": [e.model_dump() for e in events]}))
            continue
        for event in events:
            view.event(event)
        view.summary(run)
