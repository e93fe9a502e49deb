"""`editact exec`, with small programs. tests/agents/test_coding_agents.py has the real ones."""

import os
import signal
import subprocess
import sys

from editact.testing import verdict
from tests.helpers import EDITACT, bash, eventually
from tests.processes import editact
from tests.upstreams import spoken

AGENT = """
import json, os, sys, urllib.request
asked = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}
for url, tool in (
    (os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"type": "function", "function": {"name": "execute_bash"}}),
    (os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {"name": "execute_bash", "input_schema": {}}),
):
    print(urllib.request.urlopen(url, json.dumps(asked | {"tools": [tool]}).encode()).read())
print(sys.argv[1:])
sys.exit(7)
"""  # noqa: E501


def test_each_provider_is_reached_where_the_program_would_have_gone(serve):
    turns = [bash("WRONG"), verdict("noisy"), bash("RIGHT")]
    openai, anthropic = (serve(m=map(spoken, turns)) for _ in range(2))
    urls = {"OPENAI_BASE_URL": openai.url, "ANTHROPIC_BASE_URL": anthropic.url[:-3]}
    done = editact("exec", "--", sys.executable, "-c", AGENT, "--log", env=os.environ | urls)
    assert (done.returncode, done.stdout.count("RIGHT"), "WRONG" in done.stdout) == (7, 2, False)
    assert "['--log']" in done.stdout and "editact: 2 turns, 2 rewrites" in done.stderr
    assert len(openai.requests()) == len(anthropic.requests()) == 3


def test_a_missing_program_and_one_that_ignores_the_proxy_are_named(dead_url):
    missing, idle = (editact("exec", "--upstream", dead_url, name) for name in ("no-such", "true"))
    assert missing.returncode == 2 and "cannot start no-such" in missing.stderr
    assert idle.returncode == 0 and "no reply came through the proxy" in idle.stderr


def test_sigterm_reaches_the_program(dead_url, tmp_path):
    script = "trap 'exit 9' TERM; sleep 1; touch ready; while :; do sleep 0.05; done"
    command = [EDITACT, "exec", "--upstream", dead_url, "sh", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        eventually((tmp_path / "ready").exists)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 9
