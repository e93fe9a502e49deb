"""`editact exec`."""

import sys
from typing import Annotated

import typer

from editact.cli import options


def exec_agent(
    command: Annotated[list[str], typer.Argument(help="Run this program, with its arguments.")],
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Forward to this URL, not to where the agent would go."),
    ] = None,
    mode: options.Mode = None,
    log: options.Log = None,
    config: options.Config = None,
) -> None:
    """Run an agent, such as claude, codex or aider, behind a proxy that edits its steps."""
    from editact.config.loading import load_settings
    from editact.integrations.http.proxy.launch import run_behind_proxy
    from editact.integrations.http.proxy.metrics import Metrics
    from editact.reports.activity import showing_warnings_afterwards

    settings, metrics = load_settings(config, mode=mode, log=log), Metrics()
    with showing_warnings_afterwards():
        status = run_behind_proxy(command, upstream, settings, metrics)
    print(f"editact: {metrics.summary}", file=sys.stderr)
    raise typer.Exit(status)
