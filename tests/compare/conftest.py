from types import SimpleNamespace

import pytest

from editact.batch.runner import Limits
from editact.compare.report import Comparison
from editact.compare.run import Episodes
from editact.config.loading import load_settings
from tests import scripted


@pytest.fixture
def models(serve):
    """Start a server for all four roles, and return it with the settings that point at it."""

    def start(actor, **scripts):
        usual = {role: getattr(scripted, role) for role in ("judge", "reviser", "selector")}
        script = scripted.actor(actor) if isinstance(actor, str) else actor
        server = serve(actor=script, **usual | scripts)
        return server, {role: own | {"retries": 0} for role, own in server.settings.items()}

    return start


@pytest.fixture
def compare(models, tmp_path):
    """Run a comparison, in Docker if the test is marked `slow` and otherwise in bubblewrap."""

    def run(suite, actor, strategies="react", trials=1, scripts=None, tasks=(), **options):
        server, settings = actor if isinstance(actor, tuple) else models(actor, **scripts or {})
        agent, separate = options.pop("agent", None), options.pop("separate", False)
        check_first, limits = options.pop("check_first", False), options.pop("limits", Limits(2))
        fork = options.pop("fork", False)
        loaded = load_settings(**settings | options)
        out = tmp_path / "out"
        episodes = Episodes(str(suite), tasks, loaded, agent, separate)
        episodes.run(strategies.split(","), trials, out, None, limits, check_first, fork=fork)
        (report := Comparison(out)).write()
        return SimpleNamespace(
            server=server,
            report=report,
            episodes=report.episodes,
            rewards=[episode.reward for episode in report.episodes],
            strategies=report.strategies,
            runs=[out / "runs" / episode.key for episode in report.episodes],
        )

    return run
