"""`editact doctor`."""

import typer

from editact.cli.options import Config, SandboxKind

_COLOURS = {"ok": "green", "note": "cyan", "FAIL": "red"}


def doctor(sandbox: SandboxKind = None, config: Config = None) -> None:
    """Check the models and the sandbox with a few short calls, and say how to fix each problem."""
    from rich.text import Text

    from editact.config.loading import load_settings
    from editact.loop.doctor import examine
    from editact.reports.activity import plain_console, showing_activity
    from editact.reports.text import printable

    settings = load_settings(config, sandbox={"kind": sandbox})
    with showing_activity():
        findings = list(examine(settings))
    console = plain_console()
    for state, subject, detail in findings:
        heading = (f"{state:5}", _COLOURS[state]), (f"{subject}: ", "bold")
        console.print(Text.assemble(*heading, printable(detail)), soft_wrap=True)
    raise typer.Exit(any(finding.state == "FAIL" for finding in findings))
