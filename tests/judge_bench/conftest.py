import json

import pytest

from editact.batch.runner import Limits
from editact.config.loading import load_settings
from judge_bench.run import benchmark
from tests.judge_bench.rows import echo


@pytest.fixture
def server(serve):
    return serve(judge=echo)


@pytest.fixture
def bench(tmp_path, server):
    """Run a benchmark, and return what its metrics.json holds."""

    def run(data, out="out", judge=None, limits=None, **options):
        section = server.settings["judge"] | {"retries": 0} | (judge or {})
        settings = load_settings(judge=section)
        benchmark(str(data), tmp_path / out, settings, limits or Limits(), **options)
        return json.loads((tmp_path / out / "metrics.json").read_text())

    return run
