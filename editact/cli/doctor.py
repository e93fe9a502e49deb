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
    has_failed, stdout = False, plain_console()
    with showing_activity() as stderr:
        # On one terminal, only the spinner's own console can print above the spinner.
        console = stderr if stdout.is_terminal and stderr.is_terminal else stdout
        for state, subject, detail in examine(settings):
            heading = (f"{state:5}", _COLOURS[state]), (f"{subject}: ", "bold")
            console.print(Text.assemble(*heading, printable(detail)), soft_wrap=True)
            has_failed |= state == "FAIL"
    raise typer.Exit(has_failed)
