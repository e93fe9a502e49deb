"""Scripted models and small suites for comparisons."""

import contextlib
import io
import json
import re
import tarfile
from types import SimpleNamespace

import docker
import yaml
from typer.testing import CliRunner

from editact import EditActError
from editact.cli import app
from editact.sandbox.images import ensure_built
from editact.testing import call, say, verdict
from tests.helpers import bash, prompt_of


def cli(*arguments, cwd="."):
    """Run a command in this process, which saves the seconds that its imports take."""
    with contextlib.chdir(cwd):
        result = CliRunner().invoke(app, list(map(str, arguments)))
    code, stderr = result.exit_code, result.stderr
    if isinstance(result.exception, EditActError):
        code, stderr = 2, f"{stderr}error: {result.exception}"
    elif not isinstance(result.exception, SystemExit | None):
        raise result.exception
    return SimpleNamespace(returncode=code, stdout=result.stdout, stderr=stderr)


def actor(commands):
    """Runs the command that belongs to the instruction, then answers with what it printed."""

    def reply(request):
        messages = request.body.get("messages", [{"role": "user", "content": ""}])
        if messages[-1]["role"] == "tool":
            return say(messages[-1]["content"])
        instruction = next(m["content"] for m in messages if m["role"] == "user")
        command = commands(instruction) if callable(commands) else commands
        name = request.body["tools"][0]["function"]["name"]
        return call(name, {"command": command}, "My own thought.")

    return reply


def following(request):
    """Runs the commands that the instruction lists, one a step, and then answers."""
    messages = request.body.get("messages", [{"role": "user", "content": ""}])
    commands = next(m["content"] for m in messages if m["role"] == "user").split(" THEN ")
    done = sum(message["role"] == "tool" for message in messages)
    return bash(commands[done], "My own thought.") if done < len(commands) else say("Done.")


def listed_task(name, *commands, check="test -e done"):
    return {"id": name, "instruction": " THEN ".join(commands), "check": check}


def judge(request):
    return verdict(
        "noisy" if "WRONG" in prompt_of(request).split("<agent_turn>")[-1] else "critical"
    )


def reviser(request):
    return bash("touch done", "The revised thought.")


def selector(request):
    """Chooses the first candidate that is not WRONG."""
    candidates = re.findall(
        r'<candidate number="(\d+)">(.*?)</candidate>', prompt_of(request), re.S
    )
    return f"<choice>{next((n for n, text in candidates if 'WRONG' not in text), 1)}</choice>"


def quick(folder, *tasks):
    usual = {"instruction": "Make done.", "check": "test -e done", "solution": "touch done"}
    listed = [{"id": f"t{n}"} | usual | task for n, task in enumerate(tasks or [{}])]
    (folder / "suite.yaml").write_text(yaml.safe_dump(listed))
    return folder / "suite.yaml"


TEST_SH = """#!/bin/bash
if [ -e done ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
"""


def harbor(folder, name="task", **files):
    usual = {
        "instruction.md": "Make done.",
        "task.toml": 'schema_version = "1.4"\n',
        "tests/test.sh": TEST_SH,
        "solution/solve.sh": "touch done",
    }
    for path, text in (usual | files).items():
        if text is not None:
            (folder / "suite" / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "suite" / name / path).write_bytes(text.encode())
    return folder / "suite"


def episodes_in(folder):
    file = folder / "episodes.jsonl"
    lines = file.read_text().splitlines(keepends=True) if file.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def built(name, files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for path, data in files.items():
            (entry := tarfile.TarInfo(path)).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    ensure_built(docker.from_env(), name, packed.getvalue, 600)
    return name
