"""`editact view`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from editact.cli.options import Config, Host, Port


def view(
    path: Annotated[Path, Argument(help="Open this decision log, run or comparison.")],
    port: Port = 8401,
    host: Host = "127.0.0.1",
    config: Config = None,
) -> None:
    """Serve a live page of conversations, edits and their effect, and mark edits good or bad."""
    from editact.config.loading import load_settings
    from editact.view.app import serve

    serve(path, host, port, load_settings(config), lambda url: print(f"Serving {url}", flush=True))
