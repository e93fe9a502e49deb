"""The embedded model on llama.cpp's server. CONTRIBUTING.md says how to run these."""

import json
import os
import subprocess
import sys

import pytest

from editact.records import read_events
from editact.records.reader import runs_in
from tests.helpers import ROOT
from tests.processes import editact

pytestmark = [pytest.mark.realserver, pytest.mark.timeout(1200)]


@pytest.fixture
def url(monkeypatch, tmp_path):
    url = os.environ["LLAMA_URL"]
    (tmp_path / "config.yaml").write_text(
        f"actor: {{model: smol, base_url: '{url}', actions: text}}"
    )
    monkeypatch.chdir(tmp_path)
    return url


def test_doctor_passes(url):
    done = editact("doctor", "--config=config.yaml")
    assert done.returncode == 0 and "logprobs: available" in done.stdout


def test_run_does_a_task(url, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/port.txt").write_text("7412\n")
    done = editact(
        "run", "Which number is in port.txt?", "--workdir=work", "--config=config.yaml", "--json"
    )
    print(done.stderr)
    assert "7412" in json.loads(done.stdout)["answer"]


def test_smolagents_finishes_a_task_through_the_proxy(url, proxy, tmp_path):
    served = proxy(
        url, "smolagents", profile="compact", reviser={"max_tokens": 200}, log=tmp_path / "log"
    )
    environment = os.environ | {
        "PROXY_URL": served,
        "OPENAI_MODEL": "smol",
        "OPENAI_API_KEY": "none",
    }
    task = "Compute 1234 * 5678 with the * operator of Python, and give the result."
    command = [sys.executable, ROOT / "agents/smolagents_agent.py", task]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    (run,) = runs_in(tmp_path / "log")
    print(editact("show", run).stdout)
    assert str(1234 * 5678) in done.stdout
    assert any(event.decision.label for event in read_events(run) if event.type == "decision")
