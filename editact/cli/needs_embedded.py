"""For `make demo`: exits with 0 only if the settings run a model in this process."""

import sys

from editact.config.endpoints import resolve, runs_in_process
from editact.config.loading import load_settings
from editact.core.errors import InputError


def needs_embedded(config: str | None = None) -> bool:
    """Whether torch must be installed. Bad settings are left for the demo to report."""
    try:
        settings = load_settings(config)
        endpoints = (resolve(settings, role) for role in ("actor", "judge", "reviser"))
        return any(map(runs_in_process, endpoints))
    except InputError:
        return False


if __name__ == "__main__":
    sys.exit(not needs_embedded(*sys.argv[1:]))
