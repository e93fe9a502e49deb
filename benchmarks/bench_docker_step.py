"""A whole step in Docker with instant models, beside mini-swe-agent in the same image."""

import contextlib
import io
import os
import statistics
import tempfile
import time
from itertools import pairwise

from instant import instant_server
from measure import heading, row

from editact.loop import run_task
from editact.sandbox.images import default_image

STEPS, ROUNDS = 40, 3

os.environ |= {"MSWEA_SILENT_STARTUP": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def ours(url):
    """Each step asks the actor and the judge, runs `ls /`, and is recorded."""
    ends = []

    def note(event):
        if event.author == "tool":
            assert "usr" in event.message["content"]
            ends.append(time.perf_counter())

    roles = {
        "actor": {"model": "actor", "base_url": url.replace("/v1", "/execute_bash/v1")},
        "world_model": {"model": "judge", "base_url": url},
    }
    with tempfile.TemporaryDirectory() as out:
        limits = {"budget": {"steps": STEPS}, "sandbox": {"kind": "docker"}}
        run = run_task("Look.", out=out, on_event=note, **limits, **roles)
    assert run.usage["judge"].calls == STEPS and not run.fallbacks
    return ends


def theirs(url):
    """With its defaults, but for the cost limit. It keeps no record."""
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments.docker import DockerEnvironment
    from minisweagent.models.litellm_model import LitellmModel

    ends = []

    class Timed(DockerEnvironment):
        def execute(self, *arguments, **options):
            result = super().execute(*arguments, **options)
            assert "usr" in result["output"]
            ends.append(time.perf_counter())
            return result

    server = {"api_base": url.replace("/v1", "/bash/v1"), "api_key": "none"}
    model = LitellmModel(
        model_name="openai/actor", model_kwargs=server, cost_tracking="ignore_errors"
    )
    with contextlib.redirect_stdout(io.StringIO()):
        container = Timed(image=default_image(), run_args=["--rm", "--init", "--network=none"])
        try:
            prompts = {"system_template": "Work.", "instance_template": "{{task}}"}
            DefaultAgent(model, container, step_limit=STEPS, cost_limit=0, **prompts).run("Look.")
        finally:
            container.cleanup()
    assert len(ends) == STEPS
    return ends


gaps = {ours: [], theirs: []}
with instant_server() as url:
    for _ in range(ROUNDS):
        for agent, found in gaps.items():
            found += [1000 * (later - sooner) for sooner, later in pairwise(agent(url))]
our_ms, their_ms = map(statistics.median, gaps.values())
heading(f"A whole step in Docker, median over {ROUNDS} runs of {STEPS} steps")
row("EditAct, judge included", f"{our_ms:.1f} ms")
row("mini-swe-agent", f"{their_ms:.1f} ms", f"{their_ms / our_ms:.1f} times as long (target: 5)")
