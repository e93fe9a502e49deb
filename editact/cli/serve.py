"""`editact serve`."""

from pathlib import Path
from typing import Annotated

import typer

from editact.cli.options import Config


def serve(
    upstream: Annotated[
        str, typer.Option(metavar="URL", help="The agent's server, ending in /v1.")
    ],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")
    ] = 8400,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, it needs EDITACT_TOKEN.")
    ] = "127.0.0.1",
    mode: Annotated[
        str | None, typer.Option(metavar="M", help="edit, or observe to only label.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a decision log here.")
    ] = None,
    config: Config = None,
) -> None:
    """Put EditAct between any agent and its model: give the agent this proxy as its base URL."""
    from editact.config.loading import load_settings
    from editact.integrations.http.proxy import app
    from editact.reports.activity import showing_warnings

    settings = load_settings(config, mode=mode, log=log)
    with showing_warnings() as console:
        app.serve(
            upstream,
            host,
            port,
            settings,
            lambda url: console.print(f"Serving {url} in {settings.mode} mode", soft_wrap=True),
        )
