"""EditAct as a user installs it: outside the checkout, with no extra."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from editact.testing import call, verdict
from tests.helpers import ROOT, bash

pytestmark = pytest.mark.slow

UV = Path(sys.executable).with_name("uv")


def sh(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def not_source(folder, names):
    """What git ignores at the top can be gigabytes, such as trained models."""
    lines = (ROOT / ".gitignore").read_text().split() if Path(folder) == ROOT else []
    patterns = (".*", "__pycache__", *(line.strip("/") for line in lines))
    return shutil.ignore_patterns(*patterns)(folder, names)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_does_a_task_in_docker_and_brings_no_torch(serve, tmp_path, source):
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT, checkout, ignore=not_source)
    if source == "wheel":
        sh(UV, "build", "--out-dir", tmp_path, checkout)
        (target,) = tmp_path.glob("*.whl")
    else:
        commit = "git init && git add . && git -c user.name=t -c user.email=t@t commit -m test"
        sh("sh", "-c", commit, cwd=checkout)
        target = f"git+{checkout.as_uri()}"
    sh(UV, "venv", "--python", sys.executable, tmp_path / "env")
    sh(
        UV,
        "pip",
        "install",
        "-p",
        tmp_path / "env",
        "-c",
        ROOT / "constraints.txt",
        target,
        cwd=tmp_path,
    )
    shutil.rmtree(checkout)
    installed = tmp_path / "env/bin/editact"
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch*"))

    server = serve(
        m=[
            bash("ls /.dockerenv"),
            verdict("critical"),
            call("finish", {"answer": "ok"}),
            verdict("critical"),
        ]
    )
    environment = os.environ | {"ACTOR_MODEL": "m", "ACTOR_BASE_URL": server.url}
    printed = sh(
        installed, "run", "Go.", "--json", "--config=conversation", cwd=tmp_path, env=environment
    )
    assert json.loads(printed)["answer"] == "ok"
    assert server.requests()[2].body["messages"][-1]["content"] == "/.dockerenv"

    bare = subprocess.run([installed, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert bare.returncode == 2 and "pip install 'editact[embedded]'" in bare.stderr
