"""`editact serve`."""

from typing import Annotated

from typer import Option

from editact.cli.options import Config, Host, Log, Mode, Port


def serve(
    upstream: Annotated[str, Option(metavar="URL", help="Forward to this URL, which ends in /v1.")],
    port: Port = 8400,
    host: Host = "127.0.0.1",
    workers: Annotated[
        int, Option(min=1, max=256, metavar="N", help="Serve with this many processes.")
    ] = 1,
    mode: Mode = None,
    log: Log = None,
    config: Config = None,
) -> None:
    """Serve a proxy that edits any agent's steps. Set the agent's base URL to its address."""
    from editact.config.loading import load_settings
    from editact.integrations.http.proxy import server
    from editact.reports.activity import showing_warnings

    settings = load_settings(config, mode=mode, log=log)
    with showing_warnings() as console:

        def on_ready(url: str) -> None:
            console.print(f"Serving {url} in {settings.mode} mode", soft_wrap=True)

        server.serve(upstream, host, port, settings, workers, on_ready, showing_warnings)
