"""A long comparison through every kind of fault. `make soak` runs it, as root for its tmpfs."""

import json
import os
import random
import re
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import docker
import pytest
import yaml

from editact.records import read_events, read_run
from editact.sandbox.docker import PROCESS_LABEL
from editact.testing import Raw, say, verdict
from tests.helpers import EDITACT, bash, refusal
from tests.scripted import episodes_in, quick

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

TASKS, TRIALS, STRATEGIES = 10, 25, ("react", "editact")
EPISODES = TASKS * TRIALS * len(STRATEGIES)
KEY = "soak-key-0123456789abcdef"
# What befalls the whole batch, once so many episodes have finished.
BLOWS = {60: "full disk", 150: "kill -9", 240: "full disk", 330: "SIGTERM", 420: "full disk"}


class Faults:
    """Stands before each script. The draws are seeded, though threads take them in any order."""

    def __init__(self):
        self.chance, self.counts, self.pids = random.Random(0), Counter(), set()
        self.engine = docker.from_env()

    def before(self, script):
        def answer(request):
            kinds = [self.busy, self.broken, self.hang, self.cut, self.nonsense, self.kill]
            if "messages" in request.body and self.chance.random() < 0.15:
                fault = self.chance.choice(kinds)
                if reply := fault(request):
                    self.counts[fault.__name__] += 1
                    return reply
            return script(request)

        return answer

    def busy(self, request):
        return refusal("Slow down.", 429, **{"retry-after": "0"})

    def broken(self, request):
        return refusal(f"It broke for {request.headers['authorization']}", 500)

    def hang(self, request):
        time.sleep(4)
        return say("Too late.")

    def cut(self, request):
        return Raw(events=[{"choices": [{"index": 0, "delta": {"content": "I will"}}]}])

    def nonsense(self, request):
        odd = [Raw(b"<html>"), Raw({"choices": []}), say(""), say(f"\ud800 {KEY}"), Raw([1])]
        return self.chance.choice(odd)

    def kill(self, request):
        """The episode's own container has printed its id."""
        if request.body["model"] == "actor" and (
            found := re.search(r"in (\w{12})", str(request.body))
        ):
            with suppress(docker.errors.DockerException):
                container = self.engine.containers.get(found[1])
                assert container.labels[PROCESS_LABEL] in self.pids
                container.kill()
                return bash("true")
        return None


def actor(request):
    turns = [bash('echo "in $HOSTNAME"'), bash(f"touch done # WRONG {KEY}"), say("Done.")]
    return turns[min(sum(m["role"] == "tool" for m in request.body.get("messages", ())), 2)]


def judge(request):
    return verdict(
        "noisy" if "WRONG" in str(request.body).split("<agent_turn>")[-1] else "critical"
    )


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "soak", folder], check=True)
    yield folder
    subprocess.run(["umount", folder], check=True)


def fill(file):
    with suppress(OSError), file.open("wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass


def test_no_episode_is_lost_or_doubled_no_container_left_and_no_key_written(serve, disk, tmp_path):
    faults, out, filler = Faults(), disk / "out", disk / "filler"
    scripts = {"actor": actor, "judge": judge, "reviser": lambda _: bash("touch done", "Now.")}
    server = serve(**{role: faults.before(script) for role, script in scripts.items()})
    endpoint = {"api_key_env": "SOAK_KEY", "stream": True, "timeout_sec": 3, "retries": 2}
    settings = {role: own | endpoint for role, own in server.settings.items()}
    settings |= {"sandbox": {"kind": "docker"}, "breaker": {"pause_sec": 1}}
    (config := tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))
    command = [EDITACT, "compare", quick(tmp_path, *[{}] * TASKS), "--config", config, "--out", out]
    command += [f"--trials={TRIALS}", f"--strategies={','.join(STRATEGIES)}", "--concurrency=6"]
    finished, blows, said = {}, dict(BLOWS), tmp_path / "said.txt"

    def look():
        """Once an episode has finished, its line must stay there, once and unchanged."""
        lines = [each for each in episodes_in(out) if each["error"] is None]
        now = {(each["task"], each["strategy"], each["trial"]): each for each in lines}
        assert len(now) == len(lines) and all(now.get(key) == finished[key] for key in finished)
        finished.update(now)

    def play(strikes):
        with said.open("ab") as log:
            environment = os.environ | {"SOAK_KEY": KEY}
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        faults.pids.add(str(process.pid))
        while process.poll() is None:
            threading.Event().wait(0.3)
            look()
            if strikes and blows and len(finished) >= min(blows):
                strikes, blow = False, blows.pop(min(blows))
                faults.counts[blow] += 1
                signals = {"kill -9": process.kill, "SIGTERM": process.terminate}
                signals.get(blow, lambda: fill(filler))()
        look()
        return process.returncode

    for _ in range(20):
        status = play(strikes=True)
        if filler.exists():
            assert status == play(strikes=False) == 2
            filler.unlink()
        elif status == 0 and len(finished) == EPISODES:
            break

    print(dict(faults.counts), f"in {len(faults.pids)} starts")
    assert len(finished) == len(episodes_in(out)) == EPISODES and len(faults.counts) == 9
    summary = json.loads((out / "summary.json").read_text())["strategies"]
    assert [(s["episodes"], s["errors"]) for s in summary.values()] == [(EPISODES // 2, 0)] * 2
    for (task, strategy, trial), episode in finished.items():
        folder = out / "runs" / f"{task}__{strategy}__{trial}"
        steps = sum(event.type == "decision" for event in read_events(folder))
        assert (read_run(folder).reward, steps) == (episode["reward"], episode["steps"])
    left = faults.engine.containers.list(all=True, filters={"label": PROCESS_LABEL})
    assert not [each for each in left if each.labels[PROCESS_LABEL] in faults.pids]
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]
    assert "Traceback" not in said.read_text(errors="replace")
