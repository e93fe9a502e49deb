"""Our requests and server settings, checked by vLLM's own models and parser: `make vllm`."""

import json
import os
import subprocess

import pytest

from editact import Editor
from editact.config.loading import load_settings
from editact.loop import build_graph
from editact.testing import call, say, verdict
from editact.world import Simulator
from tests.helpers import ROOT, TASK, TOOLS, bash, result

pytestmark = pytest.mark.vllm

PRESETS = ("hosted", "browsecomp", "terminal-bench", "doc2repo", "conversation", "aewm-vllm")


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_vllm_takes_our_requests_and_settings_and_refuses_wrong_ones(serve, tmp_path):
    def actor(request):
        first = request.body["messages"][-1]["role"] != "tool"
        return call("add", {"a": 1, "b": 1}, reasoning="Hm.") if first else say("3")

    server = serve(
        actor=actor,
        judge=lambda _: verdict("noisy"),
        reviser=lambda _: call("add", {"a": 1, "b": 2}, "Better."),
        selector=lambda _: "1",
        simulator=lambda _: "3",
    )
    question = {"messages": [{"role": "user", "content": "Add."}]}
    for preset in PRESETS:
        settings = load_settings(preset, **server.settings, budget={"steps": 2})
        settings = settings.model_copy(update={"search": load_settings().search})
        build_graph([add], config=settings).invoke(question)
    turn = bash("ls", reasoning_content="Hm.")
    forced = {"type": "function", "function": {"name": "execute_bash"}}
    for profile, kind in (("shared", "fast"), ("compact", "fast"), ("aewm", "llm")):
        editor = Editor(
            config=load_settings(**server.settings), profile=profile, judge={"kind": kind}
        )
        editor.review([*TASK, turn, result(turn, "")], bash("ls"), TOOLS, tool_choice=forced)
    (simulator := Simulator("terminal", config="agentworld-vllm", **server.settings)).reset()
    simulator.step(turn["tool_calls"][0])

    bodies = [each.body for each in server.requests()]
    assert {"top_logprobs", "top_k", "stream_options", "tool_choice"} <= set().union(*bodies)
    wrong = [bodies[0] | {"top_kay": 1}, bodies[0] | {"tool_choice": "any"}]
    (typo := tmp_path / "typo.yaml").write_text("model: a\nreasoning-parsers: qwen3")
    files = sorted((ROOT / "configs/vllm").iterdir())
    done = subprocess.run(
        [ROOT / ".venv/vllm/bin/python", ROOT / "tests/vllm/checks.py", *files, typo],
        input=json.dumps(bodies + wrong),
        capture_output=True,
        text=True,
        env=os.environ | {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1"},
    )
    assert done.returncode == 0, done.stderr
    of_requests, of_files = json.loads(done.stdout.splitlines()[-1])
    assert of_requests[:-2] == [None] * len(bodies) and all(of_requests[-2:])
    assert of_files[:-1] == [None] * len(files) and of_files[-1]
    print(f"{len(bodies)} requests and {len(files)} files")
