"""The commands that read past runs and logs: `show`, `replay` and `import`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from editact.cli import options
from editact.cli.comparing import print_comparison
from editact.cli.options import count, takes
from editact.core.errors import InputError
from editact.reports.tables import print_tables
from editact.reports.text import plural, print_lines, printable

SHOWN_TURNS = 20
# More than a usual run holds, so that the garbage collector seldom visits one that is in use.
OBJECTS_BETWEEN_COLLECTIONS = 20_000


def show(
    path: Annotated[
        Path | None,
        Argument(help="Show this run, comparison or decision log, not the project's log."),
    ] = None,
    full: Annotated[bool, Option("--full", help="Show every text in full.")] = False,
    html: Annotated[Path | None, takes("FILE", "Write an HTML page instead.")] = None,
    conversation: Annotated[
        str | None, takes("ID", "Show only this conversation of a log.")
    ] = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
) -> None:
    """Show a run, a comparison or a decision log, with each rewrite as before and after."""
    from editact.reports.summary import Summary, is_log
    from editact.reports.terminal import RunView

    options.settings(config)
    path = path or options.project_log(config)
    if html and (conversation or as_json):
        raise InputError("--html does not go with --conversation or --json")
    if conversation is not None:
        _print_runs(_runs_of(path, conversation), full, as_json)
    elif any(path.glob("episodes.jsonl")):
        _show_comparison(path, html, as_json)
    elif html:
        from editact.reports.run_page import write_runs

        write_runs(html, path, full)
    elif not is_log(path):
        _print_runs([path], full, as_json)
    elif as_json:
        print(json.dumps(Summary(path, full).as_json()))
    else:
        summary = Summary(path, full)
        RunView(full=full).show(*summary.noisy_turns, summary.totals)


def _print_runs(folders: list[Path], full: bool, as_json: bool) -> None:
    from editact.records.reader import read_events, read_run
    from editact.reports.terminal import RunView

    view = RunView(full=full)
    for folder in folders:
        run, events = read_run(folder), read_events(folder)
        if as_json:
            print(json.dumps(run.model_dump() | {"events": [e.model_dump() for e in events]}))
            continue
        for event in events:
            view.event(event)
        view.summary(run)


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


@options.with_groups
def replay(
    logs: options.Runs,
    revise: Annotated[bool, Option("--revise", help="Also write each revision.")] = False,
    tools: Annotated[
        Path | None, takes("FILE", "Read the agent's tools from this JSON file.")
    ] = None,
    limit: Annotated[int | None, count("Judge at most N steps.")] = None,
    kind: options.JudgeKind = None,
    estimate: Annotated[bool, Option("--estimate", help="Only say what it would cost.")] = False,
    full: Annotated[bool, Option("--full", help="Show every flagged turn, whole.")] = False,
    out: Annotated[Path | None, takes("DIR", "Keep the results here, to resume.")] = None,
    *,
    budget: options.Budget,
    config: options.Config = None,
    html: Annotated[Path | None, takes("FILE", "Also write the report as this page.")] = None,
) -> None:
    """Show what EditAct would have flagged and written in past runs. Nothing is run."""
    import gc
    import tempfile

    from editact.config.project import project_file, project_settings
    from editact.importers.files import Imported, as_runs
    from editact.records.writer import Draft
    from editact.replay.past_runs import read_tools
    from editact.replay.report import ReplayReport
    from editact.replay.run import Replay, can_screen
    from editact.reports.terminal import RunView

    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    settings = project_settings(config, Path.cwd(), judge={"kind": kind}, observe_revisions=revise)
    limits = budget.limits(settings.review_budget.cost_usd)
    drafts = dict[Path, Draft]() if can_screen(settings) and not out else None
    with (
        options.activity() as console,
        as_runs(logs, imported := Imported(), drafts) as folders,
        tempfile.TemporaryDirectory() as scratch,
    ):
        if found := project_file(Path.cwd()):
            console.print(printable(f"Using {found}"), soft_wrap=True)
        batch = Replay(folders, settings, read_tools(tools) if tools else (), limit, drafts)
        cost = printable(batch.survey())
        if estimate:
            return print(cost)
        console.print(cost, soft_wrap=True)
        stopped = batch.run(out or Path(scratch), limits)
    report = ReplayReport(
        batch, imported.lines + [f"Stopped early, since {stopped}."] * bool(stopped)
    )
    flagged, notes = report.entries, report.notes
    RunView(full=full).show(*(flagged if full else flagged[:SHOWN_TURNS]))
    hidden = 0 if full else max(len(flagged) - SHOWN_TURNS, 0)
    notes += [f"{hidden:,} more flagged turns show with --full or --html."] * bool(hidden)
    print()
    print_tables(report.tables, notes)
    if page := html or (out and out / "report.html"):
        report.write_page(page, full)
        print_lines(f"See {page}")
    judged = [each for each in batch.results if each.key not in batch.unjudged]
    raise Exit(1 if judged and all(each.error for each in judged) else 0)


def import_logs(
    files: Annotated[list[Path], Argument(help="Read these log files or folders.")],
    out: options.Results,
    as_json: options.AsJson = False,
    config: options.Config = None,
) -> None:
    """Convert other agents' logs to EditAct runs. Each log's format is detected."""
    from editact.importers import files as importers

    options.settings(config)
    with options.activity():
        totals = importers.import_logs(files, out)
    counts = f"{plural(totals.runs, 'run')} with {plural(totals.steps, 'step')}"
    line = f"Imported {counts} into {out}, and skipped {totals.skipped:,}."
    failed = totals.runs - totals.passed - totals.unknown
    rewards = f"{totals.passed:,} passed, {failed:,} failed and {totals.unknown:,} unknown"
    lines = map(printable, [line, f"Rewards: {rewards}.", *totals.lines])
    print(json.dumps(totals.as_json()) if as_json else "\n".join(lines))
    raise Exit(0 if totals.runs else 2)
