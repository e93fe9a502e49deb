"""`editact serve`."""

from typing import Annotated

from typer import Option

from editact.cli.options import Config, Log, Mode


def serve(
    upstream: Annotated[str, Option(metavar="URL", help="Forward to this URL, which ends in /v1.")],
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="Listen on this port; 0 picks a free one.")
    ] = 8400,
    host: Annotated[
        str, Option(help="Listen on this address. Set EDITACT_TOKEN unless it is loopback.")
    ] = "127.0.0.1",
    mode: Mode = None,
    log: Log = None,
    config: Config = None,
) -> None:
    """Serve a proxy that edits any agent's steps. Set the agent's base URL to its address."""
    from editact.config.loading import load_settings
    from editact.integrations.http.proxy import app
    from editact.reports.activity import showing_warnings

    settings = load_settings(config, mode=mode, log=log)
    with showing_warnings() as console:

        def on_ready(url: str) -> None:
            console.print(f"Serving {url} in {settings.mode} mode", soft_wrap=True)

        app.serve(upstream, host, port, settings, on_ready)
